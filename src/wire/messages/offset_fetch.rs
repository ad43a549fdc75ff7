//! OffsetFetch 0, which has the bytes of 1, and 10, which names topics by id.

use super::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics};
use super::{Extended, OffsetFetchRequest, OffsetFetchResponse};

api!(key 9, versions 0..=10, flexible from 6: Extended<OffsetFetchRequest> => Extended<OffsetFetchResponse>);

extend! {
    OffsetFetchRequest {
        group_id [0],
        topics [0],
        groups [10],
        require_stable [10],
    }
    OffsetFetchRequestTopic {
        name,
        partition_indexes,
    }
    OffsetFetchRequestGroup {
        group_id,
        member_id,
        member_epoch,
        topics,
    }
    OffsetFetchRequestTopics {
        topic_id [10],
        partition_indexes,
    }
}

extend!(OffsetFetchResponse);
