//! The APIs for group membership and committed offsets.

mod consumer_group_describe;
mod consumer_group_heartbeat;
mod delete_groups;
mod describe_groups;
mod heartbeat;
mod join_group;
mod leave_group;
mod list_groups;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod partition_filter;
mod share;
mod streams;
mod sync_group;
#[cfg(test)]
mod tests;
mod topic_key;

use kafka_protocol::protocol::StrBytes;
pub(super) use partition_filter::{PartitionFilter, TopicErrorCodes};
pub(super) use topic_key::TopicKey;

use super::RequestContext;
use crate::broker::Broker;
use crate::config::broker_keys;
use crate::coordinator::group::{ClientInfo, GroupCoordinatorShard, GroupEventKind, MemberIdentity};
use crate::coordinator::shard::OperationContext;
use crate::release::features::GROUP_VERSION;
use crate::release::switches::groups::CONSUMER_PROTOCOL_IS_A_FEATURE;
use crate::security::acl::host_address;
use crate::wire::ErrorCode;

pub(super) fn member_identity<'a>(member_id: &'a str, instance_id: &'a Option<StrBytes>) -> MemberIdentity<'a> {
    MemberIdentity { member_id, instance_id: instance_id.as_deref() }
}

/// Rejects an empty group id. It is valid for offset commits from old clients, but not for membership.
pub(super) fn require_group_id(group_id: &str) -> Result<&str, ErrorCode> {
    if group_id.is_empty() { Err(ErrorCode::InvalidGroupId) } else { Ok(group_id) }
}

fn client(context: &RequestContext<'_>) -> ClientInfo {
    let host = host_address(context.session.client_address.ip());
    ClientInfo { id: context.client_id.into(), host: format!("/{host}").into() }
}

/// Associates the members that this operation added with the request's connection. A request without a member id cannot
/// do that beforehand, and its response may not be sent until the rebalance ends.
fn track_new_members(context: &RequestContext<'_>, operation: &OperationContext<'_, GroupCoordinatorShard>) {
    for event in &operation.result.events {
        if let GroupEventKind::MemberJoined { member_id, .. } = &event.kind {
            context.track_member(member_id);
        }
    }
}

/// Runs a coordinator operation. If it wrote records, then sleeps for `group.coordinator.append.linger.ms`, which is
/// how long the write takes in Kafka.
///
/// The delay makes two races in librdkafka as rare as they are against Kafka. The consumer never rejoins if an
/// assignment arrives between `subscribe` and an immediate `unsubscribe`. And `close` never returns if the response to
/// its leave arrives just as a rebalance callback revokes partitions.
async fn run_with_linger<T>(
    broker: &Broker,
    group_id: &str,
    run: impl FnOnce(&mut GroupCoordinatorShard, &mut OperationContext<'_, GroupCoordinatorShard>) -> T,
) -> Result<T, ErrorCode> {
    let (outcome, has_written) = broker
        .group_coordinator
        .write(group_id, |shard, operation| (run(shard, operation), !operation.result.records.is_empty()))
        .await?;
    if has_written {
        linger(broker).await;
    }
    Ok(outcome)
}

async fn linger(broker: &Broker) {
    let linger = broker.config().get(broker_keys::GROUP_COORDINATOR_APPEND_LINGER_MS);
    if !linger.is_zero() {
        tokio::time::sleep(linger).await;
    }
}

/// Fails with UNSUPPORTED_VERSION unless both the config and `group.version` enable the consumer protocol (KIP-848).
fn require_consumer_protocol(broker: &Broker) -> Result<(), ErrorCode> {
    let needs_feature = broker.services.kafka_version.has(CONSUMER_PROTOCOL_IS_A_FEATURE);
    let enabled = broker.group_coordinator_config.is_consumer_protocol_enabled()
        && (!needs_feature || broker.image().feature_level(GROUP_VERSION) >= 1);
    enabled.then_some(()).ok_or(ErrorCode::UnsupportedVersion)
}
