//! `duplicate-records`: a producer without idempotence sent a batch again after a lost reply.
//!
//! Equal batches prove nothing, since an application may send the same record twice in a millisecond. So suspicion
//! starts from a batch that was written and not acknowledged. A retry has the same first timestamp, but may be batched
//! or compressed anew, so the log is asked whether the records are the same.

use std::time::{Duration, Instant};

use super::recent::{MAX_SUBJECTS, Recent};
use super::{Finding, FindingKind, Inquiry, Ledger, clipped, counted};
use crate::wire::{Offset, TopicPartition};

/// As long as librdkafka goes on retrying by default, which is longer than Java does.
const RETRIES_END_AFTER: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub(crate) struct Repeats {
    /// By partition and first timestamp.
    unanswered: Recent<(TopicPartition, i64), (Comparison, Instant)>,
    due: Vec<Comparison>,
}

/// A batch of a producer without idempotence, as it was written.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Receipt {
    pub partition: TopicPartition,
    pub offset: Offset,
    pub timestamp: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Comparison {
    pub original: Receipt,
    /// Where to look for its twin. None means from the first record of its time.
    pub from: Option<Offset>,
    client_id: Box<str>,
}

impl Repeats {
    /// The retry may be in the log already: after the batch or, if that `was_held_up` on its way in, before it.
    pub fn unanswered(&mut self, ledger: &mut Ledger, client_id: &str, original: Receipt, was_held_up: bool) {
        let (key, from) = ((original.partition.clone(), original.timestamp), (!was_held_up).then_some(original.offset));
        let comparison = Comparison { original, from, client_id: clipped(client_id).into() };
        self.unanswered.put(key, (comparison.clone(), ledger.now.instant));
        self.ask(ledger, comparison);
    }

    pub fn written(&mut self, ledger: &mut Ledger, client_id: &str, batch: &Receipt) {
        while self.unanswered.peek_lru().is_some_and(|(_, (_, since))| ledger.since(*since) >= RETRIES_END_AFTER) {
            self.unanswered.pop_lru();
        }
        let suspect = self.unanswered.peek(&(batch.partition.clone(), batch.timestamp));
        if let Some((comparison, _)) = suspect.filter(|(suspect, _)| *suspect.client_id == *clipped(client_id)) {
            self.ask(ledger, Comparison { from: Some(batch.offset), ..comparison.clone() });
        }
    }

    /// The answer to [`Inquiry::Twin`], where there is one.
    pub fn found(&mut self, ledger: &mut Ledger, comparison: &Comparison, twin: Offset, records: usize) {
        let Comparison { original: Receipt { partition, offset, timestamp }, client_id, .. } = comparison;
        self.unanswered.pop(&(partition.clone(), *timestamp));
        let message = format!(
            "The client {client_id:?} got no acknowledgement for a batch that was written, and sent it again: \
             {partition} holds the same {} at offset {} and at offset {}.",
            counted(records, "record"),
            twin.min(*offset),
            twin.max(*offset),
        );
        let remedy = "Set enable.idempotence=true on the producer, and the broker drops such a repeat. It is off by \
                      default in librdkafka and its bindings, and in Java where acks is not all.";
        let finding = Finding::new(FindingKind::DuplicateRecords, message, remedy).of_topic(&partition.topic);
        ledger.report(format!("{} {client_id}", partition.topic), finding.of_client(client_id));
    }

    pub(super) fn awaits_batches(&self) -> bool {
        !self.unanswered.is_empty()
    }

    pub(super) fn review(&mut self) -> Vec<Inquiry> {
        std::mem::take(&mut self.due).into_iter().map(Inquiry::Twin).collect()
    }

    fn ask(&mut self, ledger: &mut Ledger, comparison: Comparison) {
        if self.due.len() < MAX_SUBJECTS {
            self.due.push(comparison);
            ledger.review_in(Duration::ZERO);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(offset: Offset, timestamp: i64) -> Receipt {
        Receipt { partition: TopicPartition::new("t", 0), offset, timestamp }
    }

    /// Whether a batch is compared with one of the client `c` at the time 100, which went unanswered some seconds ago.
    fn is_compared(seconds: f64, client_id: &str, timestamp: i64) -> bool {
        let (mut repeats, mut ledger) = (Repeats::default(), Ledger::blank());
        repeats.unanswered(&mut ledger, "c", batch(0, 100), false);
        repeats.review();
        ledger.pass(seconds);
        repeats.written(&mut ledger, client_id, &batch(1, timestamp));
        ledger.assert_silent();
        !repeats.review().is_empty()
    }

    #[test]
    fn only_what_could_be_a_retry_is_compared() {
        assert!(is_compared(1.0, "c", 100));
        assert!(!is_compared(1.0, "c", 101));
        assert!(!is_compared(1.0, "other", 100));
        assert!(!is_compared(600.0, "c", 100));
    }

    #[test]
    fn equal_batches_that_were_all_answered_are_not_compared() {
        let (mut repeats, mut ledger) = (Repeats::default(), Ledger::blank());
        (0..3).for_each(|offset| repeats.written(&mut ledger, "c", &batch(offset, 100)));
        assert_eq!(repeats.review(), []);
    }
}
