//! `unknown-schema-id`: a record names a schema that the cluster's registry does not have.
//!
//! A write only notes its offsets. A later check reads a bounded sample of them, and asks the registry about their ids.
//! Any binary data may start with a zero byte, so an unknown id counts only with evidence that the topic uses the
//! registry.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::lru_map::LruMap;
use super::{Finding, FindingKind, FindingStore};
use crate::wire::{Offset, TopicPartition};

/// Any time above zero schedules the next check.
pub(super) const CHECK_WITHIN: Duration = Duration::from_millis(1);

/// The offsets that have been written since the last check. It is outside the rules' lock, because with a registry it
/// sees every write.
#[derive(Default)]
pub(crate) struct UncheckedWrites {
    is_enabled: AtomicBool,
    offsets: Mutex<LruMap<TopicPartition, Range<Offset>>>,
}

/// What a check has learnt about one schema id in the keys or the values of a partition.
pub(crate) struct SchemaIdUse {
    /// `key` or `value`.
    pub part: &'static str,
    /// As in `id 7`.
    pub id: String,
    /// The first record that was seen with it.
    pub offset: Offset,
    pub is_registered: bool,
    /// Whether the bytes are surely an id: it is in a header, the topic has a subject, or the record matches its schema.
    pub is_certain: bool,
}

#[derive(Default)]
pub(super) struct UnknownSchemaIdRule {
    /// The topics whose keys or values have had a registered schema.
    users: LruMap<(Arc<str>, &'static str), ()>,
    /// The registered ids that each has had. It outlives a reset, as the caches of serializers do.
    earlier_ids: LruMap<(Arc<str>, &'static str, String), ()>,
}

impl UncheckedWrites {
    /// Starts to note writes. A cluster without a registry never calls this.
    pub fn enable(&self) {
        self.is_enabled.store(true, Relaxed);
    }

    /// Returns true if this is the first write since the last check.
    pub(super) fn on_append(&self, partition: &TopicPartition, written: Range<Offset>) -> bool {
        if !self.is_enabled.load(Relaxed) {
            return false;
        }
        let mut offsets = self.offsets.lock();
        let is_first = offsets.is_empty();
        let unchecked = offsets.get_or_insert_mut_ref(partition, || written.clone());
        *unchecked = unchecked.start.min(written.start)..unchecked.end.max(written.end);
        is_first
    }

    pub fn take(&self) -> Vec<(TopicPartition, Range<Offset>)> {
        self.offsets.lock().remove_where(|_| true)
    }
}

impl UnknownSchemaIdRule {
    pub fn after_reset(&mut self) -> Self {
        Self { earlier_ids: std::mem::take(&mut self.earlier_ids), ..Self::default() }
    }

    pub fn on_ids(&mut self, store: &mut FindingStore, partition: &TopicPartition, uses: &[SchemaIdUse]) {
        let topic = &partition.topic;
        for SchemaIdUse { part, id, .. } in uses.iter().filter(|it| it.is_registered && it.is_certain) {
            self.users.put((topic.clone(), *part), ());
            self.earlier_ids.put((topic.clone(), *part, id.clone()), ());
        }
        for SchemaIdUse { part, id, offset, is_certain, .. } in uses.iter().filter(|it| !it.is_registered) {
            let was_registered = self.earlier_ids.contains(&(topic.clone(), *part, id.clone()));
            if !(*is_certain || was_registered || self.users.contains(&(topic.clone(), *part))) {
                continue;
            }
            let message = format!(
                "The {part} at offset {offset} of partition {} of {topic:?} names the schema with the {id}, which the \
                 registry {}. No deserializer can read it.",
                partition.partition,
                if was_registered { "no longer has" } else { "does not have" },
            );
            let remedy = if was_registered {
                "A serializer keeps the ids that it has seen. Create a new one after a reset or a permanent delete."
            } else {
                "Give the producer this cluster's registry as schema.registry.url. Before copying records from another \
                 cluster, import its schemas with their ids."
            };
            let finding = Finding::new(FindingKind::UnknownSchemaId, message, remedy);
            store.report(format!("{topic} {part}"), finding.with_topic(topic));
        }
    }

    pub fn remove_topic(&mut self, topic: &str) {
        for part in ["key", "value"] {
            self.users.pop(&(topic.into(), part));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn see(rule: &mut UnknownSchemaIdRule, store: &mut FindingStore, id: i32, is_registered: bool, is_certain: bool) {
        let seen = SchemaIdUse { part: "value", id: format!("id {id}"), offset: 3, is_registered, is_certain };
        rule.on_ids(store, &TopicPartition::new("t", 0), &[seen]);
    }

    #[test]
    fn an_unknown_id_counts_only_once_a_record_has_matched_its_schema() {
        let (mut rule, mut store) = (UnknownSchemaIdRule::default(), FindingStore::for_test());
        see(&mut rule, &mut store, 1, true, false);
        see(&mut rule, &mut store, 2, false, false);
        store.assert_no_findings();

        see(&mut rule, &mut store, 1, true, true);
        see(&mut rule, &mut store, 2, false, false);

        store.assert_reports(
            "offset 3 of partition 0 of \"t\" names the schema with the id 2, which the registry does not",
        );
    }

    #[test]
    fn after_a_reset_only_the_ids_from_before_it_count() {
        let (mut rule, mut store) = (UnknownSchemaIdRule::default(), FindingStore::for_test());
        see(&mut rule, &mut store, 1, true, true);
        let mut rule = rule.after_reset();
        see(&mut rule, &mut store, 2, false, false);
        store.assert_no_findings();

        see(&mut rule, &mut store, 1, false, false);

        store.assert_reports("id 1, which the registry no longer has");
    }

    #[test]
    fn writes_are_noted_only_with_a_registry_and_only_the_first_asks_for_a_check() {
        let (writes, partition) = (UncheckedWrites::default(), TopicPartition::new("t", 0));
        assert!(!writes.on_append(&partition, 0..1));

        writes.enable();

        assert_eq!([1..2, 2..5].map(|offsets| writes.on_append(&partition, offsets)), [true, false]);
        assert_eq!(writes.take(), [(partition, 1..5)]);
    }
}
