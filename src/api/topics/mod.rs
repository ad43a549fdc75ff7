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
use crate::wire::KafkaError;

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
