//! The APIs that write, read and locate records.

mod delete_records;
mod describe_producers;
mod down_conversion;
mod fetch;
mod list_offsets;
mod offset_for_leader_epoch;
mod produce;

use kafka_protocol::messages::BrokerId;

use super::RequestContext;
use super::context::Node;
use super::convert::wire_broker_id;
use crate::controller::{MetadataImage, TopicImage};
use crate::replica::FetchIsolation;
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch};

/// Parses a consumer's `isolation_level`.
fn isolation(level: i8) -> Result<FetchIsolation, KafkaError> {
    match level {
        0 => Ok(FetchIsolation::HighWatermark),
        1 => Ok(FetchIsolation::TxnCommitted),
        _ => Err(ErrorCode::UnknownServerError.into()),
    }
}

/// Collects the endpoints of the current leaders, for a response to a client that came to the wrong broker (KIP-951).
#[derive(Default)]
pub(super) struct LeaderHints {
    pub nodes: Vec<Node>,
}

impl LeaderHints {
    /// Returns a partition's leader id and leader epoch, with -1 for unknown, and adds the leader to `nodes`.
    pub fn hint(
        &mut self,
        context: &RequestContext<'_>,
        image: &MetadataImage,
        topic: &TopicImage,
        index: i32,
    ) -> (BrokerId, i32) {
        let Some(partition) = topic.partition(index) else { return (wire_broker_id(None), LeaderEpoch::to_wire(None)) };
        let node = partition.leader.and_then(|leader| context.live_node(image, leader));
        self.nodes.extend(node.filter(|node| self.nodes.iter().all(|known| known.id != node.id)));
        (wire_broker_id(partition.leader), partition.leader_epoch.0)
    }
}
