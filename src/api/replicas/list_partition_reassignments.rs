//! ListPartitionReassignments.

use std::ops::RangeInclusive;

use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};

use crate::api::convert::{topic_name, wire_broker_ids};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::controller::TopicImage;
use crate::wire::KafkaError;

impl Handler for ListPartitionReassignmentsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Describe, Resource::Cluster);
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> ListPartitionReassignmentsResponse {
        let topics = self.topics.iter().flatten().map(|topic| {
            let empty_partition = |index: &i32| OngoingPartitionReassignment::default().with_partition_index(*index);
            let partitions = topic.partition_indexes.iter().map(empty_partition).collect();
            OngoingTopicReassignment::default().with_name(topic.name.clone()).with_partitions(partitions)
        });
        let response = ListPartitionReassignmentsResponse::default().with_topics(topics.collect());
        response.with_error_code(error.code.code()).with_error_message(error.wire_message())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<ListPartitionReassignmentsResponse, KafkaError> {
        // Kafka forwards this request to its controller.
        let image = context.broker.metadata.controller_image();
        let topics = match &self.topics {
            None => image
                .topics()
                .filter_map(|topic| ongoing_reassignments(topic, 0..topic.partitions.len() as i32))
                .collect(),
            Some(requested) => Vec::from_iter(requested.iter().filter_map(|requested| {
                ongoing_reassignments(image.topic(&requested.name)?, requested.partition_indexes.iter().copied())
            })),
        };
        Ok(ListPartitionReassignmentsResponse::default().with_error_message(None).with_topics(topics))
    }

    fn error_codes(response: &ListPartitionReassignmentsResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}

/// Describes the ongoing reassignments among `indexes`. Returns None if there are none.
fn ongoing_reassignments(topic: &TopicImage, indexes: impl Iterator<Item = i32>) -> Option<OngoingTopicReassignment> {
    let reassigning = indexes.filter_map(|index| {
        let state = topic.partition(index).filter(|state| state.is_reassigning())?;
        let described = OngoingPartitionReassignment::default()
            .with_partition_index(index)
            .with_replicas(wire_broker_ids(&state.replicas));
        Some(
            described
                .with_adding_replicas(wire_broker_ids(&state.adding_replicas))
                .with_removing_replicas(wire_broker_ids(&state.removing_replicas)),
        )
    });
    let described =
        OngoingTopicReassignment::default().with_name(topic_name(&topic.name)).with_partitions(reassigning.collect());
    Some(described).filter(|described| !described.partitions.is_empty())
}
