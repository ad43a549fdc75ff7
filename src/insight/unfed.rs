//! `unfed-topic`: a consumer waits on an auto-created topic that nobody has written.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::recent::Recent;
use super::{Finding, FindingKind, Ledger, clipped};

/// Consumers often start before their producers.
const PATIENCE: Duration = Duration::from_secs(5);
/// The most edits that a typo takes.
const MAX_TYPOS: usize = 2;
const MAX_CANDIDATES: usize = 128;

#[derive(Default)]
pub(crate) struct Unfed {
    /// Auto-created, and neither written nor read.
    untouched: Recent<Arc<str>, ()>,
    /// With the client that waits, and since when.
    awaited: Recent<Arc<str>, (Box<str>, Instant)>,
    /// The topics that were last found to have records, one of which may be the one that was meant.
    written: VecDeque<Arc<str>>,
}

impl Unfed {
    pub fn auto_created(&mut self, topic: &str) {
        self.untouched.put(topic.into(), ());
    }

    pub fn fetches(&mut self, ledger: &mut Ledger, client_id: &str, topic: &str) {
        if let Some((topic, ())) = self.untouched.pop_entry(topic) {
            self.awaited.put(topic, (clipped(client_id).into(), ledger.now.instant));
            ledger.review_in(PATIENCE);
        }
    }

    /// One of the topic's partitions has got its first record.
    pub fn written(&mut self, ledger: &mut Ledger, topic: &Arc<str>) {
        self.deleted(topic);
        self.written.truncate(MAX_CANDIDATES - 1);
        self.written.push_front(topic.clone());
        ledger.withdraw(FindingKind::UnfedTopic, topic, "it has now been written");
    }

    pub(super) fn deleted(&mut self, topic: &str) {
        self.untouched.pop(topic);
        self.awaited.pop(topic);
        self.written.retain(|other| **other != *topic);
    }

    pub(super) fn awaits_fetches(&self) -> bool {
        !self.untouched.is_empty()
    }

    pub(super) fn review(&mut self, ledger: &mut Ledger) {
        for (topic, (client_id, _)) in self.awaited.take_where(|(_, since)| ledger.has_waited(*since, PATIENCE)) {
            let message = format!(
                "The client {client_id:?} waits for records of {topic:?}, which nobody has written and which exists \
                 only because a client asked for it."
            );
            let guess = match self.look_alike(&topic) {
                Some(meant) => format!("Did you mean {meant:?}, which has records?"),
                None => "Check the name for a typo, and that its producer runs against this cluster.".to_owned(),
            };
            let remedy = format!("{guess} With --set auto.create.topics.enable=false, a wrong name is an error.");
            let finding = Finding::new(FindingKind::UnfedTopic, message, remedy);
            ledger.report(&*topic, finding.of_topic(&topic).of_client(&client_id));
        }
    }

    fn look_alike(&self, topic: &str) -> Option<&str> {
        let plain = |name: &str| name.to_ascii_lowercase().replace(['.', '_'], "-");
        let near = self.written.iter().filter(|other| other.len().abs_diff(topic.len()) <= MAX_TYPOS);
        let (typos, closest) = near.map(|other| (strsim::osa_distance(&plain(topic), &plain(other)), other)).min()?;
        (typos <= MAX_TYPOS.min(topic.len() / 3)).then_some(closest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(seconds: f64, events: impl FnOnce(&mut Unfed, &mut Ledger)) -> (Unfed, Ledger) {
        let (mut unfed, mut ledger) = (Unfed::default(), Ledger::blank());
        unfed.auto_created("ordres");
        events(&mut unfed, &mut ledger);
        ledger.pass(seconds);
        unfed.review(&mut ledger);
        (unfed, ledger)
    }

    #[test]
    fn a_topic_with_a_like_name_and_records_is_suggested() {
        let (_, ledger) = after(5.0, |unfed, ledger| {
            ["orders", "others"].into_iter().for_each(|topic| unfed.written(ledger, &topic.into()));
            unfed.fetches(ledger, "c", "ordres");
        });
        ledger.assert_says("Did you mean \"orders\"");
    }

    #[test]
    fn a_consumer_that_starts_before_its_producer_is_not_reported() {
        after(4.0, |unfed, ledger| unfed.fetches(ledger, "c", "ordres")).1.assert_silent();

        let (mut unfed, mut ledger) = after(60.0, |unfed, ledger| unfed.fetches(ledger, "c", "ordres"));
        unfed.written(&mut ledger, &"ordres".into());
        ledger.assert_silent();
    }

    #[test]
    fn a_topic_that_nobody_reads_or_that_was_made_on_purpose_is_not_reported() {
        after(60.0, |unfed, ledger| unfed.fetches(ledger, "c", "dead-letters")).1.assert_silent();
    }
}
