//! Counts what has happened to the records of share groups, over all brokers. Kafka's counterpart is `ShareGroupMetrics`.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::event::ShareOutcome;

const OUTCOMES: [(ShareOutcome, &str); 8] = [
    (ShareOutcome::Acquired, "acquired"),
    (ShareOutcome::Accepted, "accepted"),
    (ShareOutcome::Released, "released"),
    (ShareOutcome::Rejected, "rejected"),
    (ShareOutcome::SessionClosed, "session_closed"),
    (ShareOutcome::LockExpired, "lock_expired"),
    (ShareOutcome::DeliveryLimitReached, "delivery_limit_reached"),
    (ShareOutcome::DeadLettered, "dead_lettered"),
];

#[derive(Default)]
pub(crate) struct ShareRecordMetrics([AtomicI64; OUTCOMES.len()]);

impl ShareRecordMetrics {
    pub(super) fn count(&self, outcome: ShareOutcome, records: i64) {
        self.0[outcome as usize].fetch_add(records, Relaxed);
    }

    /// Returns the name and the count of each outcome that has occurred.
    pub fn totals(&self) -> impl Iterator<Item = (&'static str, i64)> {
        let totals = OUTCOMES.into_iter().map(|(outcome, name)| (name, self.0[outcome as usize].load(Relaxed)));
        totals.filter(|(_, count)| *count > 0)
    }
}
