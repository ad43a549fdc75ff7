//! `delivery-limit-reached`: a share group has given up on records, and no dead-letter topic has them.

use super::lru_map::LruMap;
use super::text::{pluralize, truncate_name};
use super::{Finding, FindingKind, FindingStore};
use crate::event::{ExhaustedRecords, ShareOutcome};

#[derive(Default)]
pub(super) struct DeliveryLimitRule {
    /// How many records have been given up, by topic and group.
    totals: LruMap<String, i64>,
}

impl DeliveryLimitRule {
    pub fn on_exhausted(&mut self, store: &mut FindingStore, records: &ExhaustedRecords<'_>) {
        let (group, topic) = (truncate_name(records.group_id), &*records.partition.topic);
        let subject = format!("{topic} {group}");
        let total = self.totals.get_or_insert_mut(subject.clone(), || 0);
        *total += records.count;
        let (ending, cure) = match records.last_attempt {
            Some(ShareOutcome::LockExpired) => (
                ", the last of which ended when its lock expired",
                "Acknowledge records or renew their locks within share.record.lock.duration.ms, or raise that group config.",
            ),
            Some(ShareOutcome::SessionClosed) => (
                ", the last of which ended when its consumer closed or disconnected",
                "See whether the record makes the consumer stop before it acknowledges.",
            ),
            Some(_) => (", the last of which its consumer released", "See why the consumer cannot process the record."),
            None => ("", "See why the consumer does not accept the record."),
        };
        let dead_letters = records.dead_letter_error.map(|error| format!(" It has no dead letter: {error}."));
        let message = format!(
            "The share group {group:?} has given up on {} of {topic:?}. Offset {} of partition {} had {}{ending}.{}",
            pluralize(*total, "record"),
            records.first_offset,
            records.partition.partition,
            pluralize(records.delivery_count, "attempt"),
            dead_letters.unwrap_or_default(),
        );
        let remedy = format!(
            "{cure} The group config share.delivery.count.limit sets the attempts, and \
             errors.deadletterqueue.topic.name a topic that keeps such records."
        );
        let finding = Finding::new(FindingKind::DeliveryLimitReached, message, remedy);
        store.report(subject, finding.with_topic(topic).with_group(group));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::TopicPartition;

    #[test]
    fn the_records_of_a_topic_add_up_and_the_latest_is_explained() {
        let (mut rule, mut store) = (DeliveryLimitRule::default(), FindingStore::for_test());
        for (first_offset, last_attempt) in [(3, ShareOutcome::Released), (9, ShareOutcome::LockExpired)] {
            let records = ExhaustedRecords {
                group_id: "g",
                partition: &TopicPartition::new("t", 1),
                first_offset,
                count: 2,
                delivery_count: 5,
                last_attempt: Some(last_attempt),
                dead_letter_error: None,
            };
            rule.on_exhausted(&mut store, &records);
        }

        store.assert_reports(
            "4 records of \"t\". Offset 9 of partition 1 had 5 attempts, the last of which ended when its lock",
        );
    }
}
