//! Bringing forward what Kafka would do later: ending sessions and transactions, and cleaning logs.

use super::{ControlError, Nodes};
use crate::broker::off_reactor;
use crate::controller::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::wire::ErrorCode;

impl Nodes {
    /// Times out the members whose connections have closed, and says how many there were.
    pub async fn expire_group(&self, id: &str) -> Result<usize, ControlError> {
        let unknown = || ControlError::no_group(id);
        let node = self.node(self.coordinator_id(OFFSETS_TOPIC, id).ok_or_else(unknown)?).await?;
        let expired = node.broker.as_ref().ok_or_else(unknown)?.expire_disconnected_members(id).await;
        expired.map_err(coordinator_failure)?.ok_or_else(unknown)
    }

    /// Times out the open transaction of an id, and says whether it had one.
    pub async fn expire_transaction(&self, id: &str) -> Result<bool, ControlError> {
        let unknown = || ControlError::Unknown(format!("no live broker knows the transactional id {id:?}"));
        let node = self.node(self.coordinator_id(TRANSACTIONS_TOPIC, id).ok_or_else(unknown)?).await?;
        let expired = node.broker.as_ref().ok_or_else(unknown)?.expire_transaction(id).await;
        expired.map_err(coordinator_failure)?.ok_or_else(unknown)
    }

    /// Rolls the segments of each live replica of a topic, and runs retention and compaction on them.
    pub async fn clean(&self, name: &str) -> Result<(), ControlError> {
        let image = self.fabric.image();
        let topic = image.topic(name).ok_or_else(|| ControlError::no_topic(name))?;
        if let Some((index, _)) = topic.indexed().find(|(_, partition)| partition.leader.is_none()) {
            return Err(ControlError::Unavailable(format!("{name}-{index} has no leader: start its brokers")));
        }
        for node in self.nodes.values() {
            let node = node.lock().await;
            let Some(broker) = &node.broker else { continue };
            for partition in topic.indexed().filter_map(|(index, _)| broker.replicas.find(topic, index).ok()) {
                off_reactor(|| partition.clean_now()).map_err(|error| ControlError::Failed(error.into()))?;
            }
        }
        Ok(())
    }
}

fn coordinator_failure(error: ErrorCode) -> ControlError {
    ControlError::Conflict(format!(
        "the coordinator answered {}: try again once its replicas are in sync",
        crate::fault::error_name(error)
    ))
}
