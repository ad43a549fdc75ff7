//! AlterShareGroupOffsets, which sets the start offsets of a group without members, and forgets its delivery counts.

use std::collections::BTreeMap;
use std::iter;
use std::ops::RangeInclusive;

use kafka_protocol::messages::alter_share_group_offsets_request::AlterShareGroupOffsetsRequestTopic as RequestedTopic;
use kafka_protocol::messages::alter_share_group_offsets_response::{
    AlterShareGroupOffsetsResponsePartition as Partition, AlterShareGroupOffsetsResponseTopic as Topic,
};
use kafka_protocol::messages::{AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse};

use super::{first_error, require_share_groups, with_message};
use crate::api::convert::error_code_and_message;
use crate::api::groups::require_group_id;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::controller::{MetadataImage, TopicImage};
use crate::coordinator::group::StartOffsets;
use crate::fault::FaultFilter;
use crate::release::switches::share_groups::ALTERING_OFFSETS_DOES_NOTHING;
use crate::wire::{ErrorCode, KafkaError};

impl Handler for AlterShareGroupOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group, FaultFilter::Topic];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Read, Resource::Group(&self.group_id));
        acls.require_for_topics(AclOperation::Read, self.topics.iter().map(|topic| topic.topic_name.as_str()));
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> AlterShareGroupOffsetsResponse {
        let error = with_message(first_error(context.broker, error));
        AlterShareGroupOffsetsResponse::default()
            .with_error_code(error.code.code())
            .with_error_message(error.wire_message())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<AlterShareGroupOffsetsResponse, KafkaError> {
        require_share_groups(context.broker)?;
        let image = context.broker.image();
        let mut topics = Vec::from_iter(self.topics.iter().map(|topic| (topic, find_topic(context, &image, topic))));
        // Kafka responds with the refused topics first, and leaves out those of them that name no partition.
        topics.retain(|(requested, found)| found.is_ok() || !requested.partitions.is_empty());
        topics.sort_by_key(|(_, found)| found.is_ok());

        let mut start_offsets = StartOffsets::new();
        for (requested, topic) in topics.iter().filter_map(|(requested, found)| Some((requested, found.ok()?))) {
            let existing = requested.partitions.iter().filter(|it| topic.partition(it.partition_index).is_some());
            start_offsets.extend(existing.map(|it| ((topic.id, it.partition_index), it.start_offset)));
        }
        let failures = if context.kafka_version().has(ALTERING_OFFSETS_DOES_NOTHING) {
            topics.retain(|(_, found)| found.is_err());
            BTreeMap::new()
        } else {
            context.broker.alter_share_group_offsets(require_group_id(&self.group_id)?, start_offsets).await?
        };

        let responses = topics.into_iter().map(|(requested, found)| {
            let partitions = requested.partitions.iter().map(|partition| {
                let index = partition.partition_index;
                let outcome = found.map_err(KafkaError::with_default_message).and_then(|topic| {
                    topic
                        .partition(index)
                        .ok_or_else(|| KafkaError::with_default_message(ErrorCode::UnknownTopicOrPartition))?;
                    failures.get(&(topic.id, index)).cloned().map_or(Ok(()), Err)
                });
                let (code, message) = error_code_and_message(&outcome);
                Partition::default().with_partition_index(index).with_error_code(code).with_error_message(message)
            });
            Topic::default()
                .with_topic_name(requested.topic_name.clone())
                .with_topic_id(image.topic(&requested.topic_name).map(|topic| topic.id.0).unwrap_or_default())
                .with_partitions(partitions.collect())
        });
        Ok(AlterShareGroupOffsetsResponse::default().with_responses(responses.collect()))
    }

    fn error_codes(response: &AlterShareGroupOffsetsResponse) -> impl IntoIterator<Item = i16> {
        let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
        iter::once(response.error_code).chain(partitions.map(|partition| partition.error_code))
    }
}

fn find_topic<'a>(
    context: &RequestContext<'_>,
    image: &'a MetadataImage,
    requested: &RequestedTopic,
) -> Result<&'a TopicImage, ErrorCode> {
    context.authorize(Resource::Topic(&requested.topic_name))?;
    image.topic(&requested.topic_name).ok_or(ErrorCode::UnknownTopicOrPartition)
}
