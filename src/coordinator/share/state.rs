//! What is stored about one share partition, like Kafka's `ShareGroupOffset`.

use std::ops::RangeInclusive;

use super::StateBatch;
use crate::wire::Offset;

/// The start offset until the partition's leader has applied `share.auto.offset.reset` and written the result.
pub(crate) const UNINITIALIZED_START_OFFSET: Offset = -1;
pub(crate) const UNKNOWN_DELIVERY_COMPLETE_COUNT: i32 = -1;

/// The state of a share partition, or a change to it. Its numbers are as on the wire.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ShareState {
    /// The group epoch in which the state was initialized. A write with an older one is fenced.
    pub state_epoch: i32,
    /// The leader epoch of the topic partition. A read or a write with an older one is fenced.
    pub leader_epoch: i32,
    /// No record before this offset is delivered again.
    pub start_offset: Offset,
    /// How many records from `start_offset` on are acknowledged or archived (KIP-1226).
    pub delivery_complete_count: i32,
    /// In stored state these are sorted, and neither overlap nor precede `start_offset`. A write has only those that
    /// changed.
    pub batches: Vec<StateBatch>,
}

/// The start offset that a partition's leader has in memory, and the state epoch in which it loaded the state.
#[derive(Clone, Copy)]
pub(crate) struct LeaderPosition {
    pub state_epoch: i32,
    pub start_offset: Offset,
}

/// Which offsets of a share partition are finished.
#[derive(Debug, PartialEq)]
pub(crate) struct ShareProgress {
    pub first_unfinished: Offset,
    /// The finished offsets after that one, in order.
    finished_ahead: Vec<RangeInclusive<Offset>>,
}

impl ShareState {
    /// A leader stores its start offset one write late, so `at_leader` may be further. It does not count if an admin has
    /// set another since the leader loaded the state. None if neither has a start offset.
    pub fn progress(&self, at_leader: Option<LeaderPosition>) -> Option<ShareProgress> {
        let stored = (self.start_offset != UNINITIALIZED_START_OFFSET).then_some(self.start_offset);
        let at_leader = at_leader.filter(|leader| stored.is_none() || leader.state_epoch >= self.state_epoch);
        let start_offset = stored.max(at_leader.map(|leader| leader.start_offset))?;
        let finished = self.batches.iter().filter(|batch| batch.is_complete());
        let finished_ahead = finished.map(|batch| batch.first_offset..=batch.last_offset).collect();
        let mut progress = ShareProgress { first_unfinished: start_offset, finished_ahead };
        progress.skip_to(start_offset);
        Some(progress)
    }
}

impl ShareProgress {
    /// Counts every offset before `offset` as finished.
    pub fn skip_to(&mut self, offset: Offset) {
        let first_unfinished = self.next_unfinished(offset);
        self.finished_ahead.retain(|range| *range.start() > first_unfinished);
        self.first_unfinished = first_unfinished;
    }

    /// Returns the first offset from `offset` on that is not finished.
    pub fn next_unfinished(&self, offset: Offset) -> Offset {
        let mut next = offset.max(self.first_unfinished);
        let passed = self.finished_ahead.partition_point(|range| *range.end() < next);
        for range in &self.finished_ahead[passed..] {
            if *range.start() > next {
                break;
            }
            next = next.max(range.end().saturating_add(1));
        }
        next
    }

    /// Counts the finished offsets after the first unfinished one.
    pub fn finished_ahead(&self) -> i64 {
        let counts =
            self.finished_ahead.iter().map(|range| range.end().saturating_sub(*range.start()).saturating_add(1));
        counts.fold(0, i64::saturating_add)
    }
}

impl Default for ShareState {
    fn default() -> Self {
        Self {
            state_epoch: 0,
            leader_epoch: 0,
            start_offset: UNINITIALIZED_START_OFFSET,
            delivery_complete_count: UNKNOWN_DELIVERY_COMPLETE_COUNT,
            batches: Vec::new(),
        }
    }
}
