//! ApiVersions 5, in which a client may say which broker it expects.

use kafka_protocol::protocol::StrBytes;

use super::{ApiVersionsResponse, Extended};

api!(key 18, versions 0..=5, flexible from 3: ApiVersionsRequest => Extended<ApiVersionsResponse>);

declare! {
    ApiVersionsRequest {
        client_software_name: StrBytes [3..],
        client_software_version: StrBytes [3..],
        cluster_id: Option<StrBytes> [5..],
        node_id: i32 [5..] = -1,
    }
}

extend!(ApiVersionsResponse);
