//! EndTxn: moves a transaction to `PrepareCommit` or `PrepareAbort`, and completes it once all its markers are written.

use std::sync::Arc;

use super::{
    OperationContext, TransactionCoordinatorShard, TransactionError, TransactionMetadata, TransactionStatus,
    partitions_bytes,
};
use crate::wire::{ErrorCode, Offset, ProducerId, ProducerIdAndEpoch, TopicPartition, TransactionVersion};

/// The markers that a prepared transaction still needs.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PendingMarkers {
    pub producer: ProducerIdAndEpoch,
    pub commit: bool,
    pub partitions: Vec<TopicPartition>,
    /// The offset of the record that prepared the transaction. It distinguishes this transaction from a later one of
    /// the same producer.
    offset: Offset,
}

impl TransactionCoordinatorShard {
    /// Handles EndTxn under transaction version 1, where the producer keeps its epoch.
    pub fn end_txn_v1(
        &mut self,
        context: &mut OperationContext<'_>,
        transactional_id: &str,
        requester: ProducerIdAndEpoch,
        commit: bool,
    ) -> Result<(), ErrorCode> {
        let current = self.find(transactional_id)?;
        current.check_producer(requester)?;
        current.check_not_prepared()?;
        if current.state == TransactionStatus::Ongoing {
            let state = TransactionStatus::Prepare { commit };
            let transaction_version = TransactionVersion::V1;
            self.write(
                context,
                transactional_id,
                TransactionMetadata { state, transaction_version, ..current.clone() },
            );
        } else if current.state != (TransactionStatus::Complete { commit }) {
            return Err(ErrorCode::InvalidTxnState);
        }
        Ok(())
    }

    /// Handles EndTxn under transaction version 2, which bumps the epoch. Returns the producer id and epoch for the
    /// next transaction. `unused_id` is needed only if the epochs are exhausted.
    pub fn end_txn_v2(
        &mut self,
        context: &mut OperationContext<'_>,
        transactional_id: &str,
        requester: ProducerIdAndEpoch,
        commit: bool,
        unused_id: Option<ProducerId>,
    ) -> Result<ProducerIdAndEpoch, TransactionError> {
        let current = self.find(transactional_id)?;
        current.check_not_prepared()?;
        if current.is_end_txn_retry(requester) {
            return match current.state {
                TransactionStatus::Complete { commit: committed } if committed == commit => Ok(current.producer),
                TransactionStatus::Complete { .. } => Err(ErrorCode::InvalidTxnState.into()),
                TransactionStatus::Empty | TransactionStatus::Ongoing | TransactionStatus::Prepare { .. } => {
                    Err(ErrorCode::ProducerFenced.into())
                }
            };
        }
        current.check_producer(requester)?;
        // An abort is allowed with no ongoing transaction, since the producer may not know whether its write began one.
        let is_ongoing = current.state == TransactionStatus::Ongoing;
        if commit && !is_ongoing {
            return Err(ErrorCode::InvalidTxnState.into());
        }
        let next_producer_id =
            requester.is_exhausted().then(|| unused_id.ok_or(TransactionError::NeedsProducerId)).transpose()?;
        let prepared = TransactionMetadata {
            producer: requester.bumped(),
            state: TransactionStatus::Prepare { commit },
            transaction_version: TransactionVersion::V2,
            start_ms: if is_ongoing { current.start_ms } else { Some(context.now.wall_ms) },
            last_producer_epoch: Some(requester.epoch),
            next_producer_id,
            ..current.clone()
        };
        let next_producer = prepared.next_producer();
        self.write(context, transactional_id, prepared);
        Ok(next_producer)
    }

    /// Whether the transaction is in `PrepareCommit` or `PrepareAbort`, and so waits for its markers.
    pub fn is_prepared(&self, transactional_id: &str) -> bool {
        self.prepared.contains_key(transactional_id)
    }

    /// Returns the ids whose transactions wait for their markers.
    pub fn prepared_ids(&self) -> impl Iterator<Item = &Arc<str>> {
        self.prepared.keys()
    }

    /// Returns the markers that remain to be written, or None if the transaction is not prepared.
    pub fn pending_markers(&self, transactional_id: &str) -> Option<PendingMarkers> {
        let current = self.get(transactional_id)?;
        let offset = *self.prepared.get(transactional_id)?;
        let commit = current.state == TransactionStatus::Prepare { commit: true };
        let partitions = current.partitions.iter().cloned().collect();
        Some(PendingMarkers { producer: current.producer, commit, partitions, offset })
    }

    /// Records that the partitions of `written` have their markers, and completes the transaction if none is left. Does
    /// nothing if `written` belongs to an earlier transaction.
    pub fn on_markers_written(
        &mut self,
        context: &mut OperationContext<'_>,
        transactional_id: &str,
        written: &PendingMarkers,
    ) {
        let is_current = self.prepared.get(transactional_id) == Some(&written.offset);
        let Some(current) = self.transactions.get_mut(transactional_id).filter(|_| is_current) else { return };
        // This progress is kept only in memory. After a failover, the new coordinator writes every marker again.
        for partition in &written.partitions {
            self.bytes.replace(partitions_bytes(&current.partitions.take(partition)), 0);
        }
        if current.partitions.is_empty() {
            let producer = current.next_producer();
            let state = TransactionStatus::Complete { commit: written.commit };
            let complete = TransactionMetadata { producer, state, next_producer_id: None, ..current.clone() };
            self.write(context, transactional_id, complete);
        }
    }
}

impl TransactionMetadata {
    /// Whether `requester` is exactly one epoch bump behind, as it is when it missed the response to its last EndTxn.
    fn is_end_txn_retry(&self, requester: ProducerIdAndEpoch) -> bool {
        let rotated =
            self.previous_producer_id == Some(requester.id) && requester.epoch == ProducerIdAndEpoch::MAX_EPOCH;
        (rotated && self.producer.epoch.0 == 0) || (requester != self.producer && requester.bumped() == self.producer)
    }

    /// Returns the producer id and epoch that follow this prepared transaction.
    fn next_producer(&self) -> ProducerIdAndEpoch {
        self.next_producer_id.map_or(self.producer, ProducerIdAndEpoch::with_first_epoch)
    }
}
