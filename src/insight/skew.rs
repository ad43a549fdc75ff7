//! `hot-partition`: one partition takes far more than its share of a topic's records.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::recent::Recent;
use super::{Finding, FindingKind, Inquiry, Ledger};
use crate::wire::Offset;

/// Fewer say nothing, since producers fill a batch for one partition before they turn to the next.
const MIN_RECORDS: Offset = 500;
/// How many times the mean of the others a hot partition holds.
const HOT: f64 = 4.0;
/// Lets the other partitions' batches arrive.
const SETTLED_AFTER: Duration = Duration::from_secs(1);

/// The topics that have grown since they were last measured.
#[derive(Default)]
pub(crate) struct Skew(Recent<Arc<str>, Instant>);

/// Whether a partition that grew from one offset to the other is worth measuring again. That is so at every eighth or
/// so of growth, which a busy partition soon reaches only rarely.
pub(crate) fn is_milestone(from: Offset, to: Offset) -> bool {
    let has_grown = to >= MIN_RECORDS / 8 && (from ^ to) >> (to.ilog2() - 3) != 0;
    has_grown || (from < MIN_RECORDS && MIN_RECORDS <= to)
}

impl Skew {
    pub fn grew(&mut self, ledger: &mut Ledger, topic: &Arc<str>) {
        self.0.get_or_insert(topic.clone(), || ledger.now.instant);
        ledger.review_in(SETTLED_AFTER);
    }

    pub(super) fn review(&mut self, ledger: &Ledger) -> Vec<Inquiry> {
        let due = self.0.take_where(|since| ledger.has_waited(*since, SETTLED_AFTER));
        due.into_iter().map(|(topic, _)| Inquiry::Ends(topic)).collect()
    }

    /// The answer to [`Inquiry::Ends`].
    pub fn measured(&self, ledger: &mut Ledger, topic: &str, ends: &[Offset]) {
        let Some((index, &most)) = ends.iter().enumerate().max_by_key(|(_, end)| **end) else { return };
        let (partitions, total) = (ends.len() as f64, ends.iter().map(|end| *end as f64).sum::<f64>());
        if ends.len() == 1 || most < MIN_RECORDS || most as f64 * (partitions - 1.0) < HOT * (total - most as f64) {
            return ledger.withdraw(FindingKind::HotPartition, topic, "its partitions have evened out");
        }
        let message = format!(
            "Partition {index} of {topic:?} has taken {most} of the topic's {total} records: {:.0}%, where each of \
             its {partitions} partitions would take {:.0}%.",
            100.0 * most as f64 / total,
            100.0 / partitions,
        );
        let remedy = "One consumer does that share of the work, however many there are. Choose a key with more distinct \
                      values; an empty key is one key too. Records with no key stay on one partition for a batch at a time.";
        ledger.report(topic, Finding::new(FindingKind::HotPartition, message, remedy).of_topic(topic));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measure(rounds: &[&[Offset]]) -> Ledger {
        let mut ledger = Ledger::blank();
        rounds.iter().for_each(|ends| Skew::default().measured(&mut ledger, "t", ends));
        ledger
    }

    #[test]
    fn a_hot_partition_is_named_with_its_share() {
        measure(&[&[50, 900, 50]]).assert_says("Partition 1 of \"t\" has taken 900 of the topic's 1000 records: 90%");
    }

    #[test]
    fn few_records_mild_skew_and_a_lone_partition_are_not_reported() {
        for ends in [&[499, 0, 0][..], &[3000, 1000, 1000], &[100_000]] {
            measure(&[ends]).assert_silent();
        }
    }

    #[test]
    fn partitions_that_are_filled_in_turn_are_not_reported() {
        measure(&[&[1000, 0, 0], &[1000, 1000, 1000]]).assert_silent();
    }

    #[test]
    fn a_million_writes_reach_few_milestones() {
        let milestones: Vec<_> = (1..=1_000_000).filter(|end| is_milestone(end - 1, *end)).collect();
        assert!(milestones.contains(&MIN_RECORDS) && milestones.len() < 120, "{milestones:?}");
    }
}
