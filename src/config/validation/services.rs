//! The rules of the parts of a broker: its logs, coordinators, metrics and timers.

use std::collections::BTreeSet;

use super::given::GivenProperties;
use super::node::ROLES;
use super::{Verdict, Violation, violations};
use crate::config::items;
use crate::release::switches::settings::{ASSIGNOR_IS_LISTED_ONCE, CLASSIC_GROUPS_NEED_AN_ASSIGNOR};

const PROTOCOLS: &str = "group.coordinator.rebalance.protocols";
pub(super) const CLEANER_THREADS: &str = "log.cleaner.threads";
pub(super) const CORDONED: &str = "cordoned.log.dirs";
pub(super) const DEDUPE_BUFFER_SIZE: &str = "log.cleaner.dedupe.buffer.size";

/// Kafka's ids of the compression codecs, from none to zstd.
const CODECS: (i64, i64) = (0, 4);
/// The numbers whose range is narrower than their validator says, with the lowest and the highest that Kafka runs with.
const RANGES: [(&str, (i64, i64)); 10] = [
    ("offsets.topic.compression.codec", CODECS),
    ("share.coordinator.state.topic.compression.codec", CODECS),
    ("share.coordinator.snapshot.update.records.per.snapshot", (0, 500)),
    ("metadata.log.segment.ms", (1, i64::MAX)),
    ("initial.broker.registration.timeout.ms", (1, i64::MAX)),
    ("broker.heartbeat.interval.ms", (0, i64::MAX)),
    ("controller.socket.timeout.ms", (1, i64::MAX)),
    ("request.timeout.ms", (0, i64::MAX)),
    ("socket.connection.setup.timeout.max.ms", (0, i64::MAX)),
    ("server.max.startup.time.ms", (1, i64::MAX)),
];

/// The prefix of each internal topic's properties, and what Kafka does if it cannot create that topic.
const INTERNAL_TOPICS: [(&str, &str); 2] =
    [("offsets.topic", "hang on every consumer group"), ("transaction.state.log", "hang on every transaction")];

pub(super) fn check(given: &GivenProperties) -> Vec<Violation> {
    let rules = [
        check_rebalance_protocols,
        check_consumer_assignors,
        check_share_assignors,
        check_streams_assignors,
        check_rack_aware_tags,
        check_required_acks,
        check_cleaner,
        check_flush_interval,
        check_log_dirs,
        check_cordoned_log_dirs,
        check_remote_storage,
        check_recording_level,
    ];
    let ranges = RANGES.map(|(name, range)| check_range(given, name, range));
    let segments = INTERNAL_TOPICS.map(|(prefix, outcome)| check_segment_bytes(given, prefix, outcome));
    violations(rules.map(|rule| rule(given)).into_iter().chain(ranges).chain(segments))
}

/// Returns the replication factor of each internal topic, with the violation that it is in a cluster of fewer brokers.
/// Ottla caps the factor there. A minimum ISR needs no rule, since Kafka caps it too.
///
/// Kafka's default counts only beside `process.roles`, which shows that the settings are all that a Kafka would get.
/// Bitnami's image lowers that default.
pub(super) fn replication_factors(given: &GivenProperties) -> Vec<(usize, Violation)> {
    let has_kafkas_defaults = given.is_set(ROLES) && !given.is_set_for_bitnami(ROLES);
    let factor = |(prefix, outcome)| {
        let name = format!("{prefix}.replication.factor");
        let factor = given.number(&name).filter(|_| has_kafkas_defaults || given.is_set(&name))?.try_into().ok()?;
        let remedy = format!("lower it, or run {factor} brokers");
        Some((
            factor,
            given.violation(&name, "is above the number of brokers", &remedy).with_outcome(outcome).tolerated(),
        ))
    };
    INTERNAL_TOPICS.into_iter().filter_map(factor).collect()
}

fn check_range(given: &GivenProperties, name: &str, (min, max): (i64, i64)) -> Verdict {
    match given.number(name) {
        Some(number) if number < min => Err(given.violation(name, &format!("is below {min}"), "raise it")),
        Some(number) if number > max => Err(given.violation(name, &format!("is above {max}"), "lower it")),
        _ => Ok(()),
    }
}

fn check_segment_bytes(given: &GivenProperties, prefix: &str, outcome: &'static str) -> Verdict {
    let name = format!("{prefix}.segment.bytes");
    let verdict = check_as_topic_config(given, &name, "segment.bytes");
    verdict.map_err(|violation| violation.with_outcome(outcome).tolerated())
}

fn check_flush_interval(given: &GivenProperties) -> Verdict {
    let name = ["log.flush.interval.ms", "log.flush.scheduler.interval.ms"].into_iter().find(|name| given.is_set(name));
    name.map_or(Ok(()), |name| check_as_topic_config(given, name, "flush.ms"))
}

/// Checks a number that Kafka copies into a topic config with a higher minimum.
fn check_as_topic_config(given: &GivenProperties, name: &str, topic_config: &str) -> Verdict {
    match given.text(name).zip(given.topic_definition(topic_config)) {
        Some((text, definition)) if definition.check(text).is_err() => {
            Err(given.violation(name, &format!("is below the minimum of a topic's {topic_config}"), "raise it"))
        }
        _ => Ok(()),
    }
}

fn check_rebalance_protocols(given: &GivenProperties) -> Verdict {
    let has_classic =
        given.list(PROTOCOLS).is_none_or(|protocols| protocols.iter().any(|protocol| protocol == "classic"));
    given.require(has_classic, PROTOCOLS, "turns the classic protocol off", "add classic")
}

fn check_consumer_assignors(given: &GivenProperties) -> Verdict {
    const NAME: &str = "group.consumer.assignors";
    let Some(assignors) = given.list(NAME) else { return Ok(()) };
    let has_consumer_protocol = given.list(PROTOCOLS).iter().flatten().any(|protocol| protocol == "consumer");
    let is_needed = has_consumer_protocol || given.version.has(CLASSIC_GROUPS_NEED_AN_ASSIGNOR);
    let verdict = given.require(!is_needed || !assignors.is_empty(), NAME, "is empty", "name an assignor");
    verdict.map_err(|violation| violation.with_outcome("hang on every consumer group"))?;
    let count = |name| assignors.iter().filter(|assignor| assignor.to_ascii_lowercase().contains(name)).count();
    let is_repeated = given.version.has(ASSIGNOR_IS_LISTED_ONCE) && (count("uniform") > 1 || count("range") > 1);
    given.require(!is_repeated, NAME, "has an assignor twice", "remove one")
}

fn check_share_assignors(given: &GivenProperties) -> Verdict {
    const NAME: &str = "group.share.assignors";
    let is_one = |all: Vec<String>| matches!(&all[..], [only] if may_be_assignor(only, "simple", "SimpleAssignor"));
    given.require(given.list(NAME).is_none_or(is_one), NAME, "is not exactly one assignor", "set it to simple")
}

fn check_streams_assignors(given: &GivenProperties) -> Verdict {
    const NAME: &str = "group.streams.assignors";
    let is_known = |assignor: &String| may_be_assignor(assignor, "sticky", "StickyTaskAssignor");
    given.require(given.list(NAME).iter().flatten().all(is_known), NAME, "has an unknown assignor", "set it to sticky")
}

/// Whether `text` is the built-in assignor, by its name or its class, or a class from outside Kafka. Ottla cannot tell
/// whether such a class is on Kafka's class path.
fn may_be_assignor(text: &str, name: &str, class: &str) -> bool {
    let is_class = |(package, own): (&str, &str)| own == class || !package.starts_with("org.apache.kafka.");
    text == name || text.rsplit_once('.').is_some_and(is_class)
}

fn check_rack_aware_tags(given: &GivenProperties) -> Verdict {
    const NAME: &str = "group.streams.rack.aware.assignment.tags";
    let tags = Vec::from_iter(given.definition(NAME).and(given.text(NAME)).into_iter().flat_map(items));
    given.require(BTreeSet::from_iter(&tags).len() == tags.len(), NAME, "has a tag twice", "remove one")
}

fn check_required_acks(given: &GivenProperties) -> Verdict {
    let replicas = given.number("offsets.topic.replication.factor").unwrap_or(i64::MAX);
    check_range(given, "offsets.commit.required.acks", (-1, replicas))
}

fn check_cleaner(given: &GivenProperties) -> Verdict {
    let Some((threads, buffer)) = given.number(CLEANER_THREADS).zip(given.number(DEDUPE_BUFFER_SIZE)) else {
        return Ok(());
    };
    given.require(threads > 0, CLEANER_THREADS, "leaves no thread", "raise it, or set log.cleaner.enable=false")?;
    if has_buffer_for_each_cleaner(buffer, threads) {
        return Ok(());
    }
    let problem = format!("leaves at most 1 MiB to each of {}", given.describe(CLEANER_THREADS));
    Err(given.violation(DEDUPE_BUFFER_SIZE, &problem, "raise the first or lower the second"))
}

pub(super) fn has_buffer_for_each_cleaner(buffer_bytes: i64, threads: i64) -> bool {
    buffer_bytes.checked_div(threads).is_some_and(|share| share > 1 << 20)
}

/// Returns the property that gives Kafka its log directories, and those directories.
fn log_dirs<'a>(given: &GivenProperties<'a>) -> Option<(&'static str, Vec<&'a str>)> {
    ["log.dirs", "log.dir"].into_iter().find_map(|name| Some((name, items(given.text(name)?).collect())))
}

fn check_log_dirs(given: &GivenProperties) -> Verdict {
    let Some((name, directories)) = log_dirs(given) else { return Ok(()) };
    given.require(!directories.is_empty(), name, "names no directory", "remove it")?;
    let listed = given.list(name).map_or(directories.len(), |listed| listed.len());
    let distinct: BTreeSet<_> = directories.into_iter().collect();
    given.require(distinct.len() == listed, name, "names a directory twice", "remove one")
}

fn check_cordoned_log_dirs(given: &GivenProperties) -> Verdict {
    let cordoned = given.list(CORDONED).unwrap_or_default();
    if cordoned.iter().any(|directory| directory == "*") {
        return given.require(cordoned.len() == 1, CORDONED, "has directories beside *", "remove them");
    }
    let Some((name, directories)) = log_dirs(given) else { return Ok(()) };
    match cordoned.iter().find(|directory| !directories.contains(&directory.as_str())) {
        Some(other) => {
            Err(given.violation(CORDONED, &format!("has {other}, which {} lacks", given.describe(name)), "remove it"))
        }
        None => Ok(()),
    }
}

fn check_remote_storage(given: &GivenProperties) -> Verdict {
    const NAME: &str = "remote.log.storage.system.enable";
    if !given.is_true(NAME) {
        return Ok(());
    }
    let has_manager = given.is_set("remote.log.storage.manager.class.name");
    let remedy = "remove it, since Ottla has no tiered storage";
    given.require(has_manager, NAME, "is set without remote.log.storage.manager.class.name", remedy)?;
    let units = [("log.retention.ms", 1), ("log.retention.minutes", 60_000), ("log.retention.hours", 3_600_000)];
    let (time, unit) = units.into_iter().find(|(name, _)| given.is_set(name)).unwrap_or(units[2]);
    check_local_retention(given, "log.local.retention.bytes", "log.retention.bytes", 1)?;
    check_local_retention(given, "log.local.retention.ms", time, unit)
}

/// Checks that tiered storage keeps no more locally than in all. -1 means unlimited, and -2 the same as the total.
fn check_local_retention(given: &GivenProperties, local: &str, total: &str, unit: i64) -> Verdict {
    match given.number(local).zip(given.number(total)) {
        Some((kept, limit @ 0..)) if kept == -1 || kept > limit.saturating_mul(unit) => {
            let problem = format!("keeps more than {}", given.describe(total));
            Err(given.violation(local, &problem, "lower the first or raise the second"))
        }
        _ => Ok(()),
    }
}

fn check_recording_level(given: &GivenProperties) -> Verdict {
    const NAME: &str = "metrics.recording.level";
    let is_level = |text: &str| ["INFO", "DEBUG", "TRACE"].iter().any(|level| level.eq_ignore_ascii_case(text));
    given.require(given.text(NAME).is_none_or(is_level), NAME, "is not a level", "choose INFO, DEBUG or TRACE")
}
