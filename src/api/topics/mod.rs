//! The APIs that create, describe and delete topics, and add partitions to them.

mod create_partitions;
mod create_topics;
mod delete_topics;
mod describe_topic_partitions;
mod metadata;

use crate::api::RequestContext;
use crate::config::invalid_request;
use crate::controller::{MetadataImage, NewTopic};
use crate::quota::Enforcement;
use crate::wire::{ErrorCode, KafkaError};

fn duplicate_topic_error() -> KafkaError {
    invalid_request("Duplicate topic name.")
}

/// Logs how to start more brokers if the replication factor was too high. The error has Kafka's message, which cannot
/// say so.
fn log_too_few_brokers(image: &MetadataImage, topic: &NewTopic, error: &KafkaError) {
    let replication_factor = topic.layout.effective_replication_factor(image);
    if error.code == ErrorCode::InvalidReplicationFactor && replication_factor > image.brokers.len() as i64 {
        tracing::warn!(
            "the topic {:?} asks for {replication_factor} replicas: start Ottla with --brokers {replication_factor}",
            topic.name
        );
    }
}

/// Versions before `strict_since` do not know THROTTLING_QUOTA_EXCEEDED.
fn enforcement(context: &RequestContext<'_>, strict_since: i16) -> Enforcement {
    if context.version >= strict_since { Enforcement::Strict } else { Enforcement::Permissive }
}
