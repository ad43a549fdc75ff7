//! The background tasks behind the delays that `--strict` and `--chaos` keep. Without those options none is started.

use std::time::Duration;

use super::BrokerLifecycle;
use crate::config::broker_keys;
use crate::fault::HumanDuration;
use crate::wire::BrokerId;

/// The pause before a crashed broker is fenced again, after the metadata log could not be written.
const RETRY_BACKOFF: Duration = Duration::from_secs(1);

impl BrokerLifecycle {
    /// Starts the delivery of delayed changes and the periodic unclean elections, and logs what is in effect.
    pub(in crate::cluster) fn start_delays(&self) {
        if let Some(delay) = self.metadata.propagation_delay() {
            tracing::info!("a change reaches the brokers {} after its response", HumanDuration(delay));
            self.tasks.spawn(self.metadata.clone().run_propagation());
        }
        if self.slots.len() == 1 {
            return;
        }
        let config = self.metadata.image().broker_defaults.clone();
        if let Some(seed) = config.get(broker_keys::OTTLA_PLACEMENT_SEED) {
            // A warning, so that the output of a failed `ottla run` has it.
            tracing::warn!("replicas are placed at random; to repeat this run, add --set ottla.placement.seed={seed}");
        }
        if config.is_strict() {
            let metadata = self.metadata.clone();
            self.tasks.spawn(async move {
                loop {
                    tokio::time::sleep(config.get(broker_keys::UNCLEAN_LEADER_ELECTION_INTERVAL_MS)).await;
                    // A failed write to the metadata log is logged where it happens, and the next interval tries again.
                    drop(metadata.change(|transaction| transaction.reevaluate_partitions()));
                }
            });
        }
    }

    /// Puts the delayed changes and transaction markers in force, so that a control operation sees all that clients
    /// have been told.
    pub async fn end_delays(&self) {
        if self.metadata.propagation_delay().is_none() {
            return;
        }
        self.metadata.deliver_pending();
        for broker in self.live_brokers().await {
            broker.complete_prepared_transactions().await;
        }
    }

    /// Fences a broker that has just crashed when its session has timed out, unless it is fenced already.
    pub(super) fn schedule_fencing(&self, id: BrokerId) {
        let image = self.metadata.image();
        if !image.is_up(id) {
            return;
        }
        let timeout = image.broker_defaults.get(broker_keys::BROKER_SESSION_TIMEOUT_MS).unwrap_or_default();
        let metadata = self.metadata.clone();
        self.tasks.spawn(async move {
            tokio::time::sleep(timeout).await;
            while metadata.expire_session(id).is_err() {
                tokio::time::sleep(RETRY_BACKOFF).await;
            }
        });
    }
}
