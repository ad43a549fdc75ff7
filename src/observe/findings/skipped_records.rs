//! `skipped-records`: a new group began at the end of a topic that already held records.
//!
//! The rule looks for three requests from one client: an OffsetFetch that finds no committed offset, a ListOffsets for
//! the latest offset, and a Fetch from that offset. A tool that shows lag sends only the first two. For a share
//! group the broker chooses the offset itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::lru_map::LruMap;
use super::text::{pluralize, shell_argument, truncate_name};
use super::{Finding, FindingKind, FindingStore};
use crate::wire::{Offset, TopicPartition};

/// The three requests must come within this time to count as one consumer's start.
const STARTUP_WINDOW: Duration = Duration::from_secs(10);

/// A partition and a client id.
type ConsumerKey = (TopicPartition, Box<str>);

#[derive(Default)]
pub(super) struct SkippedRecordsRule {
    uncommitted: LruMap<ConsumerKey, (Arc<str>, Instant)>,
    at_the_end: LruMap<ConsumerKey, StartAtEnd>,
    /// The consumers that began at another offset, each with its group and the time. Kafka Streams then fetches the
    /// committed offset again, and lists the latest offset to learn its lag.
    began_elsewhere: LruMap<ConsumerKey, (Arc<str>, Instant)>,
    /// By topic and share group, how many records were skipped in each partition.
    skipped_by_share_groups: LruMap<String, BTreeMap<i32, i64>>,
}

struct StartAtEnd {
    group: Arc<str>,
    end: Offset,
    records: Offset,
    since: Instant,
    is_reported: bool,
}

impl SkippedRecordsRule {
    pub fn on_offset_missing(&mut self, store: &FindingStore, client_id: &str, group: &str, topic: &str, index: i32) {
        let (consumer_key, group) = (consumer_key(client_id, topic, index), truncate_name(group));
        let began = self.began_elsewhere.peek(&consumer_key);
        if !began.is_some_and(|(known, since)| **known == *group && store.elapsed_since(*since) < STARTUP_WINDOW) {
            self.uncommitted.put(consumer_key, (group.into(), store.now.instant));
        }
    }

    pub fn on_other_offset(&mut self, client_id: &str, topic: &str, index: i32) {
        let consumer_key = consumer_key(client_id, topic, index);
        self.at_the_end.pop(&consumer_key);
        if let Some(start) = self.uncommitted.pop(&consumer_key) {
            self.began_elsewhere.put(consumer_key, start);
        }
    }

    pub fn on_latest_offset(
        &mut self,
        store: &mut FindingStore,
        client_id: &str,
        name: &TopicPartition,
        log_offsets: (Offset, Offset),
    ) {
        let consumer_key = consumer_key(client_id, &name.topic, name.partition);
        let (start, end) = log_offsets;
        if let Some((group, since)) =
            self.uncommitted.pop(&consumer_key).filter(|(_, since)| store.elapsed_since(*since) < STARTUP_WINDOW)
            && start < end
        {
            self.at_the_end
                .put(consumer_key, StartAtEnd { group, end, records: end - start, since, is_reported: false });
            store.schedule_check(STARTUP_WINDOW);
        }
    }

    pub fn on_fetch(&mut self, store: &mut FindingStore, client_id: &str, topic: &str, index: i32, offset: Offset) {
        if !self.wants_fetches() {
            return;
        }
        let consumer_key = consumer_key(client_id, topic, index);
        let Some(start) = self.at_the_end.peek(&consumer_key).filter(|start| !start.is_reported) else { return };
        if start.end != offset {
            return drop(self.at_the_end.pop(&consumer_key));
        }
        let group = start.group.clone();
        let mut records = 0;
        for (_, start) in self.at_the_end.iter_mut().filter(|(it, start)| *it.0.topic == *topic && start.group == group)
        {
            start.is_reported = true;
            records = start.records.saturating_add(records);
        }
        let message = format!(
            "The group {group:?} had no committed offsets for {topic:?} and began at its end, so it will never read \
             the {} there.",
            pluralize(records, "earlier record")
        );
        let remedy = "Set auto.offset.reset=earliest on the consumer, since the default is latest; or write only once \
                      it has its partitions. A group that has committed since needs a new group.id, or its offsets reset.";
        let finding = Finding::new(FindingKind::SkippedRecords, message, remedy);
        store
            .report(format!("{topic} {group}"), finding.with_topic(topic).with_group(&group).with_client_id(client_id));
    }

    pub fn on_share_start(&mut self, store: &mut FindingStore, group: &str, name: &TopicPartition, skipped: i64) {
        if skipped <= 0 {
            return;
        }
        let (group, topic) = (truncate_name(group), &*name.topic);
        let subject = format!("{topic} {group}");
        let partitions = self.skipped_by_share_groups.get_or_insert_mut(subject.clone(), BTreeMap::new);
        partitions.insert(name.partition, skipped);
        let message = format!(
            "The share group {group:?} began at the end of {topic:?}, so it will never get the {} there.",
            pluralize(partitions.values().sum::<i64>(), "earlier record")
        );
        let remedy = format!(
            "A share consumer cannot set auto.offset.reset, and the default is latest. Before it starts, run kafka-configs \
             --alter --group {0} --add-config share.auto.offset.reset=earliest; or write only after `ottla wait group {0} \
             --members N`. A fetch is not enough: until its first acknowledgement, a group starts at the end again when \
             its consumers restart or the leader changes. A group that has been waited for or has acknowledged records \
             needs a new group.id, or its offsets reset.",
            shell_argument(group, "GROUP")
        );
        store.report(
            subject,
            Finding::new(FindingKind::SkippedRecords, message, remedy).with_topic(topic).with_group(group),
        );
    }

    pub fn wants_fetches(&self) -> bool {
        !self.at_the_end.is_empty()
    }

    pub fn check(&mut self, store: &FindingStore) {
        self.at_the_end.remove_where(|start| store.elapsed_since(start.since) >= STARTUP_WINDOW);
    }
}

fn consumer_key(client_id: &str, topic: &str, index: i32) -> ConsumerKey {
    (TopicPartition::new(truncate_name(topic), index), truncate_name(client_id).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Client `c` finds no committed offset, and lists the latest offset of a log with this start and end.
    fn start(
        log_offsets: (Offset, Offset),
        then: impl FnOnce(&mut SkippedRecordsRule, &mut FindingStore),
    ) -> FindingStore {
        let mut rule = SkippedRecordsRule::default();
        let mut store = FindingStore::for_test();
        rule.on_offset_missing(&store, "c", "g", "t", 0);
        rule.on_latest_offset(&mut store, "c", &TopicPartition::new("t", 0), log_offsets);
        then(&mut rule, &mut store);
        store
    }

    #[test]
    fn a_start_at_the_end_is_reported_with_what_it_skipped() {
        start((2, 7), |rule, store| rule.on_fetch(store, "c", "t", 0, 7)).assert_reports("the 5 earlier records");
    }

    #[test]
    fn a_start_on_an_empty_partition_skips_nothing() {
        start((7, 7), |rule, store| rule.on_fetch(store, "c", "t", 0, 7)).assert_no_findings();
    }

    #[test]
    fn a_streams_thread_that_began_at_the_start_and_asks_for_its_lag_skips_nothing() {
        let then_latest_in = |group| {
            start((0, 0), |rule, store| {
                rule.on_offset_missing(store, "c", "g", "t", 0);
                rule.on_other_offset("c", "t", 0);
                rule.on_offset_missing(store, "c", group, "t", 0);
                rule.on_latest_offset(store, "c", &TopicPartition::new("t", 0), (0, 7));
                rule.on_fetch(store, "c", "t", 0, 7);
            })
        };

        then_latest_in("g").assert_no_findings();
        then_latest_in("other").assert_reports("the 7 earlier records");
    }

    #[test]
    fn a_tool_that_shows_lag_is_not_taken_for_a_consumer() {
        start((0, 7), |rule, store| rule.on_fetch(store, "other", "t", 0, 7)).assert_no_findings();
    }

    #[test]
    fn a_consumer_that_looks_at_the_end_and_reads_up_to_it_skips_nothing() {
        start((0, 7), |rule, store| [0, 7].into_iter().for_each(|at| rule.on_fetch(store, "c", "t", 0, at)))
            .assert_no_findings();
    }
}
