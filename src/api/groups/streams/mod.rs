//! The APIs of Streams groups (KIP-1071).

mod internal_topics;
mod streams_group_describe;
mod streams_group_heartbeat;
mod streams_group_topology_description_update;
#[cfg(test)]
mod tests;

use crate::api::convert::text;
use crate::broker::Broker;
use crate::coordinator::group::streams::{Endpoint, TaskRole, Tasks};
use crate::java::hash_map_order;
use crate::release::features::STREAMS_VERSION;
use crate::wire::messages::streams_group_heartbeat as wire;
use crate::wire::{ErrorCode, KafkaError};

/// Fails with UNSUPPORTED_VERSION unless both the config and `streams.version` enable Streams groups.
fn require_streams_protocol(broker: &Broker) -> Result<(), ErrorCode> {
    let protocols = &broker.group_coordinator_config.group_coordinator_rebalance_protocols;
    let enabled = protocols.iter().any(|it| it == "streams") && broker.image().feature_level(STREAMS_VERSION) >= 1;
    enabled.then_some(()).ok_or(ErrorCode::UnsupportedVersion)
}

/// Replaces an authorization error with UNSUPPORTED_VERSION if Streams groups are disabled, since Kafka checks that first.
fn unsupported_before_denial(broker: &Broker, error: &KafkaError) -> KafkaError {
    let is_denial = matches!(error.code, ErrorCode::GroupAuthorizationFailed | ErrorCode::TopicAuthorizationFailed);
    require_streams_protocol(broker).err().filter(|_| is_denial).map_or_else(|| error.clone(), KafkaError::from)
}

/// Lists the tasks of one role, sorted by subtopology.
fn task_ids(tasks: &Tasks, role: TaskRole) -> Vec<wire::TaskIds> {
    tasks
        .list(role)
        .into_iter()
        .map(|(id, partitions)| wire::TaskIds { subtopology_id: text(&id), partitions })
        .collect()
}

/// Like [`task_ids`], in the order of a heartbeat's response.
fn hashed_task_ids(tasks: &Tasks, role: TaskRole) -> Vec<wire::TaskIds> {
    hash_map_order::sorted(task_ids(tasks, role), |ids| &ids.subtopology_id)
}

fn wire_endpoint(endpoint: &Endpoint) -> wire::Endpoint {
    wire::Endpoint { host: text(&endpoint.host), port: endpoint.port }
}
