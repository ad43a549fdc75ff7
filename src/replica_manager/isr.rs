//! Expanding and shrinking the ISR of a partition that this broker leads.
//!
//! A follower joins once it has reached the high watermark, and leaves once it has lagged for `replica.lag.time.max.ms`.
//! The leader only proposes the new ISR, as with Kafka's AlterPartition request. The controller rejects a proposal
//! that is based on an old partition epoch.

use super::partition::{Partition, ReplicaState};
use super::replica_tasks::{BACKOFF, ReplicaTask};
use crate::controller::IsrChange;
use crate::wire::{BrokerId, KafkaError, Offset};

impl Partition {
    pub(super) fn maybe_expand_isr(
        &self,
        state: &mut ReplicaState,
        follower: BrokerId,
        fetch_offset: Offset,
    ) -> Option<IsrChange> {
        let high_watermark = state.replica.high_watermark();
        let leader_state = state.leader_state().ok()?;
        if leader_state.isr.contains(&follower) || fetch_offset < high_watermark.max(leader_state.leader_start_offset) {
            return None;
        }
        leader_state.follower(follower)?.is_joining_isr = true;
        let isr = [&leader_state.isr[..], &[follower]].concat();
        self.isr_change(state, isr)
    }

    pub(super) fn maybe_shrink_isr(&self) {
        let now = self.context.services.host.now().instant;
        let max_lag = self.context.max_lag;
        let mut state = self.lock();
        let log_end_offset = state.replica.log_end_offset();
        let Ok(leader_state) = state.leader_state() else { return };
        let isr = leader_state.isr_without_lagging_followers(log_end_offset, max_lag, now);
        if isr.len() == leader_state.isr.len() {
            if let Some(deadline) = leader_state.lag_deadline(log_end_offset, max_lag) {
                self.context.tasks.schedule(ReplicaTask::ShrinkIsr(self.key), deadline);
            }
            return;
        }
        let change = self.isr_change(&mut state, isr);
        drop(state);
        if change.is_some_and(|change| self.submit_isr_change(&change).is_err()) {
            self.context.schedule(ReplicaTask::ShrinkIsr(self.key), BACKOFF);
        }
    }

    fn isr_change(&self, state: &mut ReplicaState, isr: Vec<BrokerId>) -> Option<IsrChange> {
        let partition_epoch = state.leader_state().ok()?.partition_epoch;
        Some(IsrChange { topic: self.key.0, index: self.key.1, leader_epoch: state.leader_epoch, partition_epoch, isr })
    }

    pub(super) fn submit_isr_change(&self, change: &IsrChange) -> Result<(), KafkaError> {
        // If an earlier change to this partition is still on its way, the controller rejects this one by its epoch.
        self.context.metadata.change_ahead(|transaction| transaction.alter_isr(change))??;
        tracing::debug!("the ISR of {} is now {:?}", self.name, change.isr);
        Ok(())
    }
}
