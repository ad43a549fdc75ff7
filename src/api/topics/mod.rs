//! The APIs that create, grow, describe and delete topics.

mod create_partitions;
mod create_topics;
mod delete_topics;
mod describe_topic_partitions;
mod metadata;

use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeTopicPartitionsRequest, MetadataRequest,
};

use super::{Context, Operation, Resource, Row};
use crate::controller::{Image, Topic};
use crate::wire::{ErrorCode, KafkaError};

pub(super) const ROWS: &[Row] = &[
    Row::of::<MetadataRequest>(),
    Row::of::<DescribeTopicPartitionsRequest>(),
    Row::of::<CreateTopicsRequest>(),
    Row::of::<DeleteTopicsRequest>(),
    Row::of::<CreatePartitionsRequest>(),
];

/// What a client that asks for every topic is shown.
fn visible_topics<'a>(context: &Context<'_>, image: &'a Image) -> impl Iterator<Item = &'a Topic> {
    image.topics().filter(|topic| context.session.may(Operation::Describe, Resource::Topic(&topic.name)).is_ok())
}

fn duplicate_name() -> KafkaError {
    KafkaError::new(ErrorCode::InvalidRequest, "Duplicate topic name.")
}
