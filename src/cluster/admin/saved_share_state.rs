//! The progress of the share groups in the snapshot of `--restore`.
//!
//! Share state is stored by topic id, and a reset gives the snapshot's topics new ids. So the state is read once, when
//! the cluster starts, and each reset writes it again under the new ids.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::broker::Broker;
use crate::controller::OFFSETS_TOPIC;
use crate::coordinator::partition_for;
use crate::coordinator::share::ShareState;
use crate::wire::{ErrorCode, KafkaError, TopicPartition};

/// The state of each partition of each group.
#[derive(Default)]
pub(super) struct SavedShareState(BTreeMap<Arc<str>, BTreeMap<TopicPartition, ShareState>>);

impl SavedShareState {
    pub fn read(brokers: &[Arc<Broker>]) -> Self {
        let mut saved = Self::default();
        for broker in brokers {
            let image = broker.image();
            broker.share_coordinator.inspect_all(|shard| {
                for (key, state) in shard.states() {
                    let Some(topic) = image.topic_by_id(key.topic_id) else { continue };
                    let name = TopicPartition::new(topic.name.clone(), key.partition);
                    saved.0.entry(key.group_id.clone()).or_default().insert(name, state.clone());
                }
            });
        }
        saved
    }

    /// Writes the state for the topics that now have those names. State that belongs to no share group is dropped.
    pub async fn write(&self, any_broker: &Broker) -> Result<(), KafkaError> {
        let image = any_broker.image();
        let Some(offsets_topic) = image.topic(OFFSETS_TOPIC) else { return Ok(()) };
        for (group_id, states) in &self.0 {
            let index = partition_for(group_id, offsets_topic.partitions.len());
            let coordinator = any_broker.leader_of(&image, OFFSETS_TOPIC, index)?;
            let states = states
                .iter()
                .filter_map(|(name, state)| Some(((image.topic(&name.topic)?.id, name.partition), state.clone())));
            match coordinator.restore_share_state(group_id, states.collect()).await {
                Err(error) if error.code != ErrorCode::GroupIdNotFound => return Err(error),
                Ok(()) | Err(_) => {}
            }
        }
        Ok(())
    }
}
