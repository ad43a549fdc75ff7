//! DescribeShareGroupOffsets 1, which adds each partition's lag (KIP-1226).

use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::{DescribeShareGroupOffsetsRequest, Extended, GroupId, TopicName};

api!(key 90, versions 0..=1, flexible from 0: Extended<DescribeShareGroupOffsetsRequest> => DescribeShareGroupOffsetsResponse);

extend!(DescribeShareGroupOffsetsRequest);

declare! {
    DescribeShareGroupOffsetsResponse {
        throttle_time_ms: i32,
        groups: Vec<DescribeShareGroupOffsetsResponseGroup>,
    }
    DescribeShareGroupOffsetsResponseGroup {
        group_id: GroupId,
        topics: Vec<DescribeShareGroupOffsetsResponseTopic>,
        error_code: i16,
        error_message: Option<StrBytes>,
    }
    DescribeShareGroupOffsetsResponseTopic {
        topic_name: TopicName,
        topic_id: Uuid,
        partitions: Vec<DescribeShareGroupOffsetsResponsePartition>,
    }
    DescribeShareGroupOffsetsResponsePartition {
        partition_index: i32,
        start_offset: i64,
        leader_epoch: i32,
        lag: i64 [1..] = -1,
        error_code: i16,
        error_message: Option<StrBytes>,
    }
}
