//! `skipped-records`: a new group began at the end of a topic that already held records.
//!
//! It takes three requests of one client: it finds no committed offset, asks where the partition ends, and fetches from
//! there. A tool that shows lag makes only the first two.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::recent::Recent;
use super::{Finding, FindingKind, Ledger, clipped, counted};
use crate::wire::{Offset, TopicPartition};

/// Requests that are further apart than this have nothing to do with each other.
const ONE_START: Duration = Duration::from_secs(10);

/// A partition and a client id.
type Reader = (TopicPartition, Box<str>);

#[derive(Default)]
pub(crate) struct Skips {
    uncommitted: Recent<Reader, (Arc<str>, Instant)>,
    at_the_end: Recent<Reader, Start>,
}

struct Start {
    group: Arc<str>,
    end: Offset,
    records: Offset,
    since: Instant,
    is_reported: bool,
}

impl Skips {
    pub fn found_no_offset(&mut self, ledger: &Ledger, client_id: &str, group: &str, topic: &str, index: i32) {
        self.uncommitted.put(reader(client_id, topic, index), (clipped(group).into(), ledger.now.instant));
    }

    pub fn asked_for_start(&mut self, client_id: &str, topic: &str, index: i32) {
        let reader = reader(client_id, topic, index);
        self.uncommitted.pop(&reader);
        self.at_the_end.pop(&reader);
    }

    pub fn asked_for_end(
        &mut self,
        ledger: &mut Ledger,
        client_id: &str,
        name: &TopicPartition,
        held: (Offset, Offset),
    ) {
        let (reader, (start, end)) = (reader(client_id, &name.topic, name.partition), held);
        if let Some((group, since)) =
            self.uncommitted.pop(&reader).filter(|(_, since)| ledger.since(*since) < ONE_START)
            && start < end
        {
            self.at_the_end.put(reader, Start { group, end, records: end - start, since, is_reported: false });
            ledger.review_in(ONE_START);
        }
    }

    pub fn fetches(&mut self, ledger: &mut Ledger, client_id: &str, topic: &str, index: i32, offset: Offset) {
        if !self.awaits_fetches() {
            return;
        }
        let reader = reader(client_id, topic, index);
        let Some(start) = self.at_the_end.peek(&reader).filter(|start| !start.is_reported) else { return };
        if start.end != offset {
            return drop(self.at_the_end.pop(&reader));
        }
        let (group, mut records) = (start.group.clone(), 0);
        for (_, start) in self.at_the_end.iter_mut().filter(|(it, start)| *it.0.topic == *topic && start.group == group)
        {
            (start.is_reported, records) = (true, start.records.saturating_add(records));
        }
        let message = format!(
            "The group {group:?} had no committed offsets for {topic:?} and began at its end, so it will never read \
             the {} there.",
            counted(records, "earlier record")
        );
        let remedy = "Set auto.offset.reset=earliest on the consumer, since the default is latest; or write only once \
                      it has its partitions. A group that has committed since needs a new group.id, or its offsets reset.";
        let finding = Finding::new(FindingKind::SkippedRecords, message, remedy);
        ledger.report(format!("{topic} {group}"), finding.of_topic(topic).of_group(&group).of_client(client_id));
    }

    pub(super) fn awaits_fetches(&self) -> bool {
        !self.at_the_end.is_empty()
    }

    pub(super) fn review(&mut self, ledger: &Ledger) {
        self.at_the_end.take_where(|start| ledger.since(start.since) >= ONE_START);
    }
}

fn reader(client_id: &str, topic: &str, index: i32) -> Reader {
    (TopicPartition::new(clipped(topic), index), clipped(client_id).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The client `c` finds no offset, and asks for the end of a partition that holds these offsets.
    fn start(held: (Offset, Offset), then: impl FnOnce(&mut Skips, &mut Ledger)) -> Ledger {
        let (mut skips, mut ledger) = (Skips::default(), Ledger::blank());
        skips.found_no_offset(&ledger, "c", "g", "t", 0);
        skips.asked_for_end(&mut ledger, "c", &TopicPartition::new("t", 0), held);
        then(&mut skips, &mut ledger);
        ledger
    }

    #[test]
    fn a_start_at_the_end_is_reported_with_what_it_skipped() {
        start((2, 7), |skips, ledger| skips.fetches(ledger, "c", "t", 0, 7)).assert_says("the 5 earlier records");
    }

    #[test]
    fn a_start_on_an_empty_partition_skips_nothing() {
        start((7, 7), |skips, ledger| skips.fetches(ledger, "c", "t", 0, 7)).assert_silent();
    }

    #[test]
    fn a_tool_that_shows_lag_is_not_taken_for_a_consumer() {
        start((0, 7), |skips, ledger| skips.fetches(ledger, "other", "t", 0, 7)).assert_silent();
    }

    #[test]
    fn a_consumer_that_looks_at_the_end_and_reads_up_to_it_skips_nothing() {
        start((0, 7), |skips, ledger| [0, 7].into_iter().for_each(|at| skips.fetches(ledger, "c", "t", 0, at)))
            .assert_silent();
    }
}
