//! DeleteShareGroupState.

use std::ops::RangeInclusive;

use uuid::Uuid;

use super::{Outcomes, ShareStateRequest};
use crate::api::convert::error_code_and_message;
use crate::coordinator::share::{OperationContext, ShareCoordinatorShard, SharePartitionKey};
use crate::wire::KafkaError;
use crate::wire::messages::delete_share_group_state_request::PartitionData;
use crate::wire::messages::delete_share_group_state_response::{DeleteStateResult, PartitionResult};
use crate::wire::messages::{DeleteShareGroupStateRequest, DeleteShareGroupStateResponse};

impl ShareStateRequest for DeleteShareGroupStateRequest {
    type Partition = PartitionData;
    type Output = ();

    const SERVED_VERSIONS: RangeInclusive<i16> = 0..=0;
    const ACTION: &str = "delete share group state";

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
        _: &PartitionData,
    ) -> Result<(), KafkaError> {
        shard.delete_state(context, key)
    }

    fn response(outcomes: Outcomes<()>) -> Self::Response {
        let results = outcomes.into_iter().map(|(topic_id, partitions)| {
            let partitions = partitions.into_iter().map(|(index, outcome)| {
                let (code, message) = error_code_and_message(&outcome);
                PartitionResult::default().with_partition(index).with_error_code(code).with_error_message(message)
            });
            DeleteStateResult::default().with_topic_id(topic_id).with_partitions(partitions.collect())
        });
        DeleteShareGroupStateResponse::default().with_results(results.collect())
    }

    fn partition_error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        response.results.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code)
    }
}
