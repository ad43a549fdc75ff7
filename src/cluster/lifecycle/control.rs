//! Stopping, crashing, starting and stalling one broker, and moving leadership to it. Each operation returns once it
//! has taken effect.

use std::time::Duration;

use super::{BrokerLifecycle, BrokerSlot, BrokerStatus, describe_brokers};
use crate::cluster::error::ControlError;
use crate::controller::{Election, MetadataImage, ShutdownKind};
use crate::task::block_in_place;
use crate::wire::{BrokerId, ErrorCode};

/// How long a starting broker has to rejoin its ISRs.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(30);

impl BrokerLifecycle {
    /// Returns the status of every broker, running or down, in order of id.
    pub async fn statuses(&self) -> Vec<BrokerStatus> {
        let mut statuses = Vec::new();
        for slot in self.slots.values() {
            statuses.push(BrokerStatus::of(&*slot.lock().await, &self.metadata.image()));
        }
        statuses
    }

    pub async fn status(&self, id: BrokerId) -> Result<BrokerStatus, ControlError> {
        Ok(BrokerStatus::of(&*self.lock_slot(id).await?, &self.metadata.image()))
    }

    /// Runs a controlled shutdown: moves the broker's partitions to other leaders, then stops it. Does nothing if it is
    /// down.
    pub async fn stop_broker(&self, id: BrokerId) -> Result<(), ControlError> {
        let mut slot = self.lock_slot(id).await?;
        if slot.broker.is_some() {
            self.metadata.change_now(|transaction| transaction.fence_broker(id, ShutdownKind::Controlled))?;
        }
        if let Some(broker) = slot.halt().await {
            block_in_place(|| broker.close());
            tracing::info!("broker {id} stopped");
        }
        Ok(())
    }

    /// Ends the broker as if its process were killed. Only its files remain.
    pub async fn crash_broker(&self, id: BrokerId) -> Result<(), ControlError> {
        self.crash_slot(&mut *self.lock_slot(id).await?).await
    }

    pub(super) async fn crash_slot(&self, slot: &mut BrokerSlot) -> Result<(), ControlError> {
        let id = slot.identity.registration.id;
        if slot.halt().await.is_some() {
            self.metadata.change_now(|transaction| transaction.record_crash(id))?;
            self.schedule_fencing(id);
            tracing::info!("broker {id} crashed");
        }
        Ok(())
    }

    /// Starts the broker, and waits until it is back in the ISR of every partition that has a leader.
    pub async fn start_broker(&self, id: BrokerId) -> Result<(), ControlError> {
        if !self.start_without_waiting(id).await? {
            return Ok(());
        }
        let settled = |image: &MetadataImage| {
            let mut held =
                image.topics().flat_map(|topic| &topic.partitions).filter(|state| state.replicas.contains(&id));
            let has_no_leader = |leader: Option<BrokerId>| leader.is_none_or(|leader| !image.is_running(leader));
            !image.is_running(id) || held.all(|state| has_no_leader(state.leader) || state.isr.contains(&id))
        };
        tokio::time::timeout(CATCH_UP_TIMEOUT, self.metadata.wait_until(settled)).await.map_err(|_| {
            ControlError::Conflict(format!("broker {id} is running, but has not caught up within {CATCH_UP_TIMEOUT:?}"))
        })
    }

    /// Starts the broker without waiting for it to catch up. Returns false if it was already running.
    pub async fn start_without_waiting(&self, id: BrokerId) -> Result<bool, ControlError> {
        self.start_slot(&mut *self.lock_slot(id).await?)
    }

    /// Like [`Self::start_without_waiting`], for a caller that already holds the slot's lock.
    pub fn start_slot(&self, slot: &mut BrokerSlot) -> Result<bool, ControlError> {
        if slot.broker.is_some() {
            return Ok(false);
        }
        // Listen first: clients learn of the broker as soon as it registers, and must not find its port closed.
        let sockets = slot.listen().map_err(ControlError::Failed)?;
        if let Err(error) = self.recover(slot) {
            slot.close_ports();
            return Err(ControlError::Failed(error));
        }
        self.reset.evictions.on_broker_started(self.services.host.now().instant);
        self.serve(slot, sockets);
        tracing::info!("broker {} started", slot.identity.registration.id);
        Ok(true)
    }

    /// Pauses or resumes the broker's replica fetcher.
    pub async fn set_stalled(&self, id: BrokerId, stalled: bool) -> Result<(), ControlError> {
        let slot = self.lock_slot(id).await?;
        let broker = slot
            .broker
            .as_ref()
            .ok_or_else(|| ControlError::Conflict(format!("broker {id} is down: start it first")))?;
        broker.replica_manager.set_stalled(stalled);
        tracing::info!("broker {id} {}", if stalled { "stalled" } else { "resumed" });
        Ok(())
    }

    /// Makes the broker the leader of a partition. Fails unless it is in the ISR.
    pub async fn lead(&self, id: BrokerId, topic: &str, index: i32) -> Result<(), ControlError> {
        let _slot = self.lock_slot(id).await?;
        self.metadata.change_now(|transaction| {
            let found = transaction.image.topic(topic).ok_or_else(|| ControlError::no_topic(topic))?;
            let state = found.partition(index).ok_or_else(|| ControlError::no_partition(found, index))?;
            // Under `--strict`, a crashed broker is in its ISRs until its session has timed out.
            if state.isr.contains(&id) && !transaction.image.is_running(id) {
                return Err(ControlError::Conflict(format!("broker {id} is down: start it first")));
            }
            let (what, others) = match transaction.elect_leader(topic, index, Some(Election::Preferred(id))) {
                Err(error) if error.code != ErrorCode::ElectionNotNeeded && state.replicas.contains(&id) => {
                    ("in-sync replicas", &state.isr)
                }
                Err(error) if error.code != ErrorCode::ElectionNotNeeded => ("replicas", &state.replicas),
                _ => return Ok(()),
            };
            Err(ControlError::Conflict(format!(
                "broker {id} cannot lead {topic}-{index}, whose {what} are on {}",
                describe_brokers(others)
            )))
        })?
    }
}
