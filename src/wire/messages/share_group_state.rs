//! Version 1 of WriteShareGroupState and ReadShareGroupStateSummary, which adds `delivery_complete_count` (KIP-1226).

use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::{Extended, ReadShareGroupStateSummaryRequest, WriteShareGroupStateResponse};

api!(key 85, versions 0..=1, flexible from 0: WriteShareGroupStateRequest => Extended<WriteShareGroupStateResponse>);

declare! {
    WriteShareGroupStateRequest {
        group_id: StrBytes,
        topics: Vec<WriteStateData>,
    }
    WriteStateData {
        topic_id: Uuid,
        partitions: Vec<WritePartitionData>,
    }
    WritePartitionData {
        partition: i32,
        state_epoch: i32,
        leader_epoch: i32,
        start_offset: i64,
        delivery_complete_count: i32 [1..] = -1,
        state_batches: Vec<WriteStateBatch>,
    }
    WriteStateBatch {
        first_offset: i64,
        last_offset: i64,
        delivery_state: i8,
        delivery_count: i16,
    }
}

extend!(WriteShareGroupStateResponse);

api!(key 87, versions 0..=1, flexible from 0: Extended<ReadShareGroupStateSummaryRequest> => ReadShareGroupStateSummaryResponse);

extend!(ReadShareGroupStateSummaryRequest);

declare! {
    ReadShareGroupStateSummaryResponse {
        results: Vec<ReadStateSummaryResult>,
    }
    ReadStateSummaryResult {
        topic_id: Uuid,
        partitions: Vec<PartitionSummary>,
    }
    PartitionSummary {
        partition: i32,
        error_code: i16,
        error_message: Option<StrBytes>,
        state_epoch: i32,
        leader_epoch: i32,
        start_offset: i64,
        delivery_complete_count: i32 [1..] = -1,
    }
}
