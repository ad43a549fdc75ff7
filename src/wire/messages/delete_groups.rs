//! DeleteGroups 3, which has an error message for each group.

use kafka_protocol::protocol::StrBytes;

use super::{DeleteGroupsRequest, Extended, GroupId};

api!(key 42, versions 0..=3, flexible from 2: Extended<DeleteGroupsRequest> => DeleteGroupsResponse);

extend!(DeleteGroupsRequest);

declare! {
    DeleteGroupsResponse {
        throttle_time_ms: i32,
        results: Vec<DeletableGroupResult>,
    }
    DeletableGroupResult {
        group_id: GroupId,
        error_code: i16,
        error_message: Option<StrBytes> [3..],
    }
}
