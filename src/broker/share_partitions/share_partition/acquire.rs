//! A member acquires available records: first those that were released, then new ones.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::Arc;
use std::time::Instant;

use super::{AcquisitionLock, DeliveryConfig, InFlightRange, RANGE_BYTES, RecordState, SharePartition, Tracking};
use crate::release::switches::share_fetch::{
    ACQUIRED_OFFSETS_ARE_LISTED_SINGLY, FETCHES_FIT_THE_RECORD_LOCKS, GAPS_REACH_BELOW_THE_START_OFFSET,
    REDELIVERY_IS_THROTTLED,
};
use crate::wire::{KafkaError, Offset};

/// More offsets than this are listed as one range in every release, to bound the response.
const MAX_LISTED_SINGLY: i64 = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AcquireMode {
    /// `max_records` is rounded up to the end of a batch.
    BatchOptimized,
    /// `max_records` is exact (KIP-1206).
    RecordLimit,
}

#[derive(Clone)]
pub(crate) struct AcquireRequest {
    pub member_id: Arc<str>,
    pub mode: AcquireMode,
    pub max_records: i64,
    /// New records are grouped into batches of at least this many, at the boundaries of the log's batches.
    pub batch_size: i64,
}

/// A batch in the log.
#[derive(Clone, Copy)]
pub(crate) struct LogBatch {
    pub base_offset: Offset,
    pub last_offset: Offset,
    /// Whether it is in an aborted transaction that the group must not see.
    pub is_aborted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct AcquiredRecords {
    pub first_offset: Offset,
    pub last_offset: Offset,
    pub delivery_count: i16,
}

/// One fetch's acquisition of records from one partition.
struct Acquisition<'a> {
    request: &'a AcquireRequest,
    config: &'a DeliveryConfig,
    log: &'a [LogBatch],
    /// The offsets that may be acquired.
    offsets: RangeInclusive<Offset>,
    /// How many more records may be acquired. Rounding up can make it negative.
    remaining: i64,
    lock: AcquisitionLock,
    acquired: Vec<AcquiredRecords>,
}

impl SharePartition {
    /// Returns the offset to read the log from, or None if nothing can be acquired until records in flight finish.
    pub fn next_fetch_offset(&mut self, config: &DeliveryConfig) -> Option<Offset> {
        if let Some((first_offset, _)) = self.in_flight.iter().find(|(_, range)| range.is_available()) {
            return Some(*first_offset);
        }
        if self.room_for_records(config) <= 0 {
            // Aborted and compacted records are archived without a transition, and may be all that is in flight.
            self.advance_start_offset();
        }
        (self.room_for_records(config) > 0).then(|| self.end_offset())
    }

    /// Returns the offset up to which [`Self::acquire`] must know the log's batches, for a read that starts at `offset`.
    pub fn last_offset_needed(&self, offset: Offset, max_records: i64) -> Offset {
        let mut remaining = max_records;
        for (first_offset, range) in self.overlapping(offset..=Offset::MAX).filter(|(_, range)| range.is_available()) {
            remaining -= range.last_offset - first_offset.max(offset) + 1;
            if remaining <= 0 {
                return *range.batch.end();
            }
        }
        self.end_offset().max(offset) + remaining - 1
    }

    /// Acquires records among the batches that a read from `fetch_offset` has found.
    pub fn acquire(
        &mut self,
        request: &AcquireRequest,
        fetch_offset: Offset,
        log: &[LogBatch],
        config: &DeliveryConfig,
        now: Instant,
    ) -> Result<Vec<AcquiredRecords>, KafkaError> {
        let Some((first, last)) = log.first().zip(log.last()) else { return Ok(Vec::new()) };
        let end_offset = self.end_offset();
        if fetch_offset >= end_offset {
            self.memory.check_room_for(RANGE_BYTES)?;
        }
        let (remaining, last_offset) = match self.room_for_records(config) {
            _ if !config.kafka_version.has(FETCHES_FIT_THE_RECORD_LOCKS) => (request.max_records, last.last_offset),
            ..=0 => (request.max_records.min(end_offset - fetch_offset), last.last_offset.min(end_offset - 1)),
            room => (request.max_records.min(room), last.last_offset),
        };
        if fetch_offset < first.base_offset {
            self.archive_compacted(fetch_offset..=first.base_offset - 1);
        }
        if self.end_of_gaps == Some(end_offset) && config.kafka_version.has(GAPS_REACH_BELOW_THE_START_OFFSET) {
            self.reopen_from(first.base_offset);
        }
        let lock = self.new_lock(&request.member_id, config, now);
        let offsets = first.base_offset..=last_offset;
        let mut acquisition = Acquisition { request, config, log, offsets, remaining, lock, acquired: Vec::new() };
        if self.acquire_in_flight(&mut acquisition).is_continue() {
            let first_offset = self.end_offset().max(first.base_offset);
            if self.in_flight.is_empty() {
                self.start_offset = first_offset;
            }
            self.acquire_new(&mut acquisition, first_offset..=last_offset);
        }
        self.count_memory();
        Ok(self.archive_aborted(acquisition.acquired, log))
    }

    fn room_for_records(&self, config: &DeliveryConfig) -> i64 {
        config.max_record_locks - (self.end_offset() - self.start_offset)
    }

    /// Archives the available records among offsets that compaction has removed.
    fn archive_compacted(&mut self, offsets: RangeInclusive<Offset>) {
        for (_, range) in self.isolate(offsets).filter(|(_, range)| range.is_available()) {
            range.state = RecordState::Archived;
        }
    }

    /// Moves the start offset back to `offset`, and makes a gap of the offsets from there to the first batch in flight.
    /// It does so once for each offset, so that a small fetch does not get the same records for ever.
    fn reopen_from(&mut self, offset: Offset) {
        let Some((&first_offset, first)) = self.in_flight.first_key_value() else { return };
        let is_gap = first.tracking == Tracking::Untracked;
        let next_batch = if is_gap { first.last_offset + 1 } else { *first.batch.start() };
        if offset >= first_offset.min(next_batch) || Some(offset) <= self.reopened_offset {
            return;
        }
        if is_gap {
            self.in_flight.remove(&first_offset);
        } else if next_batch < first_offset {
            self.insert(next_batch..=first_offset - 1, RecordState::Archived, 0);
        }
        self.insert(offset..=next_batch - 1, RecordState::Available, 0).tracking = Tracking::Untracked;
        self.start_offset = offset;
        self.reopened_offset = Some(offset);
    }

    /// Acquires available records in flight, a batch at a time. Breaks if the fetch must acquire no others.
    fn acquire_in_flight(&mut self, acquisition: &mut Acquisition<'_>) -> ControlFlow<()> {
        let (mut offset, last_offset) = acquisition.offsets.clone().into_inner();
        while acquisition.remaining > 0 {
            let available = self.overlapping(offset..=last_offset).find(|(_, range)| range.is_available());
            let Some((first_offset, range)) = available else { break };
            let offsets = first_offset.max(offset)..=last_offset.min(*range.batch.end());
            offset = offsets.end() + 1;
            if range.tracking == Tracking::Untracked {
                self.acquire_new(acquisition, offsets);
            } else {
                self.acquire_batch(acquisition, offsets)?;
            }
        }
        ControlFlow::Continue(())
    }

    /// Acquires the available records among `offsets`, which are of one batch. Records whose delivery is throttled come
    /// without those of any other batch.
    fn acquire_batch(&mut self, acquisition: &mut Acquisition<'_>, offsets: RangeInclusive<Offset>) -> ControlFlow<()> {
        let config = acquisition.config;
        let available = self.overlapping(offsets.clone()).filter(|(_, range)| range.is_available());
        let available: Vec<_> = available.map(|(first_offset, range)| (first_offset, range.clone())).collect();
        let is_throttled = available.iter().any(|(_, range)| range.throttled_count(config).is_some());
        if is_throttled && !acquisition.acquired.is_empty() {
            return ControlFlow::Break(());
        }
        let mut limit =
            if acquisition.request.mode == AcquireMode::RecordLimit { acquisition.remaining } else { i64::MAX };
        let mut first_throttled_count = None;
        let mut count = 0;
        for (first_offset, range) in available {
            if count == limit || (range.is_before_last_attempt(config) && count > 0) {
                break;
            }
            // As in Kafka, the first throttled record decides, and only if fewer records than it allows come before it.
            first_throttled_count = first_throttled_count.or_else(|| range.throttled_count(config));
            limit =
                first_throttled_count.filter(|allowed| *allowed > count).map_or(limit, |allowed| allowed.min(limit));
            if range.is_before_last_attempt(config) {
                limit = 1;
            }
            let first_offset = first_offset.max(*offsets.start());
            let taken = (range.last_offset.min(*offsets.end()) - first_offset + 1).min(limit - count);
            for (_, range) in self.isolate(first_offset..=first_offset + taken - 1) {
                if is_throttled {
                    range.track_by_offset();
                }
                acquisition.take(first_offset, range, count > 0);
            }
            count += taken;
        }
        if is_throttled { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Acquires records that have never been delivered, from the start of `offsets`.
    fn acquire_new(&mut self, acquisition: &mut Acquisition<'_>, offsets: RangeInclusive<Offset>) {
        if acquisition.remaining <= 0 || offsets.is_empty() {
            return;
        }
        let (request, log) = (acquisition.request, acquisition.log);
        let mut first_offset = *offsets.start();
        let last_wanted = first_offset + acquisition.remaining - 1;
        let last_batch = log.iter().find(|batch| (batch.base_offset..=batch.last_offset).contains(&last_wanted));
        let last_offset = last_batch.map_or(last_wanted, |batch| batch.last_offset).min(*offsets.end());
        self.split_at(last_offset + 1);
        if request.mode == AcquireMode::RecordLimit {
            self.insert(first_offset..=last_offset, RecordState::Available, 0);
            if let Some((_, range)) = self.isolate(first_offset..=last_offset.min(last_wanted)).next() {
                acquisition.take(first_offset, range, false);
            }
            return;
        }
        for base_offset in log.iter().map(|batch| batch.base_offset).take_while(|offset| *offset <= last_offset) {
            if base_offset - first_offset >= request.batch_size.max(1) {
                let range = self.insert(first_offset..=base_offset - 1, RecordState::Available, 0);
                acquisition.take(first_offset, range, false);
                first_offset = base_offset;
            }
        }
        acquisition.take(first_offset, self.insert(first_offset..=last_offset, RecordState::Available, 0), false);
    }

    /// Archives the acquired records that are in aborted transactions, and returns the others. That is not stored: a new
    /// leader finds the same transactions in the log.
    fn archive_aborted(&mut self, acquired: Vec<AcquiredRecords>, log: &[LogBatch]) -> Vec<AcquiredRecords> {
        if !log.iter().any(|batch| batch.is_aborted) {
            return acquired;
        }
        let mut visible = Vec::new();
        for mut records in acquired {
            let later = &log[log.partition_point(|batch| batch.last_offset < records.first_offset)..];
            let last_offset = records.last_offset;
            for batch in later.iter().take_while(|batch| batch.base_offset <= last_offset).filter(|it| it.is_aborted) {
                let aborted = batch.base_offset.max(records.first_offset)..=batch.last_offset.min(last_offset);
                visible.push(AcquiredRecords { last_offset: aborted.start() - 1, ..records });
                records.first_offset = aborted.end() + 1;
                for (_, range) in self.isolate(aborted) {
                    range.state = RecordState::Archived;
                    range.lock = None;
                }
            }
            visible.push(records);
        }
        visible.retain(|records| records.count() > 0);
        visible
    }
}

impl Acquisition<'_> {
    /// Locks a range for the member, and lists it. `continues_batch` says that the range before was of the same batch.
    fn take(&mut self, first_offset: Offset, range: &mut InFlightRange, continues_batch: bool) {
        range.state = RecordState::Acquired;
        range.delivery_count = range.delivery_count.saturating_add(1);
        range.lock = Some(self.lock.clone());
        let InFlightRange { last_offset, delivery_count, .. } = *range;
        let records = AcquiredRecords { first_offset, last_offset, delivery_count };
        self.remaining -= records.count();
        if range.tracking == Tracking::ByOffset
            && self.config.kafka_version.has(ACQUIRED_OFFSETS_ARE_LISTED_SINGLY)
            && self.acquired.len() as i64 + records.count() <= MAX_LISTED_SINGLY
        {
            let single = |offset| AcquiredRecords { first_offset: offset, last_offset: offset, delivery_count };
            return self.acquired.extend((first_offset..=last_offset).map(single));
        }
        match self.acquired.last_mut().filter(|_| continues_batch) {
            Some(last) if last.last_offset + 1 == first_offset && last.delivery_count == delivery_count => {
                last.last_offset = last_offset;
            }
            _ => self.acquired.push(records),
        }
    }
}

impl InFlightRange {
    fn is_available(&self) -> bool {
        self.state == RecordState::Available
    }

    /// Returns how many of the batch's records the next attempt may deliver, if that is limited. From half of the
    /// delivery count limit on, each attempt halves it, so that one bad record does not use up its neighbours' attempts.
    fn throttled_count(&self, config: &DeliveryConfig) -> Option<i64> {
        let threshold = ((config.delivery_count_limit + 1) / 2).max(2);
        let halvings = u32::try_from(i32::from(self.delivery_count) - i32::from(threshold)).ok()? + 1;
        let batch_size = self.batch.end() - self.batch.start() + 1;
        config.kafka_version.has(REDELIVERY_IS_THROTTLED).then(|| batch_size.checked_shr(halvings).unwrap_or(0).max(1))
    }

    /// Whether the next attempt is the last, and must deliver each record alone.
    fn is_before_last_attempt(&self, config: &DeliveryConfig) -> bool {
        self.delivery_count == config.delivery_count_limit - 1 && self.throttled_count(config).is_some()
    }
}

impl AcquiredRecords {
    pub fn count(&self) -> i64 {
        self.last_offset - self.first_offset + 1
    }
}
