//! TxnOffsetCommit, whose version 6 names topics by id.

use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::{GroupId, ProducerId, TopicName, TransactionalId};

api!(key 28, versions 0..=6, flexible from 3: TxnOffsetCommitRequest => TxnOffsetCommitResponse);

declare! {
    TxnOffsetCommitRequest {
        transactional_id: TransactionalId,
        group_id: GroupId,
        producer_id: ProducerId,
        producer_epoch: i16,
        generation_id: i32 [3..] = -1,
        member_id: StrBytes [3..],
        group_instance_id: Option<StrBytes> [3..],
        topics: Vec<TxnOffsetCommitRequestTopic>,
    }
    TxnOffsetCommitRequestTopic {
        name: TopicName [0..=5],
        topic_id: Uuid [6..],
        partitions: Vec<TxnOffsetCommitRequestPartition>,
    }
    TxnOffsetCommitRequestPartition {
        partition_index: i32,
        committed_offset: i64,
        committed_leader_epoch: i32 [2..] = -1,
        committed_metadata: Option<StrBytes> = Some(StrBytes::new()),
    }
}

declare! {
    TxnOffsetCommitResponse {
        throttle_time_ms: i32,
        topics: Vec<TxnOffsetCommitResponseTopic>,
    }
    TxnOffsetCommitResponseTopic {
        name: TopicName [0..=5],
        topic_id: Uuid [6..],
        partitions: Vec<TxnOffsetCommitResponsePartition>,
    }
    TxnOffsetCommitResponsePartition {
        partition_index: i32,
        error_code: i16,
    }
}
