//! OffsetForLeaderEpoch 0 and 1.

use super::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use super::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use super::{Extended, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

api!(key 23, versions 0..=4, flexible from 4: Extended<OffsetForLeaderEpochRequest> => Extended<OffsetForLeaderEpochResponse>);

extend! {
    OffsetForLeaderEpochRequest {
        topics,
    }
    OffsetForLeaderTopic {
        topic,
        partitions,
    }
    OffsetForLeaderPartition {
        partition,
        leader_epoch,
    }
}

extend! {
    OffsetForLeaderEpochResponse {
        topics,
    }
    OffsetForLeaderTopicResult {
        topic,
        partitions,
    }
    EpochEndOffset {
        error_code,
        partition,
        leader_epoch [1..],
        end_offset,
    }
}
