//! The APIs that describe and steer the cluster itself.

mod api_versions;
mod describe_cluster;
mod describe_quorum;
mod find_coordinator;
mod unregister_broker;
mod update_features;

pub(super) use api_versions::unsupported_version;
use kafka_protocol::messages::{
    ApiVersionsRequest, DescribeClusterRequest, DescribeQuorumRequest, FindCoordinatorRequest, UnregisterBrokerRequest,
    UpdateFeaturesRequest,
};

use super::Row;

pub(super) const ROWS: &[Row] = &[
    Row::of::<ApiVersionsRequest>(),
    Row::of::<FindCoordinatorRequest>(),
    Row::of::<DescribeClusterRequest>(),
    Row::of::<DescribeQuorumRequest>(),
    Row::of::<UpdateFeaturesRequest>(),
    Row::of::<UnregisterBrokerRequest>(),
];
