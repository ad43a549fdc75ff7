//! Transactions that stay open for too long, and ids that nobody uses.
//!
//! Each sweep breaks off when its step's batch is full, and is then run again.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::{Coordinator, Event, State, Step, Transaction, record};
use crate::machine::Record;

/// Well below the size of batch that the log accepts by default.
const MAX_SWEEP_BYTES: usize = 128 * 1024;

impl Coordinator {
    pub(super) fn abort_timed_out(&mut self, step: &mut Step<'_>) -> ControlFlow<()> {
        let ongoing = self.ongoing.iter().filter_map(|id| Some((id, self.get(id)?)));
        let late = ongoing.filter(|(_, open)| open.has_timed_out(step.now.wall_ms));
        let late: Vec<_> = late.map(|(id, open)| (id.clone(), open.clone())).collect();
        sweep(step, late, |step, (id, open)| {
            step.announce(Event::TimedOut { id: id.clone(), timeout_ms: open.timeout_ms });
            self.abort(step, id, open);
        })
    }

    /// Says whether the id had an open transaction. None where there is no such id.
    pub fn time_out_now(&mut self, step: &mut Step<'_>, id: &str) -> Option<bool> {
        let open = Some(self.get(id)?.clone()).filter(|last| last.state == State::Ongoing);
        Some(open.map(|open| self.abort(step, id.into(), open)).is_some())
    }

    fn abort(&mut self, step: &mut Step<'_>, id: Arc<str>, open: Transaction) {
        self.fence(step, &id, open);
        step.announce(Event::Decided(id));
    }

    pub(super) fn remove_expired(&mut self, step: &mut Step<'_>) -> ControlFlow<()> {
        let cutoff_ms = step.now.wall_ms - self.settings.id_expiration_ms;
        let idle = self.all().filter(|(_, last)| matches!(last.state, State::Empty | State::Complete { .. }));
        let expired: Vec<Arc<str>> =
            idle.filter(|(_, last)| last.update_ms <= cutoff_ms).map(|(id, _)| id.clone()).collect();
        sweep(step, expired, |step, id| {
            let offset = step.append(record::tombstone(&id));
            self.apply(offset, &id, None);
        })
    }
}

impl Transaction {
    /// Kafka keeps the greatest time-out for two-phase commits, which never time out (KIP-939).
    fn has_timed_out(&self, now_ms: i64) -> bool {
        let deadline_ms = self.start_ms.unwrap_or(-1).saturating_add(self.timeout_ms.into());
        self.timeout_ms != i32::MAX && deadline_ms < now_ms
    }
}

/// `write` appends one record for an item.
fn sweep<T>(step: &mut Step<'_>, items: Vec<T>, mut write: impl FnMut(&mut Step<'_>, T)) -> ControlFlow<()> {
    let size = |record: &Record| record.key.len() + record.value.as_ref().map_or(0, |value| value.len());
    let mut bytes = 0;
    for item in items {
        if bytes >= MAX_SWEEP_BYTES {
            return ControlFlow::Break(());
        }
        write(step, item);
        bytes += step.effects.records.last().map_or(0, size);
    }
    ControlFlow::Continue(())
}
