//! What is stored about one share partition, like Kafka's `ShareGroupOffset`.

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

impl ShareState {
    /// Returns the first offset whose delivery is not complete, and the number of later ones whose delivery is. A leader
    /// stores its start offset one write late, so `at_leader` may be further. None if neither has a start offset.
    pub fn progress(&self, at_leader: Option<Offset>) -> Option<(Offset, i64)> {
        let stored = (self.start_offset != UNINITIALIZED_START_OFFSET).then_some(self.start_offset);
        let (mut next, mut ahead) = (stored.max(at_leader)?, 0i64);
        for batch in self.batches.iter().filter(|batch| batch.is_complete()) {
            if batch.first_offset <= next {
                next = next.max(batch.last_offset.saturating_add(1));
            } else {
                ahead = ahead.saturating_add(batch.last_offset.saturating_sub(batch.first_offset)).saturating_add(1);
            }
        }
        Some((next, ahead))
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
