//! TxnOffsetCommit. Version 2 adds leader epochs, 3 the member's id and generation (KIP-447), and 4
//! TRANSACTION_ABORTABLE. Version 5 implicitly adds the group's offsets partition to the transaction (KIP-890).
//! Version 6 names topics by id, and has the errors of the consumer protocol (KIP-1319).

use std::ops::RangeInclusive;

use crate::api::groups::{PartitionFilter, TopicErrorCodes, TopicKey, member_identity, require_group_id};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::broker::{PartitionResults, TransactionalWriter};
use crate::coordinator::group::{OffsetAndMetadata, OffsetCommitParams};
use crate::fault::FaultFilter;
use crate::wire::messages::txn_offset_commit::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use crate::wire::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch, ProducerIdAndEpoch, TopicPartition, TransactionVersion};

const FIRST_VERSION_WITH_TRANSACTION_V2: i16 = 5;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 6;

impl Handler for TxnOffsetCommitRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=6;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group, FaultFilter::Topic, FaultFilter::Partition];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Write, Resource::TransactionalId(&self.transactional_id));
        acls.require(AclOperation::Read, Resource::Group(&self.group_id));
        for (topic, partitions) in topics(self, acls.version) {
            topic.require(acls, AclOperation::Read, partitions.iter().map(|item| item.partition_index));
        }
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> TxnOffsetCommitResponse {
        build_response(topics(self, context.version).map(|(topic, partitions)| {
            (topic, partitions.iter().map(|it| (it.partition_index, error.code.code())).collect())
        }))
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<TxnOffsetCommitResponse, KafkaError> {
        let filter =
            PartitionFilter::new(context, topics(self, context.version), |partition| partition.partition_index);
        let offsets: Vec<_> =
            filter.accepted().map(|(name, partition)| (name, offset_and_metadata(partition))).collect();
        let outcomes = if offsets.is_empty() { Ok(Vec::new()) } else { commit(self, context, offsets).await };
        Ok(build_response(filter.merge_results(outcomes.map_err(|error| match error {
            ErrorCode::TransactionAbortable if context.version < 4 => ErrorCode::InvalidTxnState,
            ErrorCode::CoordinatorLoadInProgress if context.version < 2 => ErrorCode::CoordinatorNotAvailable,
            other => other,
        }))))
    }

    fn error_codes(response: &TxnOffsetCommitResponse) -> impl IntoIterator<Item = i16> {
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        partitions.map(|partition| partition.error_code)
    }
}

fn topics(
    request: &TxnOffsetCommitRequest,
    version: i16,
) -> impl Iterator<Item = (TopicKey<'_>, &Vec<TxnOffsetCommitRequestPartition>)> {
    let uses_topic_ids = version >= FIRST_VERSION_WITH_TOPIC_IDS;
    request
        .topics
        .iter()
        .map(move |topic| (TopicKey::new(&topic.name, topic.topic_id, uses_topic_ids), &topic.partitions))
}

async fn commit(
    request: &TxnOffsetCommitRequest,
    context: &RequestContext<'_>,
    offsets: Vec<(TopicPartition, OffsetAndMetadata)>,
) -> PartitionResults {
    let group_id = require_group_id(&request.group_id)?;
    let producer = ProducerIdAndEpoch::new(request.producer_id.0, request.producer_epoch);
    let commit = OffsetCommitParams {
        member: member_identity(&request.member_id, &request.group_instance_id),
        generation: request.generation_id,
        supports_member_epoch: context.version >= 6,
        retention_ms: None,
        commit_times_ms: Default::default(),
        transaction: Some((producer.id, producer.epoch)),
        offsets,
    };
    let writer = TransactionalWriter {
        transactional_id: &request.transactional_id,
        producer,
        version: TransactionVersion::for_api_version(context.version, FIRST_VERSION_WITH_TRANSACTION_V2),
    };
    context.broker.commit_in_transaction(writer, group_id, commit).await
}

fn offset_and_metadata(partition: &TxnOffsetCommitRequestPartition) -> OffsetAndMetadata {
    let metadata = partition.committed_metadata.as_deref().unwrap_or_default().into();
    let leader_epoch = LeaderEpoch::from_wire(partition.committed_leader_epoch);
    OffsetAndMetadata { offset: partition.committed_offset, leader_epoch, metadata }
}

fn build_response<'a>(topics: impl IntoIterator<Item = TopicErrorCodes<'a>>) -> TxnOffsetCommitResponse {
    let partition = |(partition_index, error_code)| TxnOffsetCommitResponsePartition { partition_index, error_code };
    let topics = topics.into_iter().map(|(topic, partitions)| {
        let (name, topic_id) = topic.to_wire();
        TxnOffsetCommitResponseTopic { name, topic_id, partitions: partitions.into_iter().map(partition).collect() }
    });
    TxnOffsetCommitResponse { topics: topics.collect(), ..Default::default() }
}
