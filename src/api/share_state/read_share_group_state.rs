//! ReadShareGroupState, with which a partition's leader loads its state and fences the earlier leaders.

use std::ops::RangeInclusive;

use uuid::Uuid;

use super::{Outcomes, ShareStateRequest};
use crate::api::convert::error_code_and_message;
use crate::coordinator::share::{OperationContext, ShareCoordinatorShard, SharePartitionKey, ShareState};
use crate::wire::KafkaError;
use crate::wire::messages::read_share_group_state_request::PartitionData;
use crate::wire::messages::read_share_group_state_response::{PartitionResult, ReadStateResult, StateBatch};
use crate::wire::messages::{ReadShareGroupStateRequest, ReadShareGroupStateResponse};

impl ShareStateRequest for ReadShareGroupStateRequest {
    type Partition = PartitionData;
    type Output = ShareState;

    const SERVED_VERSIONS: RangeInclusive<i16> = 0..=0;
    const ACTION: &str = "read share group state";

    fn group_id(&self) -> &str {
        &self.group_id
    }

    fn topics(&self) -> Vec<(Uuid, &[PartitionData])> {
        self.topics.iter().map(|topic| (topic.topic_id, &*topic.partitions)).collect()
    }

    fn index(partition: &PartitionData) -> i32 {
        partition.partition
    }

    fn run(
        shard: &mut ShareCoordinatorShard,
        context: &mut OperationContext<'_>,
        key: &SharePartitionKey,
        partition: &PartitionData,
    ) -> Result<ShareState, KafkaError> {
        shard.read_state(context, key, partition.leader_epoch)
    }

    fn output_bytes(state: &ShareState) -> usize {
        state.batches.len() * size_of::<StateBatch>()
    }

    fn response(outcomes: Outcomes<ShareState>) -> Self::Response {
        let results = outcomes.into_iter().map(|(topic_id, partitions)| {
            let partitions = partitions.into_iter().map(|(index, outcome)| {
                let (code, message) = error_code_and_message(&outcome);
                let result = outcome.map(to_result).unwrap_or_default();
                result.with_partition(index).with_error_code(code).with_error_message(message)
            });
            ReadStateResult::default().with_topic_id(topic_id).with_partitions(partitions.collect())
        });
        ReadShareGroupStateResponse::default().with_results(results.collect())
    }

    fn partition_error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        response.results.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code)
    }
}

fn to_result(state: ShareState) -> PartitionResult {
    let batches = state.batches.iter().map(|batch| {
        StateBatch::default()
            .with_first_offset(batch.first_offset)
            .with_last_offset(batch.last_offset)
            .with_delivery_state(batch.delivery_state)
            .with_delivery_count(batch.delivery_count)
    });
    PartitionResult::default()
        .with_state_epoch(state.state_epoch)
        .with_start_offset(state.start_offset)
        .with_state_batches(batches.collect())
}
