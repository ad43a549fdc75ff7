//! The definitions of Kafka's configs, with Kafka's types, defaults and validators. Kafka's counterpart is `ConfigDef`.
//!
//! A config has one row for all releases. `since` and `until` say which of them have it, and `in_3_9` and `in_4_4` how
//! those differ from 4.1.
//!
//! A row that ends in `=> NAME: Type` also defines the [typed key](super::key) by which Ottla reads that config.
//!
//! The topic and group tables are in the order in which Kafka validates values, which decides the error that a request
//! with several mistakes gets.

mod broker;
mod documentation;

pub(super) use broker::BROKER;
pub(crate) use broker::broker_keys;

use super::Properties;
use super::definition::Difference::{Items, NoDefault, Valid};
use super::definition::{ConfigDefinition, boolean, double, int, list, long, string};
use super::key::{GroupKey, TopicKey, config_table};
use super::validator::{ListRule, Validator};
use crate::release::KafkaVersion::{self, V3_9, V4_1, V4_4};
use crate::wire::KafkaError;

const INT_MAX: &str = "2147483647";
const LONG_MAX: &str = "9223372036854775807";
/// The built-in assignors. Kafka also accepts any class name, but Ottla cannot load classes.
const ASSIGNORS: &[&str] = &[
    "uniform",
    "range",
    "org.apache.kafka.coordinator.group.assignor.UniformAssignor",
    "org.apache.kafka.coordinator.group.assignor.RangeAssignor",
];
const ASSIGNOR_CLASSES: &[&str] = ASSIGNORS.split_at(2).1;
/// The only replica selector that ships with Kafka.
const REPLICA_SELECTORS: &[&str] = &["org.apache.kafka.common.replica.RackAwareReplicaSelector"];
const CLEANUP_POLICIES: &[&str] = &["compact", "delete"];
const COMPRESSION_TYPES: &[&str] = &["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"];
const TIMESTAMP_TYPES: &[&str] = &["CreateTime", "LogAppendTime"];

config_table! {
    static TOPIC;
    /// The keys of the topic configs that Ottla reads.
    mod topic_keys: TopicKey;

    int("segment.bytes").at_least(1048576).inherits(broker_keys::LOG_SEGMENT_BYTES).in_3_9(&[Valid(Validator::AtLeast(14))]) => SEGMENT_BYTES: i64,
    long("segment.ms").at_least(1).inherits(broker_keys::LOG_ROLL_MS) => SEGMENT_MS: i64,
    long("segment.jitter.ms").at_least(0).inherits(broker_keys::LOG_ROLL_JITTER_MS) => SEGMENT_JITTER_MS: i64,
    int("segment.index.bytes").at_least(4).inherits(broker_keys::LOG_INDEX_SIZE_MAX_BYTES) => SEGMENT_INDEX_BYTES: i64,
    long("flush.messages").at_least(1).inherits(broker_keys::LOG_FLUSH_INTERVAL_MESSAGES) => FLUSH_MESSAGES: i64,
    long("flush.ms").at_least(0).inherits(broker_keys::LOG_FLUSH_INTERVAL_MS) => FLUSH_MS: i64,
    long("retention.bytes").inherits(broker_keys::LOG_RETENTION_BYTES) => RETENTION_BYTES: i64,
    long("retention.ms").at_least(-1).inherits(broker_keys::LOG_RETENTION_MS) => RETENTION_MS: i64,
    int("max.message.bytes").at_least(0).inherits(broker_keys::MESSAGE_MAX_BYTES) => MAX_MESSAGE_BYTES: i64,
    int("max.decompressed.message.bytes").between(1, 2147483639).inherits(broker_keys::MAX_DECOMPRESSED_MESSAGE_BYTES).since(V4_4) => MAX_DECOMPRESSED_MESSAGE_BYTES: usize,
    int("index.interval.bytes").at_least(0).inherits(broker_keys::LOG_INDEX_INTERVAL_BYTES) => INDEX_INTERVAL_BYTES: i64,
    long("delete.retention.ms").at_least(0).inherits(broker_keys::LOG_CLEANER_DELETE_RETENTION_MS) => DELETE_RETENTION_MS: i64,
    long("min.compaction.lag.ms").at_least(0).inherits(broker_keys::LOG_CLEANER_MIN_COMPACTION_LAG_MS) => MIN_COMPACTION_LAG_MS: i64,
    long("max.compaction.lag.ms").at_least(1).inherits(broker_keys::LOG_CLEANER_MAX_COMPACTION_LAG_MS) => MAX_COMPACTION_LAG_MS: i64,
    long("file.delete.delay.ms").at_least(0).inherits(broker_keys::LOG_SEGMENT_DELETE_DELAY_MS),
    double("min.cleanable.dirty.ratio").between(0, 1).inherits(broker_keys::LOG_CLEANER_MIN_CLEANABLE_RATIO) => MIN_CLEANABLE_DIRTY_RATIO: f64,
    list("cleanup.policy").one_of(CLEANUP_POLICIES).inherits(broker_keys::LOG_CLEANUP_POLICY).in_4_4(&[Items(ListRule::Distinct)]) => CLEANUP_POLICY: Vec<String>,
    boolean("unclean.leader.election.enable").inherits(broker_keys::UNCLEAN_LEADER_ELECTION_ENABLE) => UNCLEAN_LEADER_ELECTION_ENABLE: bool,
    int("min.insync.replicas").at_least(1).inherits(broker_keys::MIN_INSYNC_REPLICAS) => MIN_INSYNC_REPLICAS: usize,
    string("compression.type").one_of(COMPRESSION_TYPES).inherits(broker_keys::COMPRESSION_TYPE) => COMPRESSION_TYPE: String,
    int("compression.gzip.level").validator(Validator::GzipLevel).inherits(broker_keys::COMPRESSION_GZIP_LEVEL) => COMPRESSION_GZIP_LEVEL: i32,
    int("compression.lz4.level").between(1, 17).inherits(broker_keys::COMPRESSION_LZ4_LEVEL),
    int("compression.zstd.level").between(-131072, 22).inherits(broker_keys::COMPRESSION_ZSTD_LEVEL) => COMPRESSION_ZSTD_LEVEL: i32,
    boolean("preallocate").inherits(broker_keys::LOG_PREALLOCATE),
    string("message.format.version").validator(Validator::MetadataVersion).inherits(broker_keys::LOG_MESSAGE_FORMAT_VERSION).until(V3_9) => MESSAGE_FORMAT_VERSION: String,
    string("message.timestamp.type").one_of(TIMESTAMP_TYPES).inherits(broker_keys::LOG_MESSAGE_TIMESTAMP_TYPE) => MESSAGE_TIMESTAMP_TYPE: String,
    long("message.timestamp.difference.max.ms").at_least(0).inherits(broker_keys::LOG_MESSAGE_TIMESTAMP_DIFFERENCE_MAX_MS).until(V3_9) => MESSAGE_TIMESTAMP_DIFFERENCE_MAX_MS: i64,
    long("message.timestamp.before.max.ms").at_least(0).inherits(broker_keys::LOG_MESSAGE_TIMESTAMP_BEFORE_MAX_MS) => MESSAGE_TIMESTAMP_BEFORE_MAX_MS: i64,
    long("message.timestamp.after.max.ms").at_least(0).inherits(broker_keys::LOG_MESSAGE_TIMESTAMP_AFTER_MAX_MS) => MESSAGE_TIMESTAMP_AFTER_MAX_MS: i64,
    list("leader.replication.throttled.replicas").default("").validator(Validator::Replicas),
    list("follower.replication.throttled.replicas").default("").validator(Validator::Replicas),
    boolean("message.downconversion.enable").inherits(broker_keys::LOG_MESSAGE_DOWNCONVERSION_ENABLE).until(V3_9) => MESSAGE_DOWNCONVERSION_ENABLE: bool,
    boolean("remote.storage.enable").default("false") => REMOTE_STORAGE_ENABLE: bool,
    long("local.retention.ms").at_least(-2).inherits(broker_keys::LOG_LOCAL_RETENTION_MS),
    long("local.retention.bytes").at_least(-2).inherits(broker_keys::LOG_LOCAL_RETENTION_BYTES),
    boolean("remote.log.copy.disable").default("false"),
    long("remote.copy.lag.ms").at_least(-1).inherits(broker_keys::LOG_REMOTE_COPY_LAG_MS).since(V4_4),
    long("remote.copy.lag.bytes").at_least(-1).inherits(broker_keys::LOG_REMOTE_COPY_LAG_BYTES).since(V4_4),
    boolean("remote.log.delete.on.disable").default("false"),
    boolean("errors.deadletterqueue.group.enable").default("false").since(V4_4) => ERRORS_DEADLETTERQUEUE_GROUP_ENABLE: bool,
    int("internal.segment.bytes").internal().since(V4_1) => INTERNAL_SEGMENT_BYTES: Option<i64>,
}

config_table! {
    static GROUP;
    /// The keys of the group configs that Ottla reads.
    mod group_keys: GroupKey;

    int("consumer.session.timeout.ms").at_least(1).inherits(broker_keys::GROUP_CONSUMER_SESSION_TIMEOUT_MS).since(V4_1) => CONSUMER_SESSION_TIMEOUT_MS: i32,
    int("consumer.heartbeat.interval.ms").at_least(1).inherits(broker_keys::GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS).since(V4_1) => CONSUMER_HEARTBEAT_INTERVAL_MS: i32,
    int("consumer.assignment.interval.ms").at_least(0).inherits(broker_keys::GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS).since(V4_4) => CONSUMER_ASSIGNMENT_INTERVAL_MS: i32,
    boolean("consumer.assignor.offload.enable").inherits(broker_keys::GROUP_CONSUMER_ASSIGNOR_OFFLOAD_ENABLE).internal().since(V4_4),
    int("share.session.timeout.ms").at_least(1).inherits(broker_keys::GROUP_SHARE_SESSION_TIMEOUT_MS).since(V4_1) => SHARE_SESSION_TIMEOUT_MS: i32,
    int("share.heartbeat.interval.ms").at_least(1).inherits(broker_keys::GROUP_SHARE_HEARTBEAT_INTERVAL_MS).since(V4_1) => SHARE_HEARTBEAT_INTERVAL_MS: i32,
    int("share.record.lock.duration.ms").at_least(1000).inherits(broker_keys::GROUP_SHARE_RECORD_LOCK_DURATION_MS).since(V4_1) => SHARE_RECORD_LOCK_DURATION_MS: i32,
    int("share.delivery.count.limit").at_least(2).inherits(broker_keys::GROUP_SHARE_DELIVERY_COUNT_LIMIT).since(V4_4) => SHARE_DELIVERY_COUNT_LIMIT: i32,
    int("share.partition.max.record.locks").at_least(100).inherits(broker_keys::GROUP_SHARE_PARTITION_MAX_RECORD_LOCKS).since(V4_4) => SHARE_PARTITION_MAX_RECORD_LOCKS: i32,
    string("share.auto.offset.reset").default("latest").validator(Validator::OffsetReset).since(V4_1) => SHARE_AUTO_OFFSET_RESET: String,
    string("share.isolation.level").default("read_uncommitted").one_of(&["read_committed", "read_uncommitted"]).since(V4_1) => SHARE_ISOLATION_LEVEL: String,
    boolean("share.renew.acknowledge.enable").default("true").since(V4_4) => SHARE_RENEW_ACKNOWLEDGE_ENABLE: bool,
    int("share.assignment.interval.ms").at_least(0).inherits(broker_keys::GROUP_SHARE_ASSIGNMENT_INTERVAL_MS).since(V4_4) => SHARE_ASSIGNMENT_INTERVAL_MS: i32,
    boolean("share.assignor.offload.enable").inherits(broker_keys::GROUP_SHARE_ASSIGNOR_OFFLOAD_ENABLE).internal().since(V4_4),
    int("streams.session.timeout.ms").default("45000").at_least(1).inherits(broker_keys::GROUP_STREAMS_SESSION_TIMEOUT_MS).since(V4_1).in_4_4(&[NoDefault]) => STREAMS_SESSION_TIMEOUT_MS: i32,
    int("streams.heartbeat.interval.ms").default("5000").at_least(1).inherits(broker_keys::GROUP_STREAMS_HEARTBEAT_INTERVAL_MS).since(V4_1).in_4_4(&[NoDefault]) => STREAMS_HEARTBEAT_INTERVAL_MS: i32,
    int("streams.num.standby.replicas").default("0").at_least(0).inherits(broker_keys::GROUP_STREAMS_NUM_STANDBY_REPLICAS).since(V4_1).in_4_4(&[NoDefault]) => STREAMS_NUM_STANDBY_REPLICAS: i32,
    int("streams.initial.rebalance.delay.ms").at_least(0).inherits(broker_keys::GROUP_STREAMS_INITIAL_REBALANCE_DELAY_MS).since(V4_4) => STREAMS_INITIAL_REBALANCE_DELAY_MS: i32,
    int("streams.assignment.interval.ms").at_least(0).inherits(broker_keys::GROUP_STREAMS_ASSIGNMENT_INTERVAL_MS).since(V4_4) => STREAMS_ASSIGNMENT_INTERVAL_MS: i32,
    boolean("streams.assignor.offload.enable").inherits(broker_keys::GROUP_STREAMS_ASSIGNOR_OFFLOAD_ENABLE).internal().since(V4_4),
    int("streams.task.offset.interval.ms").at_least(1).inherits(broker_keys::GROUP_STREAMS_TASK_OFFSET_INTERVAL_MS).internal().since(V4_4) => STREAMS_TASK_OFFSET_INTERVAL_MS: i32,
    int("streams.num.warmup.replicas").at_least(0).inherits(broker_keys::GROUP_STREAMS_NUM_WARMUP_REPLICAS).internal().since(V4_4) => STREAMS_NUM_WARMUP_REPLICAS: i32,
    list("streams.rack.aware.assignment.tags").items(ListRule::Distinct).inherits(broker_keys::GROUP_STREAMS_RACK_AWARE_ASSIGNMENT_TAGS).since(V4_4) => STREAMS_RACK_AWARE_ASSIGNMENT_TAGS: Vec<String>,
    long("streams.acceptable.recovery.lag").at_least(0).inherits(broker_keys::GROUP_STREAMS_ACCEPTABLE_RECOVERY_LAG).internal().since(V4_4) => STREAMS_ACCEPTABLE_RECOVERY_LAG: i64,
    string("streams.assignor.name").since(V4_4) => STREAMS_ASSIGNOR_NAME: Option<String>,
    string("errors.deadletterqueue.topic.name").default("").since(V4_4) => ERRORS_DEADLETTERQUEUE_TOPIC_NAME: String,
    boolean("errors.deadletterqueue.copy.record.enable").default("false").since(V4_4) => ERRORS_DEADLETTERQUEUE_COPY_RECORD_ENABLE: bool,
}

#[rustfmt::skip]
pub(super) static CLIENT_METRICS: &[ConfigDefinition] = &[
    list("metrics").default("").in_4_4(&[Items(ListRule::Distinct)]),
    int("interval.ms").default("300000"),
    list("match").default("").in_4_4(&[Items(ListRule::Distinct)]),
];

/// Groups of broker properties that set the same duration in different units. Each name comes with its unit in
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

/// Returns the definitions of those configs of `table` that a release has.
pub(super) fn definitions(
    table: &'static [ConfigDefinition],
    kafka_version: KafkaVersion,
) -> impl Iterator<Item = ConfigDefinition> {
    table.iter().filter_map(move |row| row.under(kafka_version))
}

/// Returns the first name among `properties` that a release does not define in `table`.
pub(super) fn first_unknown<'a>(
    table: &'static [ConfigDefinition],
    kafka_version: KafkaVersion,
    properties: &'a Properties,
) -> Option<&'a String> {
    properties.keys().find(|name| find(table, name).and_then(|row| row.under(kafka_version)).is_none())
}

/// Validates each of `properties` that a release defines in `table`, in the table's order.
pub(super) fn check_values(
    table: &'static [ConfigDefinition],
    kafka_version: KafkaVersion,
    properties: &Properties,
) -> Result<(), KafkaError> {
    let mut set = table.iter().filter_map(|row| Some((properties.get(row.name)?, row.under(kafka_version)?)));
    set.try_for_each(|(text, definition)| definition.check(text))
}

/// Returns the row of a config that any release has.
pub(super) fn find(table: &'static [ConfigDefinition], name: &str) -> Option<&'static ConfigDefinition> {
    table.iter().find(|definition| definition.name == name)
}

/// Returns the row of a broker property that any release has.
pub(super) fn broker(name: &str) -> Option<&'static ConfigDefinition> {
    BROKER.binary_search_by_key(&name, |definition| definition.name).ok().map(|index| &BROKER[index])
}

/// Returns the group of duration synonyms that `name` belongs to, or an empty slice.
pub(super) fn duration_synonyms(name: &str) -> &'static [(&'static str, i64)] {
    DURATIONS.into_iter().find(|synonyms| synonyms.iter().any(|synonym| synonym.0 == name)).unwrap_or_default()
}

/// Whether `name` is the first of some duration synonyms, and so takes its value from the others while it is unset.
pub(super) const fn falls_back_to_synonym(name: &str) -> bool {
    let mut index = 0;
    while index < DURATIONS.len() {
        if DURATIONS[index][0].0.eq_ignore_ascii_case(name) {
            return true;
        }
        index += 1;
    }
    false
}

/// For `listener.name.LISTENER.PROPERTY`, returns `PROPERTY`, without the prefix of a SASL mechanism.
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
        for kafka_version in KafkaVersion::ALL {
            let tables = [BROKER, TOPIC, GROUP, CLIENT_METRICS];
            for definition in tables.into_iter().flat_map(|table| definitions(table, kafka_version)) {
                assert_eq!(definition.default.and_then(|text| definition.check(text).err()), None);
                if let Some(name) = definition.inherits {
                    let inherited = broker(name).and_then(|row| row.under(kafka_version));
                    assert_eq!(inherited.map(|it| it.config_type), Some(definition.config_type), "{name}");
                }
            }
        }
    }
}
