//! OffsetDelete.

use std::iter;
use std::ops::RangeInclusive;

use kafka_protocol::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::{PartitionFilter, TopicKey, require_group_id};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::fault::FaultFilter;
use crate::wire::KafkaError;

impl Handler for OffsetDeleteRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group, FaultFilter::Topic, FaultFilter::Partition];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Delete, Resource::Group(&self.group_id));
        for topic in &self.topics {
            acls.require_for_partitions(
                AclOperation::Read,
                &topic.name,
                topic.partitions.iter().map(|item| item.partition_index),
            );
        }
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> OffsetDeleteResponse {
        OffsetDeleteResponse::default().with_error_code(error.code.code())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<OffsetDeleteResponse, KafkaError> {
        let group_id = require_group_id(&self.group_id)?;
        let topics = self.topics.iter().map(|topic| (TopicKey::Name(&topic.name), &topic.partitions));
        let filter = PartitionFilter::new(context, topics, |partition| partition.partition_index);
        let to_delete: Vec<_> = filter.accepted().map(|(name, _)| name).collect();
        let outcomes = context
            .broker
            .group_coordinator
            .write(group_id, |shard, operation| shard.delete_offsets(operation, group_id, &to_delete))
            .await??;

        let partition =
            |(index, code)| OffsetDeleteResponsePartition::default().with_partition_index(index).with_error_code(code);
        let topics = filter.merge_results(Ok(outcomes)).into_iter().map(|(key, partitions)| {
            OffsetDeleteResponseTopic::default()
                .with_name(key.to_wire().0)
                .with_partitions(partitions.into_iter().map(partition).collect())
        });
        Ok(OffsetDeleteResponse::default().with_topics(topics.collect()))
    }

    fn error_codes(response: &OffsetDeleteResponse) -> impl IntoIterator<Item = i16> {
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        iter::once(response.error_code).chain(partitions.map(|partition| partition.error_code))
    }
}
