//! The APIs that create, grow, describe and delete topics.

mod create_partitions;
mod create_topics;
mod delete_topics;
mod describe_topic_partitions;
mod metadata;

use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeTopicPartitionsRequest, MetadataRequest,
};

use super::Row;
use crate::config::invalid_request;
use crate::controller::{Image, NewTopic};
use crate::wire::{ErrorCode, KafkaError};

pub(super) const ROWS: &[Row] = &[
    Row::of::<MetadataRequest>(),
    Row::of::<DescribeTopicPartitionsRequest>(),
    Row::of::<CreateTopicsRequest>(),
    Row::of::<DeleteTopicsRequest>(),
    Row::of::<CreatePartitionsRequest>(),
];

fn duplicate_name() -> KafkaError {
    invalid_request("Duplicate topic name.")
}

/// Kafka's message for too few brokers cannot say how to get more.
fn suggest_brokers(image: &Image, topic: &NewTopic, error: &KafkaError) {
    let wanted = topic.layout.replicas(image);
    if error.code == ErrorCode::InvalidReplicationFactor && wanted > image.brokers.len() as i64 {
        tracing::warn!("the topic {:?} asks for {wanted} replicas: start Ottla with --brokers {wanted}", topic.name);
    }
}
