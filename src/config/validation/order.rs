//! The pairs of numbers of which one may not exceed the other.

use super::given::GivenProperties;
use super::{Verdict, Violation, violations};
use crate::config::BrokerConfig;
use crate::config::group::{BOUNDED, Bounded};
use crate::config::value::Value;
use crate::release::switches::settings::HEARTBEAT_MUST_BE_BELOW_SESSION;

/// The first of each pair may be at most the second. The bounds of group configs are in [`BOUNDED`].
const AT_MOST: [(&str, &str); 7] = [
    ("replica.fetch.wait.max.ms", "replica.socket.timeout.ms"),
    ("replica.fetch.wait.max.ms", "replica.lag.time.max.ms"),
    ("log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"),
    ("group.share.max.size", "group.share.max.share.sessions"),
    ("group.streams.num.standby.replicas", "group.streams.max.standby.replicas"),
    ("group.streams.num.warmup.replicas", "group.streams.max.warmup.replicas"),
    ("group.streams.min.task.offset.interval.ms", "group.streams.task.offset.interval.ms"),
];

const HEARTBEATS_AND_SESSIONS: [(&str, &str); 3] = [
    ("group.consumer.heartbeat.interval.ms", "group.consumer.session.timeout.ms"),
    ("group.share.heartbeat.interval.ms", "group.share.session.timeout.ms"),
    ("group.streams.heartbeat.interval.ms", "group.streams.session.timeout.ms"),
];

#[derive(Clone, Copy)]
enum Order {
    AtMost,
    Below,
}

pub(super) fn check(given: &GivenProperties, config: &BrokerConfig) -> Vec<Violation> {
    let bounds = BOUNDED
        .into_iter()
        .flat_map(|Bounded { broker, min, max, .. }| [(min.name, broker.name), (broker.name, max.name)]);
    let mut pairs: Vec<_> = AT_MOST.into_iter().chain(bounds).map(|pair| (pair, Order::AtMost)).collect();
    if given.version.has(HEARTBEAT_MUST_BE_BELOW_SESSION) {
        pairs.extend(HEARTBEATS_AND_SESSIONS.map(|pair| (pair, Order::Below)));
    }
    // These two can be turned off: the first by 0 or less, the second by a negative number.
    if given.number("queued.max.request.bytes") > Some(0) {
        pairs.push((("socket.request.max.bytes", "queued.max.request.bytes"), Order::AtMost));
    }
    if given.number("connections.max.idle.ms") >= Some(0) {
        pairs.push((("connection.failed.authentication.delay.ms", "connections.max.idle.ms"), Order::Below));
    }
    violations(pairs.into_iter().map(|((lower, upper), order)| check_pair(given, config, lower, order, upper)))
}

/// Checks one pair. If only Ottla's own defaults put it in order, as they do for a short heartbeat interval, the
/// violation is tolerated.
fn check_pair(given: &GivenProperties, config: &BrokerConfig, lower: &str, order: Order, upper: &str) -> Verdict {
    if !given.is_set(lower) && !given.is_set(upper) {
        return Ok(());
    }
    let in_ottla = |name: &str| match given.definition(name)?.value(config.text(name))? {
        Value::Integer(number) => Some(number),
        _ => None,
    };
    let is_broken = |low: Option<i64>, high: Option<i64>| {
        low.zip(high).is_some_and(|(low, high)| match order {
            Order::AtMost => low > high,
            Order::Below => low >= high,
        })
    };
    let is_broken_in_ottla = is_broken(in_ottla(lower), in_ottla(upper));
    if !is_broken_in_ottla && !is_broken(given.number(lower), given.number(upper)) {
        return Ok(());
    }
    let describe = |name: &str| match in_ottla(name) {
        Some(own) if is_broken_in_ottla && given.number(name) != Some(own) => format!("{name}={own} (Ottla's default)"),
        _ => given.describe(name),
    };
    let relation = match order {
        Order::AtMost => "is above",
        Order::Below => "is not below",
    };
    let problem = format!("{} {relation} {}", describe(lower), describe(upper));
    Err(Violation::new(problem, "lower the first or raise the second").tolerated_if(!is_broken_in_ottla))
}
