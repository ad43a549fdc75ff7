//! OffsetCommit. Version 0 is for offsets in ZooKeeper, and fails. Version 1 has a time for each offset, and 2 to 4 a
//! retention time. Version 6 adds leader epochs, 7 static members, 9 members of the consumer protocol, and 10 topic ids.

use std::ops::RangeInclusive;

use kafka_protocol::messages::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};

use super::{PartitionFilter, TopicErrorCodes, TopicKey, member_identity};
use crate::api::convert::error_code_of;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource, evicted_members};
use crate::coordinator::group::{OffsetAndMetadata, OffsetCommitParams};
use crate::fault::FaultFilter;
use crate::wire::messages::offset_commit::OffsetCommitRequestPartition;
use crate::wire::messages::{Extended, OffsetCommitRequest, OffsetCommitResponse};
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch};

const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;

impl Handler for OffsetCommitRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=10;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group, FaultFilter::Topic, FaultFilter::Partition];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Read, Resource::Group(&self.group_id));
        for (topic, partitions) in topics(self, acls.version) {
            topic.require(acls, AclOperation::Read, partitions.iter().map(|item| item.partition_index));
        }
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        build_response(topics(self, context.version).map(|(topic, partitions)| {
            (topic, partitions.iter().map(|it| (it.partition_index, error.code.code())).collect())
        }))
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        if !self.member_id.is_empty() {
            context.track_member(&self.member_id);
        }
        let group_id = self.group_id.as_str();
        if evicted_members::is_evicted(context, group_id, &self.member_id, self.generation_id_or_member_epoch) {
            return Ok(acknowledge_without_storing(self, context));
        }
        let filter =
            PartitionFilter::new(context, topics(self, context.version), |partition| partition.partition_index);
        if context.version == 0 && filter.accepted().next().is_some() {
            return Err(ErrorCode::UnsupportedVersion.into());
        }
        let timed = filter.accepted().filter(|(_, partition)| partition.commit_timestamp != -1);
        let mut offsets: Vec<_> = filter.accepted().map(|(name, it)| (name, offset_and_metadata(it))).collect();
        let dropped = evicted_members::drop_stale_offsets(context, group_id, &mut offsets);
        let commit = OffsetCommitParams {
            member: member_identity(&self.member_id, &self.group_instance_id),
            generation: self.generation_id_or_member_epoch,
            supports_member_epoch: context.version >= 9,
            retention_ms: (self.retention_time_ms != -1).then_some(self.retention_time_ms),
            commit_times_ms: timed.map(|(name, partition)| (name, partition.commit_timestamp)).collect(),
            transaction: None,
            offsets,
        };
        let mut outcomes = if commit.offsets.is_empty() {
            Ok(Vec::new())
        } else {
            context
                .broker
                .group_coordinator
                .write(group_id, |shard, operation| shard.commit_offsets(operation, group_id, commit))
                .await
                .map_err(|code| context.broker.offset_commit_error(code))
                .flatten()
        };
        if let Ok(outcomes) = &mut outcomes {
            dropped.into_iter().for_each(|index| outcomes.insert(index, Ok(())));
        }
        Ok(build_response(filter.merge_results(outcomes)))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        partitions.map(|partition| partition.error_code)
    }
}

fn topics(
    request: &OffsetCommitRequest,
    version: i16,
) -> impl Iterator<Item = (TopicKey<'_>, &Vec<OffsetCommitRequestPartition>)> {
    let uses_topic_ids = version >= FIRST_VERSION_WITH_TOPIC_IDS;
    request
        .topics
        .iter()
        .map(move |topic| (TopicKey::new(&topic.name, topic.topic_id, uses_topic_ids), &topic.partitions))
}

/// Reports success for a commit from a member that a reset evicted, as if it had arrived just before the reset, when
/// its topics still existed.
fn acknowledge_without_storing(
    request: &OffsetCommitRequest,
    context: &RequestContext<'_>,
) -> Extended<OffsetCommitResponse> {
    let image = context.broker.image();
    build_response(topics(request, context.version).map(|(topic, partitions)| {
        let authorize =
            |index| topic.resolve(&image).map_or(Ok(()), |(name, _)| context.authorize_partition(name, index));
        let indexes = partitions.iter().map(|partition| partition.partition_index);
        (topic, indexes.map(|index| (index, error_code_of(&authorize(index)))).collect())
    }))
}

fn offset_and_metadata(partition: &OffsetCommitRequestPartition) -> OffsetAndMetadata {
    OffsetAndMetadata {
        offset: partition.committed_offset,
        leader_epoch: LeaderEpoch::from_wire(partition.committed_leader_epoch),
        metadata: partition.committed_metadata.as_deref().unwrap_or_default().into(),
    }
}

fn build_response<'a>(topics: impl IntoIterator<Item = TopicErrorCodes<'a>>) -> Extended<OffsetCommitResponse> {
    let partition =
        |(index, code)| OffsetCommitResponsePartition::default().with_partition_index(index).with_error_code(code);
    let topics = topics.into_iter().map(|(topic, partitions)| {
        let (name, id) = topic.to_wire();
        OffsetCommitResponseTopic::default()
            .with_name(name)
            .with_topic_id(id)
            .with_partitions(partitions.into_iter().map(partition).collect())
    });
    Extended(OffsetCommitResponse::default().with_topics(topics.collect()))
}
