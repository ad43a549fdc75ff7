//! ReadShareGroupStateSummary. Version 1 adds the number of records whose delivery is complete.

use std::ops::RangeInclusive;

use uuid::Uuid;

use super::{Outcomes, ShareStateRequest};
use crate::api::convert::error_code_and_message;
use crate::coordinator::share::{OperationContext, ShareCoordinatorShard, SharePartitionKey, ShareState};
use crate::wire::KafkaError;
use crate::wire::messages::read_share_group_state_summary_request::PartitionData;
use crate::wire::messages::share_group_state::{PartitionSummary, ReadStateSummaryResult};
use crate::wire::messages::{Extended, ReadShareGroupStateSummaryRequest, ReadShareGroupStateSummaryResponse};

impl ShareStateRequest for Extended<ReadShareGroupStateSummaryRequest> {
    type Partition = PartitionData;
    type Output = ShareState;

    const SERVED_VERSIONS: RangeInclusive<i16> = 0..=1;
    const ACTION: &str = "read share group state summary";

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
    ) -> Result<ShareState, KafkaError> {
        shard.state_summary(context.metadata, key)
    }

    fn response(outcomes: Outcomes<ShareState>) -> Self::Response {
        let results = outcomes.into_iter().map(|(topic_id, partitions)| {
            let partitions = partitions.into_iter().map(|(partition, outcome)| {
                let (error_code, error_message) = error_code_and_message(&outcome);
                PartitionSummary { partition, error_code, error_message, ..outcome.map(to_summary).unwrap_or_default() }
            });
            ReadStateSummaryResult { topic_id, partitions: partitions.collect() }
        });
        ReadShareGroupStateSummaryResponse { results: results.collect() }
    }

    fn partition_error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        response.results.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code)
    }
}

fn to_summary(state: ShareState) -> PartitionSummary {
    let ShareState { state_epoch, leader_epoch, start_offset, delivery_complete_count, .. } = state;
    PartitionSummary { state_epoch, leader_epoch, start_offset, delivery_complete_count, ..Default::default() }
}
