//! WriteShareGroupState. Version 1 adds the number of records whose delivery is complete.

use std::ops::RangeInclusive;

use uuid::Uuid;

use super::{Outcomes, ShareStateRequest};
use crate::api::convert::error_code_and_message;
use crate::coordinator::share::{OperationContext, ShareCoordinatorShard, SharePartitionKey, ShareState, StateBatch};
use crate::wire::KafkaError;
use crate::wire::messages::share_group_state::{WritePartitionData, WriteStateBatch};
use crate::wire::messages::write_share_group_state_response::{PartitionResult, WriteStateResult};
use crate::wire::messages::{Extended, WriteShareGroupStateRequest, WriteShareGroupStateResponse};

impl ShareStateRequest for WriteShareGroupStateRequest {
    type Partition = WritePartitionData;
    type Output = ();

    const SERVED_VERSIONS: RangeInclusive<i16> = 0..=1;
    const ACTION: &str = "write share group state";

    fn group_id(&self) -> &str {
        &self.group_id
    }

    fn topics(&self) -> Vec<(Uuid, &[WritePartitionData])> {
        self.topics.iter().map(|topic| (topic.topic_id, &*topic.partitions)).collect()
    }

    fn index(partition: &WritePartitionData) -> i32 {
        partition.partition
    }

    fn run(
        shard: &mut ShareCoordinatorShard,
        context: &mut OperationContext<'_>,
        key: &SharePartitionKey,
        partition: &WritePartitionData,
    ) -> Result<(), KafkaError> {
        let WritePartitionData { state_epoch, leader_epoch, start_offset, delivery_complete_count, .. } = *partition;
        let batches = partition.state_batches.iter().map(|batch| {
            let WriteStateBatch { first_offset, last_offset, delivery_state, delivery_count } = *batch;
            StateBatch { first_offset, last_offset, delivery_state, delivery_count }
        });
        let update =
            ShareState { state_epoch, leader_epoch, start_offset, delivery_complete_count, batches: batches.collect() };
        shard.write_state(context, key, update)
    }

    fn response(outcomes: Outcomes<()>) -> Self::Response {
        let results = outcomes.into_iter().map(|(topic_id, partitions)| {
            let partitions = partitions.into_iter().map(|(index, outcome)| {
                let (code, message) = error_code_and_message(&outcome);
                PartitionResult::default().with_partition(index).with_error_code(code).with_error_message(message)
            });
            WriteStateResult::default().with_topic_id(topic_id).with_partitions(partitions.collect())
        });
        Extended(WriteShareGroupStateResponse::default().with_results(results.collect()))
    }

    fn partition_error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        response.results.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code)
    }
}
