//! The delivery state of one partition's records for one share group, like Kafka's `SharePartition`.
//!
//! It does no I/O, and takes the time as an argument. Every record below the start offset is finished. Those above it
//! that have been delivered are in flight, and are kept as ranges of offsets in the same state, so that memory does not
//! grow with the size of a batch.
//!
//! Acquiring a record is not stored. Every other change is a [`Transition`], which takes effect only in
//! [`SharePartition::complete`], after the share coordinator has answered. Until then its records can be neither acquired
//! nor acknowledged.

mod acknowledge;
mod acquire;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use self::acknowledge::{AcknowledgeType, AcknowledgementBatch};
pub(crate) use self::acquire::{AcquireMode, AcquireRequest, AcquiredRecords, LogBatch};
use super::config::DeliveryConfig;
use crate::limit::Usage;
use crate::release::switches::share_fetch::CLOSING_A_SESSION_UNDOES_THE_ATTEMPT;
use crate::wire::{ErrorCode, KafkaError, Offset};

/// The memory of one range, with its part of the map.
const RANGE_BYTES: usize = 160;
/// Stored offsets above this are refused, so that no sum of offsets overflows.
const MAX_STORED_OFFSET: Offset = Offset::MAX / 4;

pub(super) struct SharePartition {
    start_offset: Offset,
    /// By first offset. Offsets between two ranges are not in the log.
    in_flight: BTreeMap<Offset, InFlightRange>,
    /// The end offset at the time of loading, if the stored state had gaps.
    end_of_gaps: Option<Offset>,
    /// The last offset to which the start offset was moved back, as Kafka 4.1 does.
    reopened_offset: Option<Offset>,
    /// No lock ends before this.
    next_lock_expiry: Option<Instant>,
    memory: Usage,
}

/// Kafka's `RecordState`, with its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecordState {
    Available = 0,
    Acquired = 1,
    Acknowledged = 2,
    /// On its way to the dead-letter topic.
    Archiving = 3,
    Archived = 4,
}

#[derive(Clone)]
struct InFlightRange {
    last_offset: Offset,
    /// The offsets that were first acquired together with these, which are Kafka's `InFlightBatch`.
    batch: RangeInclusive<Offset>,
    tracking: Tracking,
    state: RecordState,
    delivery_count: i16,
    /// Set while the state is `Acquired`.
    lock: Option<AcquisitionLock>,
    /// The state that is being stored.
    next_state: Option<RecordState>,
}

#[derive(Clone, Copy, PartialEq)]
enum Tracking {
    /// The stored state says nothing of these offsets, which lie between others. They are acquired as new records.
    Untracked,
    /// The range is its whole batch, and has always changed as one.
    ByBatch,
    ByOffset,
}

#[derive(Clone)]
struct AcquisitionLock {
    member_id: Arc<str>,
    deadline: Instant,
}

/// Consecutive records with one state and delivery count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RecordRange {
    pub first_offset: Offset,
    pub last_offset: Offset,
    pub state: RecordState,
    pub delivery_count: i16,
}

/// A change that must be stored. `records` has the new state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Transition {
    pub records: RecordRange,
    pub cause: TransitionCause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TransitionCause {
    Acknowledged(AcknowledgeType),
    SessionClosed,
    LockExpired,
    DeadLettered,
}

/// Records in flight, for a query.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InFlightRecords {
    pub records: RecordRange,
    /// The member that has acquired them, and when its lock ends.
    pub lock: Option<(Arc<str>, Instant)>,
}

impl SharePartition {
    /// Rebuilds the state from what the share coordinator has stored, which must be in order.
    pub fn load(start_offset: Offset, stored: &[RecordRange], memory: Usage) -> Result<Self, KafkaError> {
        let mut this = Self {
            start_offset,
            in_flight: BTreeMap::new(),
            end_of_gaps: None,
            reopened_offset: None,
            next_lock_expiry: None,
            memory,
        };
        for &RecordRange { first_offset, last_offset, state, delivery_count } in stored {
            let end_offset = this.end_offset();
            if first_offset < end_offset || !(first_offset..MAX_STORED_OFFSET).contains(&last_offset) {
                let message = format!("the stored offsets {first_offset} to {last_offset} cannot follow {end_offset}");
                return Err(KafkaError::new(ErrorCode::UnknownServerError, message));
            }
            if end_offset < first_offset {
                this.insert(end_offset..=first_offset - 1, RecordState::Available, 0).tracking = Tracking::Untracked;
            }
            let state = if state == RecordState::Acquired { RecordState::Available } else { state };
            this.insert(first_offset..=last_offset, state, delivery_count);
        }
        let has_gaps = this.in_flight.values().any(|range| range.tracking == Tracking::Untracked);
        this.end_of_gaps = has_gaps.then(|| this.end_offset());
        this.advance_start_offset();
        Ok(this)
    }

    pub fn start_offset(&self) -> Offset {
        self.start_offset
    }

    /// Counts the records from the start offset on that are finished, or about to be (KIP-1226).
    pub fn delivery_complete_count(&self) -> i64 {
        let complete = self.in_flight.iter().filter(|(_, it)| it.next_state.unwrap_or(it.state).is_terminal());
        complete.map(|(first_offset, range)| range.last_offset - first_offset + 1).sum()
    }

    /// Returns the records that have been delivered, and are not finished.
    pub fn unfinished_records(&self) -> impl Iterator<Item = InFlightRecords> {
        let unfinished = self.in_flight.iter().filter(|(_, it)| it.delivery_count > 0 && !it.state.is_terminal());
        unfinished.map(|(first_offset, range)| InFlightRecords {
            records: range.records(*first_offset),
            lock: range.lock.as_ref().map(|lock| (lock.member_id.clone(), lock.deadline)),
        })
    }

    /// Returns when to call [`Self::expire_locks`] next.
    pub fn next_lock_expiry(&self) -> Option<Instant> {
        self.next_lock_expiry
    }

    pub fn expire_locks(&mut self, config: &DeliveryConfig, now: Instant) -> Vec<Transition> {
        let transitions = self.release_where(config, TransitionCause::LockExpired, |lock| lock.deadline <= now);
        self.next_lock_expiry =
            self.in_flight.values().filter_map(InFlightRange::held_lock).map(|lock| lock.deadline).min();
        transitions
    }

    /// Releases the records of the members for which `is_gone` is true.
    pub fn release_members(&mut self, config: &DeliveryConfig, is_gone: impl Fn(&str) -> bool) -> Vec<Transition> {
        self.release_where(config, TransitionCause::SessionClosed, |lock| is_gone(&lock.member_id))
    }

    /// Archives records whose dead letters have been written, or given up.
    pub fn archive(&mut self, offsets: RangeInclusive<Offset>) -> Vec<Transition> {
        let archiving = self.isolate(offsets).filter(|(_, range)| range.state == RecordState::Archiving);
        archiving
            .map(|(first, range)| range.start_transition(*first, RecordState::Archived, TransitionCause::DeadLettered))
            .collect()
    }

    /// Ends transitions. If they were not stored, those that a member asked for are undone, and it keeps its locks.
    pub fn complete(&mut self, transitions: &[Transition], is_stored: bool) {
        for transition in transitions {
            let RecordRange { first_offset, last_offset, delivery_count, .. } = transition.records;
            for range in self.in_flight.range_mut(first_offset..=last_offset).map(|(_, range)| range) {
                let Some(next_state) = range.next_state.take() else { continue };
                if transition.takes_effect(is_stored) {
                    range.state = next_state;
                    range.delivery_count = delivery_count;
                    range.lock = None;
                } else if let Some(lock) = &range.lock {
                    self.next_lock_expiry = self.next_lock_expiry.into_iter().chain([lock.deadline]).min();
                }
            }
        }
        if transitions.iter().any(|transition| transition.takes_effect(is_stored)) {
            self.advance_start_offset();
        }
    }

    /// Forgets the records that the log no longer has.
    pub fn on_log_start_offset(&mut self, log_start_offset: Offset) {
        if log_start_offset > self.start_offset {
            self.split_at(log_start_offset);
            self.in_flight = self.in_flight.split_off(&log_start_offset);
            self.start_offset = log_start_offset;
            self.count_memory();
        }
    }

    /// The offset after the last record in flight.
    fn end_offset(&self) -> Offset {
        self.in_flight.last_key_value().map_or(self.start_offset, |(_, range)| range.last_offset + 1)
    }

    fn release_where(
        &mut self,
        config: &DeliveryConfig,
        cause: TransitionCause,
        has_ended: impl Fn(&AcquisitionLock) -> bool,
    ) -> Vec<Transition> {
        let ended = self.in_flight.iter_mut().filter(|(_, range)| range.held_lock().is_some_and(&has_ended));
        let undoes_attempt =
            cause == TransitionCause::SessionClosed && config.kafka_version.has(CLOSING_A_SESSION_UNDOES_THE_ATTEMPT);
        let release = |(first, range): (&Offset, &mut InFlightRange)| {
            let state = if undoes_attempt { RecordState::Available } else { range.state_after_release(config) };
            let mut transition = range.start_transition(*first, state, cause);
            transition.records.delivery_count -= i16::from(undoes_attempt);
            transition
        };
        ended.map(release).collect()
    }

    fn advance_start_offset(&mut self) {
        while let Some(first) = self.in_flight.first_entry() {
            self.start_offset = *first.key();
            if !first.get().state.is_terminal() {
                break;
            }
            self.start_offset = first.remove().last_offset + 1;
        }
        self.count_memory();
    }

    /// Adds a batch. It replaces a range with the same first offset.
    fn insert(&mut self, batch: RangeInclusive<Offset>, state: RecordState, delivery_count: i16) -> &mut InFlightRange {
        let (first_offset, last_offset) = (*batch.start(), *batch.end());
        let tracking = Tracking::ByBatch;
        let range = InFlightRange { last_offset, batch, tracking, state, delivery_count, lock: None, next_state: None };
        self.in_flight.entry(first_offset).insert_entry(range).into_mut()
    }

    /// Returns the ranges that have any of `offsets`, each with its first offset.
    fn overlapping(&self, offsets: RangeInclusive<Offset>) -> impl Iterator<Item = (Offset, &InFlightRange)> {
        let (first, last) = offsets.into_inner();
        let earlier = self.in_flight.range(..first).next_back().filter(|(_, range)| range.last_offset >= first);
        let all = earlier.into_iter().chain(self.in_flight.range(first..));
        all.map(|(first_offset, range)| (*first_offset, range))
            .take_while(move |(offset, _)| first.max(*offset) <= last)
    }

    /// Splits the ranges at both ends of `offsets`, which must not be empty, and returns those inside.
    fn isolate(&mut self, offsets: RangeInclusive<Offset>) -> impl Iterator<Item = (&Offset, &mut InFlightRange)> {
        self.split_at(*offsets.start());
        self.split_at(offsets.end() + 1);
        self.count_memory();
        self.in_flight.range_mut(offsets)
    }

    /// Makes `offset` the first of its range, if it is in one.
    fn split_at(&mut self, offset: Offset) {
        let Some((_, lower)) = self.in_flight.range_mut(..offset).next_back() else { return };
        if lower.last_offset >= offset {
            lower.track_by_offset();
            let upper = lower.clone();
            lower.last_offset = offset - 1;
            self.in_flight.insert(offset, upper);
        }
    }

    /// Returns a lock that starts now, and sees to it that its end is noticed.
    fn new_lock(&mut self, member_id: &Arc<str>, config: &DeliveryConfig, now: Instant) -> AcquisitionLock {
        let deadline = now + config.record_lock_duration;
        self.next_lock_expiry = self.next_lock_expiry.into_iter().chain([deadline]).min();
        AcquisitionLock { member_id: member_id.clone(), deadline }
    }

    fn count_memory(&mut self) {
        self.memory.set(self.in_flight.len() * RANGE_BYTES);
    }
}

impl InFlightRange {
    /// Returns the lock, unless the records are not acquired or are leaving that state.
    fn held_lock(&self) -> Option<&AcquisitionLock> {
        self.lock.as_ref().filter(|_| self.next_state.is_none())
    }

    fn records(&self, first_offset: Offset) -> RecordRange {
        let Self { last_offset, state, delivery_count, .. } = *self;
        RecordRange { first_offset, last_offset, state, delivery_count }
    }

    fn track_by_offset(&mut self) {
        if self.tracking == Tracking::ByBatch {
            self.tracking = Tracking::ByOffset;
        }
    }

    fn state_after_release(&self, config: &DeliveryConfig) -> RecordState {
        if self.delivery_count < config.delivery_count_limit { RecordState::Available } else { given_up(config) }
    }

    fn start_transition(&mut self, first_offset: Offset, state: RecordState, cause: TransitionCause) -> Transition {
        self.next_state = Some(state);
        Transition { records: RecordRange { state, ..self.records(first_offset) }, cause }
    }
}

/// Returns the state of a record that was rejected, or has run out of attempts.
fn given_up(config: &DeliveryConfig) -> RecordState {
    if config.has_dead_letter_topic { RecordState::Archiving } else { RecordState::Archived }
}

impl Transition {
    /// A change that the broker makes by itself takes effect even if it cannot be stored, as in Kafka.
    pub fn takes_effect(&self, is_stored: bool) -> bool {
        is_stored || matches!(self.cause, TransitionCause::LockExpired | TransitionCause::DeadLettered)
    }

    /// Whether the records would be delivered again, but for the delivery count limit.
    pub fn exceeds_delivery_count(&self) -> bool {
        use TransitionCause::{Acknowledged, LockExpired, SessionClosed};
        matches!(self.cause, Acknowledged(AcknowledgeType::Release) | SessionClosed | LockExpired)
            && self.records.state != RecordState::Available
    }
}

impl RecordState {
    pub fn from_id(id: i8) -> Option<Self> {
        let all = [Self::Available, Self::Acquired, Self::Acknowledged, Self::Archiving, Self::Archived];
        all.into_iter().find(|state| *state as i8 == id)
    }

    fn is_terminal(self) -> bool {
        matches!(self, Self::Acknowledged | Self::Archived)
    }
}

impl RecordRange {
    pub fn count(&self) -> i64 {
        self.last_offset - self.first_offset + 1
    }
}
