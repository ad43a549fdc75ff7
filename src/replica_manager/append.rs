//! Appends to a partition that this broker leads, and waits for the ISR to replicate the records.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::VerificationGuard;
use super::partition::{Partition, ReplicaState};
use crate::event::Event;
use crate::replica::{self, LogAppendInfo, LogConfig, RecordValidationError, ValidatedBatch};
use crate::task::block_in_place;
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch, Offset, ProducerId, batch};

/// A batch that decompresses to more than this is validated as blocking work, so that it does not delay other
/// connections. Clients' default batch sizes stay below it.
const MAX_INLINE_DECOMPRESSION_BYTES: usize = 2 * 1024 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Acks {
    /// `acks` 0 or 1.
    Leader,
    All,
}

/// The result of appending a batch to the leader's log. The batch may not be replicated yet.
pub(crate) struct LeaderAppend {
    pub appended: LogAppendInfo,
    pub log_start_offset: Offset,
    pub position: LogPosition,
}

/// An offset in one leader's log. It is committed once the high watermark reaches it, unless the leader changes first.
#[derive(Clone, Copy)]
pub(crate) struct LogPosition {
    pub leader_epoch: LeaderEpoch,
    pub end_offset: Offset,
}

impl Partition {
    /// Validates a client's records on the calling thread. No lock is held while the records are parsed.
    pub fn validate(&self, records: Bytes, acks: Acks) -> Result<ValidatedBatch, RecordValidationError> {
        replica::validate_batch(records, &self.name, &*self.config_for_writing(acks)?, self.now_ms())
    }

    /// Like [`Partition::validate`], but other connections are served meanwhile, however large the records are when
    /// decompressed.
    pub async fn validate_cooperatively(
        &self,
        records: Bytes,
        acks: Acks,
    ) -> Result<ValidatedBatch, RecordValidationError> {
        if batch::is_uncompressed(&records) {
            return self.validate(records, acks);
        }
        // One request may hold thousands of batches, so yield before each that is compressed or needs converting.
        tokio::task::yield_now().await;
        let config = self.config_for_writing(acks)?;
        if let Some(validated) = replica::validate_batch_within(
            MAX_INLINE_DECOMPRESSION_BYTES,
            &records,
            &self.name,
            &config,
            self.now_ms(),
        )? {
            return Ok(validated);
        }
        let _permit = self.context.services.limits.large_decompressions.acquire().await;
        block_in_place(|| self.validate(records, acks))
    }

    fn config_for_writing(&self, acks: Acks) -> Result<Arc<LogConfig>, KafkaError> {
        let mut state = self.lock();
        state.check_writable(acks)?;
        Ok(state.replica.config().clone())
    }

    /// Appends a client's validated batch. The verification guard matters only for a transactional batch.
    pub fn append(
        &self,
        batch: ValidatedBatch,
        acks: Acks,
        verification: &VerificationGuard,
    ) -> Result<LeaderAppend, KafkaError> {
        let check_batch = |state: &mut ReplicaState| {
            batch.producer().map_or(Ok(()), |(id, _)| self.check_room_for_producer(state, id))?;
            verification.check_batch(state, batch)
        };
        self.append_with(acks, check_batch).inspect(|written| self.emit_appended(written))
    }

    /// Rejects a producer id that is new to this partition if the cluster already tracks `ottla.max.producers` of them.
    pub(super) fn check_room_for_producer(&self, state: &mut ReplicaState, id: ProducerId) -> Result<(), ErrorCode> {
        let producers = &self.context.services.limits.producers;
        if producers.has_room_for(1)
            || state.replica.has_producer_state(id)
            || state.leader_state()?.verifications.contains(id)
        {
            return Ok(());
        }
        producers.new_usage().check_room_for(1).map_err(|error| error.code)
    }

    /// Updates how many producers this leader counts against `ottla.max.producers`.
    pub(super) fn update_producer_count(&self, state: &mut ReplicaState) {
        let known = state.replica.producer_count();
        if let Ok(leader_state) = state.leader_state() {
            let usage =
                leader_state.producers.get_or_insert_with(|| self.context.services.limits.producers.new_usage());
            usage.set(known + leader_state.verifications.len());
        }
    }

    fn emit_appended(&self, written: &LeaderAppend) {
        self.context.services.events.emit(Event::BatchAppended {
            partition: &self.name,
            base_offset: written.appended.base_offset,
            end_offset: written.position.end_offset,
        });
    }

    /// Appends the batch that `check_batch` returns. `check_batch` runs under the same lock as the append, so its checks still
    /// hold.
    pub fn append_with(
        &self,
        acks: Acks,
        check_batch: impl FnOnce(&mut ReplicaState) -> Result<ValidatedBatch, ErrorCode>,
    ) -> Result<LeaderAppend, KafkaError> {
        let now_ms = self.now_ms();
        let written = self.update(|state| {
            state.check_writable(acks)?;
            let batch = check_batch(state)?;
            let transaction = batch.producer().filter(|_| batch.is_transactional());
            let is_marker = batch.is_marker();
            let appended = state.replica.append_as_leader(batch, state.leader_epoch, now_ms)?;
            if let Some((id, epoch)) = transaction.filter(|_| !appended.is_duplicate) {
                state.leader_state()?.verifications.on_append(id, epoch, is_marker);
            }
            self.update_producer_count(state);
            let position = LogPosition { leader_epoch: state.leader_epoch, end_offset: appended.last_offset + 1 };
            Ok::<_, KafkaError>(LeaderAppend { appended, log_start_offset: state.replica.log_start_offset(), position })
        })?;
        self.flush_if_due()?;
        Ok(written)
    }

    /// Waits until the high watermark reaches the position, like Kafka's `DelayedProduce`. It fails if the leader
    /// changes or the deadline passes first.
    pub async fn await_commit(&self, position: LogPosition, deadline: Instant) -> Result<(), ErrorCode> {
        self.wait_for(deadline, |state| {
            let reached = state.replica.high_watermark() >= position.end_offset;
            match state.leader_state() {
                Err(error) => Some(Err(error)),
                Ok(leader_state) if leader_state.leader_start_epoch > position.leader_epoch => {
                    Some(Err(ErrorCode::NotLeaderOrFollower))
                }
                Ok(_) => reached.then_some(Ok(())),
            }
        })
        .await
    }
}

impl ReplicaState {
    pub fn check_writable(&mut self, acks: Acks) -> Result<(), ErrorCode> {
        if !self.leader_state()?.has_min_isr() && acks == Acks::All {
            Err(ErrorCode::NotEnoughReplicas)
        } else {
            Ok(())
        }
    }
}
