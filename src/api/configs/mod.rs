//! The APIs that describe and change configs and client quotas.

mod alter_client_quotas;
mod alter_configs;
mod config_changes;
mod describe_client_quotas;
mod describe_configs;
mod incremental_alter_configs;
mod list_config_resources;
mod loggers;

use super::Resource;
use crate::release::KafkaVersion;
use crate::release::switches::configs::GROUPS_HAVE_CONFIGS;

/// The wire codes of the config resource types.
const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;
const RESOURCE_TYPES: [i8; 5] = [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP];

fn is_resource_type(kafka_version: KafkaVersion, resource_type: i8) -> bool {
    RESOURCE_TYPES.contains(&resource_type) && (resource_type != GROUP || kafka_version.has(GROUPS_HAVE_CONFIGS))
}

/// Returns the ACL resource that controls access to a config resource.
fn acl_resource(resource_type: i8, name: &str) -> Resource<'_> {
    match resource_type {
        TOPIC => Resource::Topic(name),
        GROUP => Resource::Group(name),
        _ => Resource::Cluster,
    }
}
