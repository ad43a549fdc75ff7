//! The properties of Kafka 4.1, with Kafka's defaults.
//!
//! The topic and group tables are in the order in which Kafka checks values, which decides the
//! error that a request with several mistakes gets.

mod broker;

pub(super) use broker::BROKER;

use super::definition::{Definition, Rule, boolean, double, int, list, long, string};

const INT_MAX: &str = "2147483647";
const LONG_MAX: &str = "9223372036854775807";
/// Kafka also takes the name of any class, and Ottla cannot load one.
const ASSIGNORS: &[&str] = &[
    "uniform",
    "range",
    "org.apache.kafka.coordinator.group.assignor.UniformAssignor",
    "org.apache.kafka.coordinator.group.assignor.RangeAssignor",
];
/// The only one that comes with Kafka.
const REPLICA_SELECTORS: &[&str] = &["org.apache.kafka.common.replica.RackAwareReplicaSelector"];
const CLEANUP_POLICIES: &[&str] = &["compact", "delete"];
const COMPRESSION_TYPES: &[&str] = &["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"];
const TIMESTAMP_TYPES: &[&str] = &["CreateTime", "LogAppendTime"];

#[rustfmt::skip]
pub(super) static TOPIC: &[Definition] = &[
    int("segment.bytes").at_least(1048576).inherits("log.segment.bytes"),
    long("segment.ms").at_least(1).inherits("log.roll.ms"),
    long("segment.jitter.ms").at_least(0).inherits("log.roll.jitter.ms"),
    int("segment.index.bytes").at_least(4).inherits("log.index.size.max.bytes"),
    long("flush.messages").at_least(1).inherits("log.flush.interval.messages"),
    long("flush.ms").at_least(0).inherits("log.flush.interval.ms"),
    long("retention.bytes").inherits("log.retention.bytes"),
    long("retention.ms").at_least(-1).inherits("log.retention.ms"),
    int("max.message.bytes").at_least(0).inherits("message.max.bytes"),
    int("index.interval.bytes").at_least(0).inherits("log.index.interval.bytes"),
    long("delete.retention.ms").at_least(0).inherits("log.cleaner.delete.retention.ms"),
    long("min.compaction.lag.ms").at_least(0).inherits("log.cleaner.min.compaction.lag.ms"),
    long("max.compaction.lag.ms").at_least(1).inherits("log.cleaner.max.compaction.lag.ms"),
    long("file.delete.delay.ms").at_least(0).inherits("log.segment.delete.delay.ms"),
    double("min.cleanable.dirty.ratio").between(0, 1).inherits("log.cleaner.min.cleanable.ratio"),
    list("cleanup.policy").one_of(CLEANUP_POLICIES).inherits("log.cleanup.policy"),
    boolean("unclean.leader.election.enable").inherits("unclean.leader.election.enable"),
    int("min.insync.replicas").at_least(1).inherits("min.insync.replicas"),
    string("compression.type").one_of(COMPRESSION_TYPES).inherits("compression.type"),
    int("compression.gzip.level").rule(Rule::GzipLevel).inherits("compression.gzip.level"),
    int("compression.lz4.level").between(1, 17).inherits("compression.lz4.level"),
    int("compression.zstd.level").between(-131072, 22).inherits("compression.zstd.level"),
    boolean("preallocate").inherits("log.preallocate"),
    string("message.timestamp.type").one_of(TIMESTAMP_TYPES).inherits("log.message.timestamp.type"),
    long("message.timestamp.before.max.ms").at_least(0).inherits("log.message.timestamp.before.max.ms"),
    long("message.timestamp.after.max.ms").at_least(0).inherits("log.message.timestamp.after.max.ms"),
    list("leader.replication.throttled.replicas").default("").rule(Rule::Replicas),
    list("follower.replication.throttled.replicas").default("").rule(Rule::Replicas),
    boolean("remote.storage.enable").default("false"),
    long("local.retention.ms").at_least(-2).inherits("log.local.retention.ms"),
    long("local.retention.bytes").at_least(-2).inherits("log.local.retention.bytes"),
    boolean("remote.log.copy.disable").default("false"),
    boolean("remote.log.delete.on.disable").default("false"),
    int("internal.segment.bytes").internal(),
];

#[rustfmt::skip]
pub(super) static GROUP: &[Definition] = &[
    int("consumer.session.timeout.ms").at_least(1).inherits("group.consumer.session.timeout.ms"),
    int("consumer.heartbeat.interval.ms").at_least(1).inherits("group.consumer.heartbeat.interval.ms"),
    int("share.session.timeout.ms").at_least(1).inherits("group.share.session.timeout.ms"),
    int("share.heartbeat.interval.ms").at_least(1).inherits("group.share.heartbeat.interval.ms"),
    int("share.record.lock.duration.ms").at_least(1000).inherits("group.share.record.lock.duration.ms"),
    string("share.auto.offset.reset").default("latest").rule(Rule::OffsetReset),
    string("share.isolation.level").default("read_uncommitted").one_of(&["read_committed", "read_uncommitted"]),
    int("streams.session.timeout.ms").default("45000").at_least(1),
    int("streams.heartbeat.interval.ms").default("5000").at_least(1),
    int("streams.num.standby.replicas").default("0").at_least(0),
];

#[rustfmt::skip]
pub(super) static CLIENT_METRICS: &[Definition] = &[
    list("metrics").default(""),
    int("interval.ms").default("300000"),
    list("match").default(""),
];

/// Broker properties that say one thing in different units. Each comes with its unit in
/// milliseconds, and the first that is set wins.
static DURATIONS: [&[(&str, i64)]; 4] = [
    &[("log.retention.ms", 1), ("log.retention.minutes", 60_000), ("log.retention.hours", 3_600_000)],
    &[("log.roll.ms", 1), ("log.roll.hours", 3_600_000)],
    &[("log.roll.jitter.ms", 1), ("log.roll.jitter.hours", 3_600_000)],
    &[("log.flush.interval.ms", 1), ("log.flush.scheduler.interval.ms", 1)],
];

/// The properties that a listener may set for each of its SASL mechanisms.
const PER_MECHANISM: [&str; 5] = [
    "sasl.jaas.config",
    "sasl.login.callback.handler.class",
    "sasl.login.class",
    "sasl.server.callback.handler.class",
    "connections.max.reauth.ms",
];

pub(super) fn find(table: &'static [Definition], name: &str) -> Option<&'static Definition> {
    table.iter().find(|definition| definition.name == name)
}

pub(super) fn broker(name: &str) -> Option<&'static Definition> {
    BROKER.binary_search_by_key(&name, |definition| definition.name).ok().map(|index| &BROKER[index])
}

/// The spellings of the duration that `name` is one spelling of, or nothing.
pub(super) fn duration_synonyms(name: &str) -> &'static [(&'static str, i64)] {
    DURATIONS.into_iter().find(|synonyms| synonyms.iter().any(|synonym| synonym.0 == name)).unwrap_or_default()
}

/// For `listener.name.LISTENER.PROPERTY`, the property that it sets for that listener.
pub(super) fn listener_override(name: &str) -> Option<&str> {
    let (_listener, property) = name.strip_prefix("listener.name.")?.split_once('.')?;
    Some(PER_MECHANISM.into_iter().find(|base| property.ends_with(base)).unwrap_or(property))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_broker_table_is_sorted_for_its_binary_search() {
        assert!(BROKER.is_sorted_by(|a, b| a.name < b.name));
    }

    #[test]
    fn every_default_is_valid_and_every_inherited_property_exists() {
        for definition in [BROKER, TOPIC, GROUP, CLIENT_METRICS].into_iter().flatten() {
            assert_eq!(definition.default.and_then(|text| definition.check(text).err()), None);
            if let Some(name) = definition.inherits {
                assert_eq!(broker(name).map(|inherited| inherited.kind), Some(definition.kind), "{name}");
            }
        }
    }
}
