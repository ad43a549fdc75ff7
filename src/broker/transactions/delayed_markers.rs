//! Holds a transaction's markers back for `ottla.propagation.delay.ms`. Kafka sends them only after it has answered
//! EndTxn, so for a moment a committed transaction still looks open.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::broker::Broker;
use crate::wire::{BrokerId, TopicPartition};

/// A coordinator and a transactional id.
type Key = (BrokerId, Arc<str>);

/// The partitions whose markers are held back, on all brokers of a cluster.
#[derive(Default)]
pub(crate) struct DelayedMarkers(Mutex<BTreeMap<Key, Vec<TopicPartition>>>);

/// Lists one transaction in [`DelayedMarkers`] until it is dropped, as it is by a crash too.
struct DelayGuard {
    broker: Arc<Broker>,
    id: Arc<str>,
}

impl Broker {
    /// Schedules an attempt to write the markers of a prepared transaction, `delay` after its decision is committed. Does
    /// nothing if such an attempt is already waiting.
    pub(super) async fn delay_markers(self: Arc<Self>, delay: Duration, id: Arc<str>) {
        let decision = self.transactions.runtime.write(&id, |coordinator, _| coordinator.pending_markers(&id)).await;
        // After an error, the coordinator asks for another attempt.
        let Ok(Some(decision)) = decision else { return };
        if self.brokers.delayed_markers.0.lock().insert((self.id, id.clone()), decision.partitions).is_some() {
            return;
        }
        let guard = DelayGuard { broker: self.clone(), id };
        self.tasks.spawn(async move {
            tokio::time::sleep(delay).await;
            guard.broker.start_writing_markers(&guard.id).cancelled().await;
            drop(guard);
        });
    }
}

impl DelayedMarkers {
    pub fn contains(&self, partition: &TopicPartition) -> bool {
        self.0.lock().values().any(|partitions| partitions.contains(partition))
    }
}

impl Drop for DelayGuard {
    fn drop(&mut self) {
        self.broker.brokers.delayed_markers.0.lock().remove(&(self.broker.id, self.id.clone()));
    }
}
