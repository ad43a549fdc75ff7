//! The APIs that describe and steer the cluster itself.

mod api_versions;
mod describe_cluster;
mod find_coordinator;

pub(super) use api_versions::unsupported_version;
use kafka_protocol::messages::{ApiVersionsRequest, DescribeClusterRequest, FindCoordinatorRequest};

use super::Row;

pub(super) const ROWS: &[Row] =
    &[Row::of::<ApiVersionsRequest>(), Row::of::<FindCoordinatorRequest>(), Row::of::<DescribeClusterRequest>()];
