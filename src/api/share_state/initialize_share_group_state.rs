//! InitializeShareGroupState, which gives share partitions their first state, or replaces it.

use std::ops::RangeInclusive;

use uuid::Uuid;

use super::{Outcomes, ShareStateRequest};
use crate::api::convert::error_code_and_message;
use crate::coordinator::share::{OperationContext, ShareCoordinatorShard, SharePartitionKey};
use crate::wire::KafkaError;
use crate::wire::messages::initialize_share_group_state_request::PartitionData;
use crate::wire::messages::initialize_share_group_state_response::{InitializeStateResult, PartitionResult};
use crate::wire::messages::{InitializeShareGroupStateRequest, InitializeShareGroupStateResponse};

impl ShareStateRequest for InitializeShareGroupStateRequest {
    type Partition = PartitionData;
    type Output = ();

    const SERVED_VERSIONS: RangeInclusive<i16> = 0..=0;
    const ACTION: &str = "initialize share group state";
    const NEEDS_PARTITIONS: bool = false;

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
    ) -> Result<(), KafkaError> {
        shard.initialize_state(context, key, partition.state_epoch, partition.start_offset)
    }

    fn response(outcomes: Outcomes<()>) -> Self::Response {
        let results = outcomes.into_iter().map(|(topic_id, partitions)| {
            let partitions = partitions.into_iter().map(|(index, outcome)| {
                let (code, message) = error_code_and_message(&outcome);
                PartitionResult::default().with_partition(index).with_error_code(code).with_error_message(message)
            });
            InitializeStateResult::default().with_topic_id(topic_id).with_partitions(partitions.collect())
        });
        InitializeShareGroupStateResponse::default().with_results(results.collect())
    }

    fn partition_error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        response.results.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code)
    }
}
