//! The running brokers of a cluster. They call each other through this, where Kafka's brokers would send requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::Broker;
use super::transactions::DelayedMarkers;
use crate::replica_manager::ReplicaPeers;
use crate::wire::BrokerId;

#[derive(Default)]
pub(crate) struct BrokerRegistry {
    brokers: RwLock<BTreeMap<BrokerId, Arc<Broker>>>,
    /// The same brokers' replica managers, for replication.
    pub replica_peers: Arc<ReplicaPeers>,
    pub delayed_markers: DelayedMarkers,
}

impl BrokerRegistry {
    pub(super) fn insert(&self, broker: Arc<Broker>) {
        self.replica_peers.insert(broker.id, broker.replica_manager.clone());
        self.brokers.write().insert(broker.id, broker);
    }

    pub(super) fn remove(&self, id: BrokerId) {
        self.replica_peers.remove(id);
        self.brokers.write().remove(&id);
    }

    /// Returns the broker, or None if it is not running.
    pub(super) fn get(&self, id: BrokerId) -> Option<Arc<Broker>> {
        self.brokers.read().get(&id).cloned()
    }
}
