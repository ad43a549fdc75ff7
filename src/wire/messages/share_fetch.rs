//! ShareFetch and ShareAcknowledge, which have structs in common. Their versions 2 have the renewal of locks (KIP-1222)
//! and the acquire mode (KIP-1206).

use bytes::Bytes;
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::BrokerId;

api!(key 78, versions 1..=2, flexible from 0: ShareFetchRequest => ShareFetchResponse);
api!(key 79, versions 1..=2, flexible from 0: ShareAcknowledgeRequest => ShareAcknowledgeResponse);

declare! {
    ShareFetchRequest {
        group_id: Option<StrBytes>,
        member_id: Option<StrBytes> = Some(StrBytes::new()),
        share_session_epoch: i32,
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32 = i32::MAX,
        max_records: i32,
        batch_size: i32,
        share_acquire_mode: i8 [2..],
        is_renew_ack: bool [2..],
        topics: Vec<AcknowledgeTopic>,
        forgotten_topics_data: Vec<ForgottenTopic>,
    }
    ForgottenTopic {
        topic_id: Uuid,
        partitions: Vec<i32>,
    }
}

declare! {
    ShareFetchResponse {
        throttle_time_ms: i32,
        error_code: i16,
        error_message: Option<StrBytes>,
        acquisition_lock_timeout_ms: i32,
        responses: Vec<ShareFetchableTopicResponse>,
        node_endpoints: Vec<NodeEndpoint>,
    }
    ShareFetchableTopicResponse {
        topic_id: Uuid,
        partitions: Vec<PartitionData>,
    }
    PartitionData {
        partition_index: i32,
        error_code: i16,
        error_message: Option<StrBytes>,
        acknowledge_error_code: i16,
        acknowledge_error_message: Option<StrBytes>,
        current_leader: LeaderIdAndEpoch,
        records: Bytes,
        acquired_records: Vec<AcquiredRecords>,
    }
    AcquiredRecords {
        first_offset: i64,
        last_offset: i64,
        delivery_count: i16,
    }
}

declare! {
    ShareAcknowledgeRequest {
        group_id: Option<StrBytes>,
        member_id: Option<StrBytes> = Some(StrBytes::new()),
        share_session_epoch: i32,
        is_renew_ack: bool [2..],
        topics: Vec<AcknowledgeTopic>,
    }
    AcknowledgeTopic {
        topic_id: Uuid,
        partitions: Vec<AcknowledgePartition>,
    }
    AcknowledgePartition {
        partition_index: i32,
        acknowledgement_batches: Vec<AcknowledgementBatch>,
    }
    AcknowledgementBatch {
        first_offset: i64,
        last_offset: i64,
        acknowledge_types: Vec<i8>,
    }
}

declare! {
    ShareAcknowledgeResponse {
        throttle_time_ms: i32,
        error_code: i16,
        error_message: Option<StrBytes>,
        acquisition_lock_timeout_ms: i32 [2..],
        responses: Vec<ShareAcknowledgeTopicResponse>,
        node_endpoints: Vec<NodeEndpoint>,
    }
    ShareAcknowledgeTopicResponse {
        topic_id: Uuid,
        partitions: Vec<AcknowledgePartitionData>,
    }
    AcknowledgePartitionData {
        partition_index: i32,
        error_code: i16,
        error_message: Option<StrBytes>,
        current_leader: LeaderIdAndEpoch,
    }
    LeaderIdAndEpoch {
        leader_id: i32,
        leader_epoch: i32,
    }
    NodeEndpoint {
        node_id: BrokerId,
        host: StrBytes,
        port: i32,
        rack: Option<StrBytes>,
    }
}
