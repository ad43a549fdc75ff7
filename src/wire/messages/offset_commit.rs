//! OffsetCommit. Version 0 has no member, 1 a time for each partition, and 10 topic ids.

use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::{Extended, GroupId, OffsetCommitResponse, TopicName};

api!(key 8, versions 0..=10, flexible from 8: OffsetCommitRequest => Extended<OffsetCommitResponse>);

declare! {
    OffsetCommitRequest {
        group_id: GroupId,
        generation_id_or_member_epoch: i32 [1..] = -1,
        member_id: StrBytes [1..],
        group_instance_id: Option<StrBytes> [7..],
        retention_time_ms: i64 [2..=4] = -1,
        topics: Vec<OffsetCommitRequestTopic>,
    }
    OffsetCommitRequestTopic {
        name: TopicName [0..=9],
        topic_id: Uuid [10..],
        partitions: Vec<OffsetCommitRequestPartition>,
    }
    OffsetCommitRequestPartition {
        partition_index: i32,
        committed_offset: i64,
        committed_leader_epoch: i32 [6..] = -1,
        commit_timestamp: i64 [1] = -1,
        committed_metadata: Option<StrBytes> = Some(StrBytes::new()),
    }
}

extend!(OffsetCommitResponse);
