//! DescribeConfigs 0. Its `is_default` is always false, since Kafka 3.9 never sets it.

use super::describe_configs_request::DescribeConfigsResource;
use super::describe_configs_response::{DescribeConfigsResourceResult, DescribeConfigsResult};
use super::{DescribeConfigsRequest, DescribeConfigsResponse, Extended};

api!(key 32, versions 0..=4, flexible from 4: Extended<DescribeConfigsRequest> => Extended<DescribeConfigsResponse>);

extend! {
    DescribeConfigsRequest {
        resources,
    }
    DescribeConfigsResource {
        resource_type,
        resource_name,
        configuration_keys,
    }
}

extend! {
    DescribeConfigsResponse {
        throttle_time_ms,
        results,
    }
    DescribeConfigsResult {
        error_code,
        error_message,
        resource_type,
        resource_name,
        configs,
    }
    DescribeConfigsResourceResult {
        name,
        value,
        read_only,
        is_default: bool,
        is_sensitive,
    }
}
