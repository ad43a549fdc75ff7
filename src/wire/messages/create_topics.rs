//! CreateTopics 0 and 1.

use super::create_topics_request::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig};
use super::create_topics_response::CreatableTopicResult;
use super::{CreateTopicsRequest, CreateTopicsResponse, Extended};

api!(key 19, versions 0..=7, flexible from 5: Extended<CreateTopicsRequest> => Extended<CreateTopicsResponse>);

extend! {
    CreateTopicsRequest {
        topics,
        timeout_ms,
        validate_only [1..],
    }
    CreatableTopic {
        name,
        num_partitions,
        replication_factor,
        assignments,
        configs,
    }
    CreatableReplicaAssignment {
        partition_index,
        broker_ids,
    }
    CreatableTopicConfig {
        name,
        value,
    }
}

extend! {
    CreateTopicsResponse {
        topics,
    }
    CreatableTopicResult {
        name,
        error_code,
        error_message [1..],
    }
}
