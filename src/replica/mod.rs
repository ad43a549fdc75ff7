//! One replica of a partition: its [`Log`], its high watermark, and the leader epochs, producer state and transactions
//! derived from its batches. It is Kafka's `UnifiedLog`.
//!
//! A [`Replica`] is synchronous, has no locks, and takes the time as an argument. It does not know whether it is the
//! leader: leadership, the ISR and locking belong to the replica manager.
//!
//! It always holds that log start offset <= last stable offset <= high watermark <= log end offset.

mod append;
mod cleaner;
mod config;
mod fetch;
mod leader_epoch_cache;
mod log_state;
mod log_validator;
mod lost_markers;
mod producer_state;
mod record_validator;
mod retention;
#[cfg(test)]
mod tests;
mod transaction_index;
mod truncation;
mod up_conversion;

use std::path::PathBuf;
use std::sync::Arc;

use crate::log::{CompletedFlush, Log, PendingFlush, Storage, StorageError};
pub(crate) use crate::log::{ReadLimit, TimestampAndOffset};
use crate::release::switches::partitions::OPEN_TRANSACTIONS_COVER_LATER_EPOCHS;
use crate::wire::{KafkaError, LeaderEpoch, Offset, ProducerEpoch, ProducerId, TopicPartition};
pub(crate) use append::LogAppendInfo;
pub(crate) use cleaner::CompactionMode;
pub(crate) use config::{LogConfig, TimestampType};
pub(crate) use fetch::{FetchDataInfo, FetchIsolation, TxnOutcome};
use log_state::LogState;
pub(crate) use log_validator::{
    RecordValidationError, ValidatedBatch, check_framing, check_produce_version, has_complete_entry, is_transactional,
    validate_batch, validate_batch_within,
};
pub(crate) use lost_markers::{OpenTransaction, OutcomeEvidence, RecoveredOutcome};
pub(crate) use producer_state::ProducerStateEntry;

pub(crate) struct Replica {
    name: TopicPartition,
    config: Arc<LogConfig>,
    log: Log,
    log_state: LogState,
    /// Whether `log_state` must be reloaded before its next use, because the log was truncated or has lost markers.
    is_log_state_stale: bool,
    marker_repair: Option<Box<lost_markers::MarkerRepair>>,
    high_watermark: Offset,
    /// When the replica was opened, or last rolled a segment.
    last_roll_ms: i64,
    last_flush_ms: i64,
}

impl Replica {
    /// Opens and recovers the replica in `dir`, which need not exist. The high watermark starts at the log start
    /// offset.
    pub fn open(
        dir: PathBuf,
        name: TopicPartition,
        config: Arc<LogConfig>,
        storage: Storage,
        now_ms: i64,
    ) -> Result<Self, StorageError> {
        let load = || -> Result<_, StorageError> {
            let mut log = Log::open(dir.clone(), storage.clone())?;
            Ok((LogState::load(&mut log, config.producer_id_expiration_ms, now_ms)?, log))
        };
        // Recovery skips indexed segments, so the replay may be first to find corruption. That deletes the segment's
        // index, and so a second attempt scans and repairs it.
        let (log_state, log) = load().or_else(|error| if error.is_corruption() { load() } else { Err(error) })?;
        // In a compacted log missing offsets are normal, and after a crash the checkpoint may not show how far
        // compaction got.
        if !config.compact {
            log.report_gaps();
        }
        let mut replica = Self::from_parts(log, log_state, name, config, now_ms);
        replica.require_repair_if_damaged();
        Ok(replica)
    }

    /// Returns the replica of a new partition. It touches no file until its first append.
    pub fn empty(dir: PathBuf, name: TopicPartition, config: Arc<LogConfig>, storage: Storage, now_ms: i64) -> Self {
        Self::from_parts(Log::empty(dir, storage), LogState::default(), name, config, now_ms)
    }

    fn from_parts(
        mut log: Log,
        log_state: LogState,
        name: TopicPartition,
        config: Arc<LogConfig>,
        now_ms: i64,
    ) -> Self {
        log.set_index_interval(config.index_interval_bytes as u64);
        let high_watermark = log.start_offset();
        Self {
            name,
            config,
            log,
            log_state,
            is_log_state_stale: false,
            marker_repair: None,
            high_watermark,
            last_roll_ms: now_ms,
            last_flush_ms: now_ms,
        }
    }

    /// Saves the indexes and a snapshot, so that the next start is faster. Skipping this loses no data.
    pub fn close(&mut self) -> Result<(), StorageError> {
        self.reload_log_state_if_stale()?;
        self.log.close()?;
        if self.log.is_snapshot_worthwhile() { self.log.save_snapshot(&self.log_state) } else { Ok(()) }
    }

    pub fn config(&self) -> &Arc<LogConfig> {
        &self.config
    }

    pub fn set_config(&mut self, config: Arc<LogConfig>) {
        self.log.set_index_interval(config.index_interval_bytes as u64);
        self.config = config;
    }

    /// The total size of the segments, in bytes.
    pub fn size(&self) -> u64 {
        self.log.size()
    }

    /// See [`Log::missing_segment`].
    pub fn missing_segment(&self) -> Option<PathBuf> {
        self.log.missing_segment()
    }

    pub fn log_start_offset(&self) -> Offset {
        self.log.start_offset()
    }

    pub fn log_end_offset(&self) -> Offset {
        self.log.end_offset()
    }

    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// The last stable offset (LSO). Every transaction that starts below it has a marker below the high watermark.
    pub fn last_stable_offset(&self) -> Offset {
        let first_unstable = self.log_state.transactions.first_unstable_offset();
        first_unstable
            .map_or(self.high_watermark, |offset| offset.max(self.log_start_offset()).min(self.high_watermark))
    }

    /// Raises the high watermark to `offset`, or to the log end offset if that is lower. It never lowers it.
    pub fn advance_high_watermark(&mut self, offset: Offset) {
        self.high_watermark = self.high_watermark.max(offset.min(self.log_end_offset()));
        debug_assert!((self.log_start_offset()..=self.log_end_offset()).contains(&self.high_watermark));
        self.log_state.transactions.on_high_watermark_updated(self.high_watermark);
    }

    /// Called on becoming leader. Records that `epoch` starts at the log end offset, and appends any lost transaction
    /// markers.
    pub fn assign_epoch_start_offset(&mut self, epoch: LeaderEpoch) {
        self.log_state.epochs.assign(epoch, self.log.end_offset());
        self.repair_as_leader(epoch);
    }

    pub fn epoch_for_offset(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.log_state.epochs.epoch_for_offset(offset)
    }

    /// Serves OffsetForLeaderEpoch: returns the largest known epoch that is at most `epoch`, and that epoch's end
    /// offset.
    pub fn end_offset_for_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.log_state.epochs.end_offset_for(epoch, self.log_end_offset())
    }

    /// The state of each known producer, in order of producer id.
    pub fn producers(&self) -> impl Iterator<Item = (ProducerId, &ProducerStateEntry)> {
        self.log_state.producers.iter().map(|(id, producer)| (*id, producer))
    }

    pub fn producer_count(&self) -> usize {
        self.log_state.producers.len()
    }

    pub fn has_producer_state(&self, id: ProducerId) -> bool {
        self.log_state.producers.contains_key(&id)
    }

    pub fn has_ongoing_transaction(&self, id: ProducerId, epoch: ProducerEpoch) -> bool {
        let producer = self.log_state.producers.get(&id);
        let is_any_epoch = self.config.kafka_version.has(OPEN_TRANSACTIONS_COVER_LATER_EPOCHS);
        producer
            .is_some_and(|producer| (producer.epoch == epoch || is_any_epoch) && producer.transaction_start.is_some())
    }

    /// Rejects a producer whose epoch is fenced. Kafka checks this before it verifies a transaction with the
    /// coordinator.
    pub fn check_producer_epoch(&self, id: ProducerId, epoch: ProducerEpoch) -> Result<(), KafkaError> {
        let checked = self.log_state.producers.get(&id).map_or(Ok(()), |producer| producer.check_epoch(epoch));
        checked.map_err(|error| log_validator::reject_batch(&self.name, error.code, error))
    }

    pub fn has_expired_producers(&self, now_ms: i64) -> bool {
        self.log_state.producers.values().any(|it| it.is_expired(self.config.producer_id_expiration_ms, now_ms))
    }

    /// Removes the state of producers that have been idle for `producer.id.expiration.ms`.
    pub fn expire_producers(&mut self, now_ms: i64) {
        self.log_state.expire_producers(self.config.producer_id_expiration_ms, now_ms);
    }

    pub fn has_unflushed_messages(&self) -> bool {
        self.log.unflushed_messages() > 0
    }

    /// Starts a flush if `flush.messages` or `flush.ms` requires one now. The caller runs it without the partition's
    /// lock.
    pub fn start_flush_if_due(&mut self, now_ms: i64) -> Option<PendingFlush> {
        let is_due = self.log.unflushed_messages() >= self.config.flush_messages
            || now_ms.saturating_sub(self.last_flush_ms) >= self.config.flush_ms;
        (is_due && self.has_unflushed_messages()).then(|| {
            self.last_flush_ms = now_ms;
            self.log.start_flush()
        })
    }

    pub fn finish_flush(&mut self, flushed: CompletedFlush) {
        self.log.finish_flush(flushed);
    }
}
