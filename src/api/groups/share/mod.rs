//! The APIs for the members and the offsets of share groups (KIP-932).

mod alter_share_group_offsets;
mod delete_share_group_offsets;
mod describe_share_group_offsets;
mod share_group_describe;
mod share_group_heartbeat;

use crate::broker::Broker;
use crate::wire::{ErrorCode, KafkaError};

fn require_share_groups(broker: &Broker) -> Result<(), ErrorCode> {
    broker.share_groups_are_enabled().then_some(()).ok_or(ErrorCode::UnsupportedVersion)
}

/// Replaces an authorization error while share groups are off, because Kafka checks that first.
fn first_error(broker: &Broker, error: &KafkaError) -> KafkaError {
    let is_denial = matches!(error.code, ErrorCode::GroupAuthorizationFailed | ErrorCode::TopicAuthorizationFailed);
    match require_share_groups(broker) {
        Err(code) if is_denial => code.into(),
        _ => error.clone(),
    }
}

/// Gives an error that has no message the default one of its code.
fn with_message(error: KafkaError) -> KafkaError {
    if error.message.is_some() { error } else { KafkaError::with_default_message(error.code) }
}
