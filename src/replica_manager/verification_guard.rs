//! A partition leader's side of transaction verification (KIP-890), like Kafka's `VerificationGuard`.
//!
//! A producer's first write in a transaction waits until the coordinator confirms that the partition is part of that
//! transaction. The transaction may end between the confirmation and the append. So the leader takes a [`VerificationGuard`] before
//! it asks, and a marker invalidates the guard under the same lock that the append needs.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::partition::{Partition, ReplicaState};
use crate::release::switches::partitions::EPOCH_IS_CHECKED_AFTER_VERIFICATION;
use crate::replica::ValidatedBatch;
use crate::wire::{ErrorCode, ProducerEpoch, ProducerId, ProducerIdAndEpoch, TransactionVersion};

/// Proof that a transactional write was verified. The append checks that it is still valid.
#[derive(Clone)]
pub(crate) enum VerificationGuard {
    /// Verification is turned off.
    Unchecked,
    /// Valid only while the producer has an ongoing transaction on the partition.
    WhileOpen,
    /// Valid until the producer's next batch or marker is appended, or the leader changes.
    UntilNextBatch(Weak<()>),
}

/// The producers whose verification has started on this leader, and that have written nothing since.
#[derive(Default)]
pub(super) struct PendingVerifications(BTreeMap<ProducerId, Verification>);

struct Verification {
    guards: Arc<()>,
    version: TransactionVersion,
    epoch: ProducerEpoch,
    /// The lowest sequence number that was sent for verification. A later batch must not overtake that one while it is
    /// retried, even if the log would accept any first sequence.
    lowest_sequence: i32,
    since_ms: i64,
}

impl Partition {
    pub fn start_verification(
        &self,
        producer: ProducerIdAndEpoch,
        sequence: i32,
        version: TransactionVersion,
    ) -> Result<VerificationGuard, ErrorCode> {
        let now_ms = self.now_ms();
        let mut state = self.lock();
        state.leader_state()?;
        if !state.replica.config().kafka_version.has(EPOCH_IS_CHECKED_AFTER_VERIFICATION) {
            state.replica.check_producer_epoch(producer.id, producer.epoch).map_err(|error| error.code)?;
        }
        if state.replica.has_ongoing_transaction(producer.id, producer.epoch) {
            return Ok(VerificationGuard::WhileOpen);
        }
        self.check_room_for_producer(&mut state, producer.id)?;
        let cutoff_ms = now_ms.saturating_sub(state.replica.config().producer_id_expiration_ms);
        let PendingVerifications(pending) = &mut state.leader_state()?.verifications;
        // Sweeping only when the size is a power of two keeps the total cost of many rejected producers linear.
        if pending.len().is_power_of_two() {
            pending.retain(|_, verification| verification.since_ms > cutoff_ms);
        }
        let epoch = producer.epoch;
        let guards = Arc::default();
        let new = Verification { guards, version, epoch, lowest_sequence: sequence, since_ms: now_ms };
        let verification = pending.entry(producer.id).or_insert(new);
        if epoch > verification.epoch || (epoch == verification.epoch && sequence < verification.lowest_sequence) {
            verification.epoch = epoch;
            verification.lowest_sequence = sequence;
        }
        let guard = VerificationGuard::UntilNextBatch(Arc::downgrade(&verification.guards));
        self.update_producer_count(&mut state);
        Ok(guard)
    }
}

impl VerificationGuard {
    /// Checks that the producer may write to its transaction now. The result holds only while the caller prevents a
    /// marker from being appended.
    pub fn check(&self, state: &ReplicaState, producer: ProducerIdAndEpoch) -> Result<(), ErrorCode> {
        state.replica.check_producer_epoch(producer.id, producer.epoch).map_err(|error| error.code)?;
        let is_valid = match self {
            Self::Unchecked => true,
            Self::WhileOpen => false,
            Self::UntilNextBatch(guard) => guard.strong_count() > 0,
        };
        let is_open = || state.replica.has_ongoing_transaction(producer.id, producer.epoch);
        (is_valid || is_open()).then_some(()).ok_or(ErrorCode::InvalidTxnState)
    }

    /// Runs the checks on a client's batch that depend on verification.
    pub(super) fn check_batch(
        &self,
        state: &mut ReplicaState,
        batch: ValidatedBatch,
    ) -> Result<ValidatedBatch, ErrorCode> {
        let Some((id, epoch)) = batch.producer() else { return Ok(batch) };
        let pending = state.leader_state()?.verifications.0.get(&id);
        let pending = pending.map(|verification| (verification.version, verification.lowest_sequence));
        if (pending.is_none() && !batch.is_transactional()) || state.replica.is_duplicate(&batch) {
            return Ok(batch);
        }
        if batch.is_transactional() { self } else { &Self::Unchecked }
            .check(state, ProducerIdAndEpoch { id, epoch })?;
        match pending {
            Some((_, lowest)) if batch.base_sequence() > lowest => Err(ErrorCode::OutOfOrderSequenceNumber),
            Some((TransactionVersion::V2, _)) => Ok(batch.with_transactions_v2()),
            _ => Ok(batch),
        }
    }
}

impl PendingVerifications {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, id: ProducerId) -> bool {
        self.0.contains_key(&id)
    }

    /// Ends a producer's pending verification when its transactional batch or marker is appended.
    pub fn on_append(&mut self, id: ProducerId, epoch: ProducerEpoch, is_marker: bool) {
        // Under transaction version 2, a marker already has the epoch of the next transaction, whose verification may
        // be pending.
        let is_for_next =
            |next: &Verification| is_marker && next.version == TransactionVersion::V2 && next.epoch == epoch;
        if !self.0.get(&id).is_some_and(is_for_next) {
            self.0.remove(&id);
        }
    }
}
