//! The topic configs that a replica uses, parsed once. Kafka's counterpart is `LogConfig`.

use crate::config::{BrokerConfig, Properties, TopicConfig, broker_keys, topic_keys};
use crate::release::KafkaVersion;
use crate::release::switches::records::COMPRESSED_RECORDS_HAVE_A_SIZE_LIMIT;
use crate::wire::batch::Codec;

/// Unless its comment says otherwise, each field is the topic config of the same name.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LogConfig {
    pub kafka_version: KafkaVersion,
    /// Whether `cleanup.policy` includes `compact`.
    pub compact: bool,
    /// Whether `cleanup.policy` includes `delete`.
    pub delete: bool,
    /// `None` means `producer`: each batch keeps its own codec.
    pub compression_type: Option<Codec>,
    pub compression_gzip_level: i32,
    pub compression_zstd_level: i32,
    pub delete_retention_ms: i64,
    pub flush_messages: i64,
    pub flush_ms: i64,
    pub index_interval_bytes: i64,
    pub max_compaction_lag_ms: i64,
    /// `None` in a release that lacks this config.
    pub max_decompressed_message_bytes: Option<usize>,
    pub max_message_bytes: i64,
    pub message_downconversion_enable: bool,
    pub message_timestamp_after_max_ms: i64,
    pub message_timestamp_before_max_ms: i64,
    pub message_timestamp_type: TimestampType,
    pub min_cleanable_dirty_ratio: f64,
    pub min_compaction_lag_ms: i64,
    /// Negative for no limit.
    pub retention_bytes: i64,
    /// Negative for no limit.
    pub retention_ms: i64,
    pub segment_bytes: i64,
    pub segment_index_bytes: i64,
    pub segment_jitter_ms: i64,
    pub segment_ms: i64,
    /// The broker's `producer.id.expiration.ms`.
    pub producer_id_expiration_ms: i64,
    /// The broker's `ottla.max.expanded.batch.bytes`.
    pub max_expanded_bytes: usize,
    /// The broker's `ottla.max.partition.producers`.
    pub max_producers: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TimestampType {
    CreateTime,
    LogAppendTime,
}

#[cfg(any(test, fuzzing))]
impl Default for LogConfig {
    fn default() -> Self {
        Self::resolve(&BrokerConfig::default(), &Properties::new())
    }
}

impl LogConfig {
    /// Resolves the configs of a topic from its `overrides` and the broker's defaults.
    pub fn resolve(broker: &BrokerConfig, overrides: &Properties) -> Self {
        let config = TopicConfig::resolve(broker, overrides);
        let policy = config.get(topic_keys::CLEANUP_POLICY);
        let internal_segment_bytes = config.get(topic_keys::INTERNAL_SEGMENT_BYTES).filter(|bytes| *bytes >= 0);
        // Kafka 3.9 has an older config for both directions, which applies where the newer one sets no limit.
        let or_max_difference = |max_ms: i64| match max_ms {
            i64::MAX => config.get(topic_keys::MESSAGE_TIMESTAMP_DIFFERENCE_MAX_MS),
            _ => max_ms,
        };
        Self {
            kafka_version: broker.kafka_version(),
            compact: policy.iter().any(|name| name == "compact"),
            delete: policy.iter().any(|name| name == "delete"),
            compression_type: Codec::from_config(config.get(topic_keys::COMPRESSION_TYPE)),
            compression_gzip_level: config.get(topic_keys::COMPRESSION_GZIP_LEVEL),
            compression_zstd_level: config.get(topic_keys::COMPRESSION_ZSTD_LEVEL),
            delete_retention_ms: config.get(topic_keys::DELETE_RETENTION_MS),
            flush_messages: config.get(topic_keys::FLUSH_MESSAGES),
            flush_ms: config.get(topic_keys::FLUSH_MS),
            index_interval_bytes: config.get(topic_keys::INDEX_INTERVAL_BYTES),
            max_compaction_lag_ms: config.get(topic_keys::MAX_COMPACTION_LAG_MS),
            max_decompressed_message_bytes: broker
                .kafka_version()
                .has(COMPRESSED_RECORDS_HAVE_A_SIZE_LIMIT)
                .then(|| config.get(topic_keys::MAX_DECOMPRESSED_MESSAGE_BYTES)),
            max_message_bytes: config.get(topic_keys::MAX_MESSAGE_BYTES),
            message_downconversion_enable: config.get(topic_keys::MESSAGE_DOWNCONVERSION_ENABLE),
            message_timestamp_after_max_ms: or_max_difference(config.get(topic_keys::MESSAGE_TIMESTAMP_AFTER_MAX_MS)),
            message_timestamp_before_max_ms: or_max_difference(config.get(topic_keys::MESSAGE_TIMESTAMP_BEFORE_MAX_MS)),
            message_timestamp_type: match config.get(topic_keys::MESSAGE_TIMESTAMP_TYPE) {
                "LogAppendTime" => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            min_cleanable_dirty_ratio: config.get(topic_keys::MIN_CLEANABLE_DIRTY_RATIO),
            min_compaction_lag_ms: config.get(topic_keys::MIN_COMPACTION_LAG_MS),
            retention_bytes: config.get(topic_keys::RETENTION_BYTES),
            retention_ms: config.get(topic_keys::RETENTION_MS),
            segment_bytes: internal_segment_bytes.unwrap_or_else(|| config.get(topic_keys::SEGMENT_BYTES)),
            segment_index_bytes: config.get(topic_keys::SEGMENT_INDEX_BYTES),
            segment_jitter_ms: config.get(topic_keys::SEGMENT_JITTER_MS),
            segment_ms: config.get(topic_keys::SEGMENT_MS),
            producer_id_expiration_ms: broker.get(broker_keys::PRODUCER_ID_EXPIRATION_MS),
            max_expanded_bytes: broker.get(broker_keys::OTTLA_MAX_EXPANDED_BATCH_BYTES),
            max_producers: broker.get(broker_keys::OTTLA_MAX_PARTITION_PRODUCERS),
        }
    }

    pub(super) fn compression_level(&self, codec: Codec) -> Option<i32> {
        match codec {
            Codec::Gzip => Some(self.compression_gzip_level),
            Codec::Zstd => Some(self.compression_zstd_level),
            Codec::None | Codec::Snappy | Codec::Lz4 => None,
        }
    }

    /// The age at which the active segment rolls. It is never compacted, so on a compacted topic
    /// `max.compaction.lag.ms` also limits that age.
    pub(super) fn max_segment_ms(&self) -> i64 {
        if self.compact { self.segment_ms.min(self.max_compaction_lag_ms) } else { self.segment_ms }
    }
}
