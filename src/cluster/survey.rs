//! What a cluster holds, gathered from whichever broker is in charge of each part.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Nodes;
use crate::broker::{Broker, Partition, partition_for};
use crate::controller::OFFSETS_TOPIC;
use crate::group::Overview;
use crate::wire::BrokerId;

impl Nodes {
    /// None while it is down.
    pub async fn broker(&self, id: BrokerId) -> Option<Arc<Broker>> {
        self.nodes.get(&id)?.lock().await.broker.clone()
    }

    pub(super) fn leader_id(&self, topic: &str, index: i32) -> Option<BrokerId> {
        self.fabric.image().topic(topic)?.partition(index)?.leader
    }

    /// The broker that leads the partition of an internal topic which holds `key`.
    pub(super) fn coordinator_id(&self, topic: &str, key: &str) -> Option<BrokerId> {
        self.leader_id(topic, partition_for(key, self.fabric.image().topic(topic)?.partitions.len()))
    }

    /// The leader's replica. None where the partition is offline or unknown.
    pub async fn leading_replica(&self, topic: &str, index: i32) -> Option<Arc<Partition>> {
        let broker = self.broker(self.leader_id(topic, index)?).await?;
        broker.replicas.find_by_name(&broker.image(), topic, index).ok()
    }

    /// None where the group does not exist, or its coordinator is down.
    pub async fn group(&self, id: &str) -> Option<Overview> {
        let (broker, image) = (self.broker(self.coordinator_id(OFFSETS_TOPIC, id)?).await?, self.fabric.image());
        broker.groups.inspect(id, |groups| groups.overview(&*image, id))?
    }

    /// The groups that live brokers coordinate, by id.
    pub async fn groups(&self) -> BTreeMap<Arc<str>, Overview> {
        let (image, mut found) = (self.fabric.image(), BTreeMap::new());
        for id in self.nodes.keys() {
            let Some(broker) = self.broker(*id).await else { continue };
            broker.groups.inspect_everywhere(|groups| {
                found.extend(groups.group_ids().filter_map(|id| Some((id.clone(), groups.overview(&*image, id)?))));
            });
        }
        found
    }
}
