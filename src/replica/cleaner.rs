//! Log compaction, which keeps only the latest record for each key. It follows Kafka's `Cleaner`, the part of the log
//! cleaner that works on one log.
//!
//! A round has three steps, and only the first and the last need the partition's lock:
//!
//! 1. [`Replica::plan_compaction`] selects the segments, and copies the state that the round needs.
//! 2. [`CompactionPlan::run`] builds a map from each key to its latest offset in the dirty part of the log. It then
//!    copies the log from its start, leaving out the records that the map shows to be obsolete.
//! 3. [`Replica::finish_compaction`] swaps the copies in.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::{LogConfig, ProducerStateEntry, Replica};
use crate::log::{BatchRetention, LogSegment, RewrittenSegments, SegmentRewrite, StorageError};
use crate::release::switches::partitions::CLEANER_KEEPS_BATCH_AT_HIGH_WATERMARK;
use crate::wire::batch::{BatchBuilder, BatchHeader, Codec, MalformedBatch, Record, RecordBatch};
use crate::wire::{Offset, ProducerId};

/// The capacity of the offset map, which then takes 25 MiB. When it is full, the rest of the log stays dirty until the
/// next round.
const MAX_KEYS: usize = 900_000;

/// One round of compaction, with a copy of the replica state that it needs.
pub(crate) struct CompactionPlan {
    rewrite: SegmentRewrite,
    config: Arc<LogConfig>,
    now_ms: i64,
    first_dirty_offset: Offset,
    /// The batch that ends here stays even without records, so that consumers can advance to this offset.
    retained_end_offset: Offset,
    producers: BTreeMap<ProducerId, ProducerStateEntry>,
    /// The first offset of each aborted transaction, keyed by its producer and the offset of its marker.
    aborted: BTreeMap<(ProducerId, Offset), Offset>,
    pub(super) max_keys: usize,
}

/// The result of a round, for [`Replica::finish_compaction`].
pub(crate) struct CompactedSegments {
    rewritten: RewrittenSegments,
    /// The offsets of the abort markers whose transactions had no batches left when the round began.
    empty_aborts: BTreeSet<Offset>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CompactionMode {
    /// Compact only if `min.cleanable.dirty.ratio` or `max.compaction.lag.ms` calls for it.
    WhenDue,
    /// Compact whatever those two configs say.
    Forced,
}

impl Replica {
    /// Plans a round of compaction. Returns `None` if none is due, or if one is already in progress.
    pub fn plan_compaction(&mut self, now_ms: i64, mode: CompactionMode) -> Option<CompactionPlan> {
        let segments = self.segments_to_compact(now_ms, mode)?;
        let rewrite = self.log.start_rewrite(segments)?;
        let aborted = self.log_state.transactions.collect_aborted_txns(0, || rewrite.end_offset());
        let keeps_at_high_watermark = self.config.kafka_version.has(CLEANER_KEEPS_BATCH_AT_HIGH_WATERMARK);
        Some(CompactionPlan {
            retained_end_offset: if keeps_at_high_watermark { self.high_watermark() } else { rewrite.end_offset() },
            rewrite,
            config: self.config.clone(),
            now_ms,
            first_dirty_offset: self.log.first_dirty_offset(),
            producers: self.log_state.producers.clone(),
            aborted: aborted.iter().map(|it| ((it.producer, it.marker_offset), it.first_offset)).collect(),
            max_keys: MAX_KEYS,
        })
    }

    /// Swaps the compacted segments in. They are discarded if segments were deleted or truncated during the round.
    pub fn finish_compaction(&mut self, compacted: CompactedSegments) -> Result<(), StorageError> {
        let CompactedSegments { rewritten, empty_aborts } = compacted;
        if self.log.is_rewrite_valid(&rewritten) {
            // A consumer that is told of an aborted transaction skips the producer's records until it reads the marker.
            // So the transaction must leave the index, and the snapshots, before its marker can be removed.
            self.log_state.transactions.remove_aborted(|marker_offset| empty_aborts.contains(&marker_offset));
            if let Err(error) = self.log.replace_snapshots(&self.log_state) {
                rewritten.discard();
                return Err(error);
            }
        }
        self.log.replace_segments(rewritten)
    }

    /// How many of the oldest segments a round would cover, or `None` if there is nothing to do. A round stops at the
    /// last stable offset, and at the first segment younger than `min.compaction.lag.ms`.
    pub(super) fn segments_to_compact(&self, now_ms: i64, mode: CompactionMode) -> Option<usize> {
        let config = &self.config;
        let first_dirty_offset = self.log.first_dirty_offset();
        if !config.compact || self.is_log_state_stale {
            return None;
        }
        let segments = self.log.segments();
        let ending_by = |offset| segments.partition_point(|segment| segment.base_offset() <= offset).saturating_sub(1);
        let clean = ending_by(first_dirty_offset);
        let stable = ending_by(self.last_stable_offset());
        let is_old_enough = |segment: &&LogSegment| {
            config.min_compaction_lag_ms <= 0
                || self.largest_timestamp_of(segment) <= now_ms.saturating_sub(config.min_compaction_lag_ms)
        };
        let count = clean + segments.get(clean..stable)?.iter().take_while(is_old_enough).count();

        let bytes = |segments: &[LogSegment]| segments.iter().map(LogSegment::size).sum::<u64>() as f64;
        let dirty_bytes = bytes(&segments[clean..count]);
        let deadline = now_ms.saturating_sub(config.max_compaction_lag_ms);
        let mut first_timestamps =
            segments[clean..ending_by(Offset::MAX)].iter().filter_map(LogSegment::first_timestamp);
        let is_overdue = first_timestamps.any(|timestamp| timestamp > 0 && timestamp < deadline);
        let is_dirty_enough = dirty_bytes / bytes(&segments[..count]) > config.min_cleanable_dirty_ratio;
        let is_due = dirty_bytes > 0.0 && (is_overdue || is_dirty_enough);
        let is_forced = mode == CompactionMode::Forced && count > 0;
        (is_due || is_forced).then_some(count)
    }
}

impl CompactionPlan {
    /// Writes the compacted segments. It blocks on file I/O, and needs no lock.
    pub fn run(self) -> Result<CompactedSegments, StorageError> {
        let offset_map = self.build_offset_map()?;
        let mut pass = CleaningPass {
            plan: &self,
            offset_map: &offset_map,
            ongoing_transactions: BTreeSet::new(),
            empty_aborts: BTreeSet::new(),
        };
        let rewritten = self.rewrite.write(offset_map.end_offset, self.config.segment_bytes as u64, |batch| {
            pass.check_batch_retention(batch)
        })?;
        Ok(CompactedSegments { rewritten, empty_aborts: pass.empty_aborts })
    }

    fn build_offset_map(&self) -> Result<OffsetMap, StorageError> {
        let end_offset = self.rewrite.end_offset();
        let mut offset_map = OffsetMap { offsets: HashMap::new(), hasher: RandomState::new(), end_offset };
        let mut batches = self.rewrite.batches(self.first_dirty_offset);
        while offset_map.end_offset == end_offset
            && let Some(batch) = batches.next()?
        {
            if batch.is_control() || self.is_aborted(&batch) {
                continue;
            }
            let visited = batch.visit_records(|record| {
                let offset = clamped_offset(&batch, &record);
                let Some(key) =
                    record.key.filter(|_| (self.first_dirty_offset..offset_map.end_offset).contains(&offset))
                else {
                    return;
                };
                if offset_map.offsets.len() >= self.max_keys && offset > self.first_dirty_offset {
                    offset_map.end_offset = offset;
                } else {
                    offset_map.offsets.insert(offset_map.digest(key), offset);
                }
            });
            visited.map_err(|cause| self.rewrite.malformed_batch_error(cause))?;
        }
        Ok(offset_map)
    }

    fn is_aborted(&self, batch: &BatchHeader) -> bool {
        let Some(producer) = batch.transactional_producer_id() else { return false };
        let mut later_aborts = self.aborted.range((producer, batch.base_offset())..=(producer, Offset::MAX));
        later_aborts.next().is_some_and(|(_, first_offset)| *first_offset <= batch.base_offset())
    }
}

/// The latest offset of each key among the dirty records below `end_offset`. It is Kafka's `SkimpyOffsetMap`.
struct OffsetMap {
    /// Keyed by a 128-bit keyed hash of the record key, so that an entry's size does not depend on the key's.
    offsets: HashMap<[u64; 2], Offset>,
    hasher: RandomState,
    end_offset: Offset,
}

impl OffsetMap {
    fn digest(&self, key: &[u8]) -> [u64; 2] {
        [0u8, 1].map(|half| self.hasher.hash_one((half, key)))
    }

    fn is_latest(&self, key: &[u8], offset: Offset) -> bool {
        self.offsets.get(&self.digest(key)).is_none_or(|last| *last <= offset)
    }
}

/// The second pass, which decides what to keep of each batch, in offset order.
struct CleaningPass<'a> {
    plan: &'a CompactionPlan,
    offset_map: &'a OffsetMap,
    /// The producers for which the pass has seen a transactional batch, and no marker since.
    ongoing_transactions: BTreeSet<ProducerId>,
    empty_aborts: BTreeSet<Offset>,
}

impl CleaningPass<'_> {
    fn check_batch_retention(&mut self, batch: RecordBatch<'_>) -> Result<BatchRetention, MalformedBatch> {
        if batch.base_offset() >= self.offset_map.end_offset {
            return Ok(BatchRetention::Retain);
        }
        // A tombstone, or a marker whose transaction has no batches left, stays until the batch's delete horizon. The
        // first round that retains it sets the horizon (KIP-534).
        let is_past_horizon = batch.delete_horizon().is_some_and(|horizon| horizon <= self.plan.now_ms);
        if batch.is_control() {
            let is_needed = batch.marker_commits().is_some()
                && batch.producer_id().is_some_and(|id| self.ongoing_transactions.remove(&id));
            if !is_needed && batch.is_abort_marker() {
                self.empty_aborts.insert(batch.base_offset());
            }
            return self.filter_records(batch, |_| is_needed || !is_past_horizon, |_| !is_needed);
        }
        self.ongoing_transactions.extend(batch.transactional_producer_id());
        if self.plan.is_aborted(&batch) {
            return self.filter_records(batch, |_| false, |_| false);
        }
        let is_live = |record: &Record<'_>| {
            let offset = clamped_offset(&batch, record);
            let is_last = || record.key.is_some_and(|key| self.offset_map.is_latest(key, offset));
            offset >= self.offset_map.end_offset || (is_last() && (record.value.is_some() || !is_past_horizon))
        };
        // A tombstone beyond the offset map has not removed its key's older records yet, so it must not start to
        // expire.
        let is_wholly_seen = batch.last_offset() < self.offset_map.end_offset;
        self.filter_records(batch, is_live, |record| record.value.is_none() && is_wholly_seen)
    }

    /// Keeps the records for which `is_live` is true. If `expires` is true for any of them, the batch gets a delete
    /// horizon, unless it has one.
    fn filter_records(
        &self,
        batch: RecordBatch<'_>,
        is_live: impl Fn(&Record<'_>) -> bool,
        expires: impl Fn(&Record<'_>) -> bool,
    ) -> Result<BatchRetention, MalformedBatch> {
        let mut live = 0;
        let mut needs_horizon = false;
        batch.visit_records(|record| {
            if is_live(&record) {
                live += 1;
                needs_horizon |= batch.delete_horizon().is_none() && expires(&record);
            }
        })?;
        if live == 0 && !self.must_retain_empty_batch(&batch) {
            return Ok(BatchRetention::Delete);
        }
        if live == batch.record_count() && !needs_horizon {
            return Ok(BatchRetention::Retain);
        }
        let new_horizon = needs_horizon.then(|| self.plan.now_ms.saturating_add(self.plan.config.delete_retention_ms));
        let mut builder = BatchBuilder::from_header(&batch, new_horizon.or(batch.delete_horizon()));
        batch.visit_records(|record| {
            if is_live(&record) {
                builder.append_with_offset(record);
            }
        })?;
        Ok(BatchRetention::Replace(builder.finish(batch.codec().unwrap_or(Codec::None), None)))
    }

    /// Whether a batch must stay even with no records. A producer's last batch preserves its epoch and sequence number.
    fn must_retain_empty_batch(&self, batch: &BatchHeader) -> bool {
        let producer = batch.producer_id().and_then(|id| self.plan.producers.get(&id));
        batch.next_offset() == self.plan.retained_end_offset || producer.is_some_and(|it| it.is_last_batch(batch))
    }
}

/// A record's offset, clamped to its batch. Kafka stores an uncompressed batch whatever offsets its records claim, and
/// a false one must not make the records of other batches obsolete.
fn clamped_offset(batch: &BatchHeader, record: &Record<'_>) -> Offset {
    record.offset.min(batch.last_offset()).max(batch.base_offset())
}
