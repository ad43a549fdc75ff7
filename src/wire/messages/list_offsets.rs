//! ListOffsets. Version 0 returns a list of offsets, and 11 has the bytes of 10.

use super::{BrokerId, TopicName};

api!(key 2, versions 0..=11, flexible from 6: ListOffsetsRequest => ListOffsetsResponse);

declare! {
    ListOffsetsRequest {
        replica_id: BrokerId,
        isolation_level: i8 [2..],
        topics: Vec<ListOffsetsTopic>,
        timeout_ms: i32 [10..],
    }
    ListOffsetsTopic {
        name: TopicName,
        partitions: Vec<ListOffsetsPartition>,
    }
    ListOffsetsPartition {
        partition_index: i32,
        current_leader_epoch: i32 [4..] = -1,
        timestamp: i64,
        max_num_offsets: i32 [0] = 1,
    }
}

declare! {
    ListOffsetsResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<ListOffsetsTopicResponse>,
    }
    ListOffsetsTopicResponse {
        name: TopicName,
        partitions: Vec<ListOffsetsPartitionResponse>,
    }
    ListOffsetsPartitionResponse {
        partition_index: i32,
        error_code: i16,
        old_style_offsets: Vec<i64> [0],
        timestamp: i64 [1..] = -1,
        offset: i64 [1..] = -1,
        leader_epoch: i32 [4..] = -1,
    }
}
