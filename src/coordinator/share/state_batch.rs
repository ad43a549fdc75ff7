//! The stored state of a range of records, and how overlapping ranges combine. Kafka's `PersisterStateBatchCombiner`.

use std::collections::BTreeMap;

use super::UNINITIALIZED_START_OFFSET;
use crate::wire::Offset;

/// The delivery states after which a record is never delivered again.
const ACKNOWLEDGED: i8 = 2;
const ARCHIVED: i8 = 4;

/// Consecutive records that have the same delivery state and delivery count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StateBatch {
    pub first_offset: Offset,
    pub last_offset: Offset,
    /// 0 is available, 2 acknowledged, 3 archiving and 4 archived. Acquiring a record is not stored.
    pub delivery_state: i8,
    pub delivery_count: i16,
}

impl StateBatch {
    pub fn is_complete(&self) -> bool {
        matches!(self.delivery_state, ACKNOWLEDGED | ARCHIVED)
    }

    /// Where batches overlap, the greater one of these wins.
    fn priority(&self) -> (i16, i8) {
        (self.delivery_count, self.delivery_state)
    }
}

/// Combines two lists into one that is sorted, has no overlaps and starts no earlier than `start_offset`. The result
/// does not depend on the order of the batches, so a write may be repeated or overtaken.
pub(super) fn combine(stored: &[StateBatch], written: &[StateBatch], start_offset: Offset) -> Vec<StateBatch> {
    let start_offset = if start_offset == UNINITIALIZED_START_OFFSET { Offset::MIN } else { start_offset };
    let clipped = stored.iter().chain(written).map(|batch| (batch.first_offset.max(start_offset), batch));
    // A batch ends at the offset after its last, which may not fit an `Offset`.
    let mut edges: Vec<(i128, isize, (i16, i8))> = clipped
        .filter(|(first, batch)| *first <= batch.last_offset)
        .flat_map(|(first, batch)| {
            [(first.into(), 1, batch.priority()), (i128::from(batch.last_offset) + 1, -1, batch.priority())]
        })
        .collect();
    edges.sort_unstable();

    let mut combined: Vec<StateBatch> = Vec::new();
    let mut open = BTreeMap::<(i16, i8), isize>::new();
    for pair in edges.windows(2) {
        let [(from, change, priority), (until, ..)] = *pair else { continue };
        *open.entry(priority).or_default() += change;
        if open[&priority] == 0 {
            open.remove(&priority);
        }
        let Some((&winner, _)) = open.last_key_value().filter(|_| from < until) else { continue };
        let (first_offset, last_offset) = (from as Offset, (until - 1) as Offset);
        match combined.last_mut() {
            Some(last) if last.priority() == winner && last.last_offset + 1 == first_offset => {
                last.last_offset = last_offset;
            }
            _ => combined.push(StateBatch {
                first_offset,
                last_offset,
                delivery_state: winner.1,
                delivery_count: winner.0,
            }),
        }
    }
    combined
}
