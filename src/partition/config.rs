//! The topic configs that a replica acts on, parsed once.

use crate::wire::batch::{Codec, MAX_EXPANDED_BYTES};

const DAY_MS: i64 = 24 * 60 * 60 * 1000;

/// Each field is the topic config of the same name, and has Kafka's default.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ReplicaConfig {
    /// Whether `cleanup.policy` has `compact`.
    pub compact: bool,
    /// Whether `cleanup.policy` has `delete`.
    pub delete: bool,
    /// `None` is `producer`.
    pub compression_type: Option<Codec>,
    pub compression_gzip_level: i32,
    pub compression_zstd_level: i32,
    pub delete_retention_ms: i64,
    pub flush_messages: i64,
    pub flush_ms: i64,
    pub index_interval_bytes: i64,
    pub max_compaction_lag_ms: i64,
    pub max_message_bytes: i64,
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

impl Default for ReplicaConfig {
    fn default() -> Self {
        Self {
            compact: false,
            delete: true,
            compression_type: None,
            compression_gzip_level: -1,
            compression_zstd_level: 3,
            delete_retention_ms: DAY_MS,
            flush_messages: i64::MAX,
            flush_ms: i64::MAX,
            index_interval_bytes: 4096,
            max_compaction_lag_ms: i64::MAX,
            max_message_bytes: 1_048_588,
            message_timestamp_after_max_ms: DAY_MS / 24,
            message_timestamp_before_max_ms: i64::MAX,
            message_timestamp_type: TimestampType::CreateTime,
            min_cleanable_dirty_ratio: 0.5,
            min_compaction_lag_ms: 0,
            retention_bytes: -1,
            retention_ms: 7 * DAY_MS,
            segment_bytes: 1 << 30,
            segment_index_bytes: 10 << 20,
            segment_jitter_ms: 0,
            segment_ms: 7 * DAY_MS,
            producer_id_expiration_ms: DAY_MS,
            max_expanded_bytes: MAX_EXPANDED_BYTES,
            max_producers: 100_000,
        }
    }
}

impl ReplicaConfig {
    pub(super) fn compression_level(&self, codec: Codec) -> Option<i32> {
        match codec {
            Codec::Gzip => Some(self.compression_gzip_level),
            Codec::Zstd => Some(self.compression_zstd_level),
            Codec::None | Codec::Snappy | Codec::Lz4 => None,
        }
    }

    /// The active segment is never compacted, so the longest lag of compaction rolls it too.
    pub(super) fn roll_ms(&self) -> i64 {
        if self.compact { self.segment_ms.min(self.max_compaction_lag_ms) } else { self.segment_ms }
    }
}
