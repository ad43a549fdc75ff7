//! `open-transaction`: a transaction holds `read_committed` consumers back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::recent::Recent;
use super::{Finding, FindingKind, Inquiry, Ledger, argument, clipped, counted};
use crate::wire::{Offset, ProducerId, TopicPartition};

/// A transaction that ends within this is never looked at.
const SHORT: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Holds(Recent<TopicPartition, Hold>);

struct Hold {
    offset: Offset,
    client_id: Box<str>,
    since: Instant,
    /// How long it must last before the next inquiry. None once it is settled.
    patience: Option<Duration>,
}

/// The transaction that starts at a partition's last stable offset.
pub(crate) struct Holder {
    pub producer: ProducerId,
    /// Its transactional id and its time-out. None where no coordinator knows of it.
    pub transaction: Option<(Arc<str>, Duration)>,
    pub hidden_records: Offset,
}

impl Holds {
    /// A consumer has read up to `offset`, and is kept from the records beyond.
    pub fn held_back(&mut self, ledger: &mut Ledger, client_id: &str, partition: TopicPartition, offset: Offset) {
        if self.0.get(&partition).is_none_or(|hold| hold.offset != offset) {
            let (client_id, since) = (clipped(client_id).into(), ledger.now.instant);
            self.0.put(partition, Hold { offset, client_id, since, patience: Some(SHORT) });
            ledger.review_in(SHORT);
        }
    }

    pub(super) fn review(&mut self, ledger: &Ledger) -> Vec<Inquiry> {
        let is_due = |hold: &Hold| {
            ledger.since(hold.since) >= SHORT && hold.patience.is_some_and(|it| ledger.has_waited(hold.since, it))
        };
        let due = self.0.iter().filter(|(_, hold)| is_due(hold));
        due.map(|(partition, hold)| Inquiry::Holder(partition.clone(), hold.offset)).collect()
    }

    /// The answer to [`Inquiry::Holder`]. None where the transaction has ended.
    pub fn found(&mut self, ledger: &mut Ledger, partition: &TopicPartition, offset: Offset, holder: Option<Holder>) {
        let Some(hold) = self.0.peek_mut(partition).filter(|hold| hold.offset == offset) else { return };
        hold.patience = None;
        let Some(holder) = holder else { return };
        // One with a short time-out would be aborted before it could be reported.
        let patience = holder.transaction.as_ref().map_or(PATIENCE, |(_, timeout)| PATIENCE.min(*timeout * 3 / 4));
        if ledger.has_waited(hold.since, patience) {
            let finding = holder.finding(partition, hold, ledger.since(hold.since));
            ledger.report(format!("{} {}", partition.topic, holder.producer), finding);
        } else {
            hold.patience = Some(patience);
            ledger.review_in(patience - ledger.since(hold.since));
        }
    }
}

impl Holder {
    fn finding(&self, partition: &TopicPartition, hold: &Hold, lasted: Duration) -> Finding {
        let (owner, remedy) = match &self.transaction {
            Some((id, timeout)) => (
                format!("{:?}", clipped(id)),
                format!(
                    "Have its producer commit or abort, also when it fails or shuts down. Otherwise consumers wait \
                     until transaction.timeout.ms ({timeout:?}) has passed, or a producer with the same \
                     transactional.id starts. To end it now: ottla expire transaction {}",
                    argument(id, "ID")
                ),
            ),
            None => (
                format!("producer {}", self.producer),
                "No live coordinator knows it, so it may never time out. Start the brokers that are down, or abort it \
                 with Kafka's kafka-transactions tool."
                    .to_owned(),
            ),
        };
        let message = format!(
            "An open transaction of {owner} has kept the read_committed client {:?} at offset {} of {partition} for \
             {lasted:.1?}, with {} hidden behind it.",
            hold.client_id,
            hold.offset,
            counted(self.hidden_records, "record"),
        );
        Finding::new(FindingKind::OpenTransaction, message, remedy)
            .of_topic(&partition.topic)
            .of_client(&hold.client_id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A consumer is held back for some seconds by each of some transactions, and reviews come twice a second.
    fn hold(seconds: &[u32], timeout: u64) -> Ledger {
        let (mut holds, mut ledger, partition) = (Holds::default(), Ledger::blank(), TopicPartition::new("t", 0));
        for (offset, seconds) in (0..).zip(seconds) {
            for _ in 0..2 * seconds {
                holds.held_back(&mut ledger, "c", partition.clone(), offset);
                ledger.pass(0.5);
                if !holds.review(&ledger).is_empty() {
                    let transaction = Some(("billing".into(), Duration::from_secs(timeout)));
                    let holder = Holder { producer: ProducerId(7), transaction, hidden_records: 3 };
                    holds.found(&mut ledger, &partition, offset, Some(holder));
                }
            }
        }
        ledger
    }

    #[test]
    fn a_long_hold_is_reported_before_the_transaction_times_out() {
        hold(&[30], 60)
            .assert_says("\"billing\" has kept the read_committed client \"c\" at offset 0 of t-0 for 10.0s");
        hold(&[3], 4).assert_says("for 3.0s");
        hold(&[3], 4).assert_says("ottla expire transaction billing");
    }

    #[test]
    fn short_transactions_are_not_reported_however_many_follow_each_other() {
        hold(&[9, 1, 9, 9, 1], 60).assert_silent();
    }

    #[test]
    fn a_transaction_that_has_ended_is_asked_about_once() {
        let (mut holds, mut ledger, partition) = (Holds::default(), Ledger::blank(), TopicPartition::new("t", 0));
        holds.held_back(&mut ledger, "c", partition.clone(), 5);
        ledger.pass(60.0);

        holds.found(&mut ledger, &partition, 5, None);

        assert_eq!((holds.review(&ledger), ledger.needs_reviews()), (vec![], false));
        ledger.assert_silent();
    }
}
