//! Produce 0 to 2.

use super::produce_request::{PartitionProduceData, TopicProduceData};
use super::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use super::{Extended, ProduceRequest, ProduceResponse};

api!(key 0, versions 0..=13, flexible from 9: Extended<ProduceRequest> => Extended<ProduceResponse>);

extend! {
    ProduceRequest {
        acks,
        timeout_ms,
        topic_data,
    }
    TopicProduceData {
        name,
        partition_data,
    }
    PartitionProduceData {
        index,
        records,
    }
}

extend! {
    ProduceResponse {
        responses,
        throttle_time_ms [1..],
    }
    TopicProduceResponse {
        name,
        partition_responses,
    }
    PartitionProduceResponse {
        index,
        error_code,
        base_offset,
        log_append_time_ms [2..],
    }
}
