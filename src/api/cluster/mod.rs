//! The APIs that describe and administer the cluster as a whole.

mod api_versions;
mod describe_cluster;
mod describe_quorum;
mod find_coordinator;
mod unregister_broker;
mod unregister_controller;
mod update_features;

pub(super) use api_versions::unsupported_version;
