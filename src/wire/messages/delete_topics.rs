//! DeleteTopics 0.

use super::delete_topics_response::DeletableTopicResult;
use super::{DeleteTopicsRequest, DeleteTopicsResponse, Extended};

api!(key 20, versions 0..=6, flexible from 4: Extended<DeleteTopicsRequest> => Extended<DeleteTopicsResponse>);

extend!(DeleteTopicsRequest);

extend! {
    DeleteTopicsResponse {
        responses,
    }
    DeletableTopicResult {
        name,
        error_code,
    }
}
