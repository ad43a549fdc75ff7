//! A topic's configs in the form that its replicas act on.

use std::sync::Arc;

use crate::config::{BrokerConfig, TopicConfig};
use crate::controller::Topic;
use crate::partition::{ReplicaConfig, TimestampType};
use crate::wire::batch::Codec;

pub(super) fn resolve(broker: &BrokerConfig, topic: &Topic) -> Arc<ReplicaConfig> {
    let config = TopicConfig::resolve(broker, &topic.configs);
    let policy = config.list("cleanup.policy");
    let internal_segment_bytes = Some(config.int("internal.segment.bytes")).filter(|bytes| *bytes >= 0);
    Arc::new(ReplicaConfig {
        compact: policy.contains(&"compact"),
        delete: policy.contains(&"delete"),
        compression_type: config.string("compression.type").and_then(Codec::from_config),
        compression_gzip_level: config.int("compression.gzip.level") as i32,
        compression_zstd_level: config.int("compression.zstd.level") as i32,
        delete_retention_ms: config.int("delete.retention.ms"),
        flush_messages: config.int("flush.messages"),
        flush_ms: config.int("flush.ms"),
        index_interval_bytes: config.int("index.interval.bytes"),
        max_compaction_lag_ms: config.int("max.compaction.lag.ms"),
        max_message_bytes: config.int("max.message.bytes"),
        message_timestamp_after_max_ms: config.int("message.timestamp.after.max.ms"),
        message_timestamp_before_max_ms: config.int("message.timestamp.before.max.ms"),
        message_timestamp_type: match config.string("message.timestamp.type") {
            Some("LogAppendTime") => TimestampType::LogAppendTime,
            _ => TimestampType::CreateTime,
        },
        min_cleanable_dirty_ratio: config.float("min.cleanable.dirty.ratio"),
        min_compaction_lag_ms: config.int("min.compaction.lag.ms"),
        retention_bytes: config.int("retention.bytes"),
        retention_ms: config.int("retention.ms"),
        segment_bytes: internal_segment_bytes.unwrap_or_else(|| config.int("segment.bytes")),
        segment_index_bytes: config.int("segment.index.bytes"),
        segment_jitter_ms: config.int("segment.jitter.ms"),
        segment_ms: config.int("segment.ms"),
        producer_id_expiration_ms: broker.int("producer.id.expiration.ms"),
        max_expanded_bytes: broker.int("ottla.max.expanded.batch.bytes") as usize,
        max_producers: broker.int("ottla.max.partition.producers") as usize,
    })
}
