//! Fetch 0 to 3.

use super::fetch_request::{FetchPartition, FetchTopic};
use super::fetch_response::{FetchableTopicResponse, PartitionData};
use super::{Extended, FetchRequest, FetchResponse};

api!(key 1, versions 0..=18, flexible from 12: Extended<FetchRequest> => Extended<FetchResponse>);

extend! {
    FetchRequest {
        replica_id,
        max_wait_ms,
        min_bytes,
        max_bytes [3..],
        topics,
    }
    FetchTopic {
        topic,
        partitions,
    }
    FetchPartition {
        partition,
        fetch_offset,
        partition_max_bytes,
    }
}

extend! {
    FetchResponse {
        throttle_time_ms [1..],
        responses,
    }
    FetchableTopicResponse {
        topic,
        partitions,
    }
    PartitionData {
        partition_index,
        error_code,
        high_watermark,
        records,
    }
}
