//! `topology-not-ready`: a Streams group gets no tasks, because its topology does not fit the topics.
//!
//! It is reported at once, since a Streams client soon stops for some of these reasons, and withdrawn when the group is
//! ready. Internal topics are missing at every first start, so they count only if the broker fails to create them.

use super::text::truncate_name;
use super::{Finding, FindingKind, FindingStore};
use crate::coordinator::group::GroupEventKind;
use crate::coordinator::group::streams::StatusCode;

/// Enough for three topics with an error each.
const MAX_REASON_BYTES: usize = 1500;

pub(super) fn on_group_event(store: &mut FindingStore, group: &str, event: &GroupEventKind) {
    match event {
        GroupEventKind::TopologyNotReady(status) if status.code == StatusCode::MissingSourceTopics => {
            let remedy = "Create its source topics before the application starts, as with --topic, or correct their \
                          names. Kafka never creates a source topic, whatever auto.create.topics.enable says.";
            store.report(group, finding(group, &status.detail, remedy));
        }
        GroupEventKind::TopologyNotReady(status) if status.code == StatusCode::IncorrectlyPartitionedTopics => {
            let remedy = "Give topics that are joined the same number of partitions, or call repartition() before the \
                          join. If a source topic has gained partitions, delete the application's internal topics.";
            store.report(group, finding(group, &status.detail, remedy));
        }
        GroupEventKind::TopologyReady => store.withdraw(FindingKind::TopologyNotReady, group, "its topology is ready"),
        _ => {}
    }
}

pub(super) fn on_creation_failed(store: &mut FindingStore, group: &str, client_id: &str, reason: &str) {
    let group = truncate_name(group);
    let remedy = "The broker creates internal topics with the application's own ACLs, replication.factor and topic \
                  configs. Allow it to CREATE them, correct those settings, or start Ottla with more --brokers.";
    let reason = format!("Its internal topics are missing. {reason}");
    store.report(group, finding(group, &reason, remedy).with_client_id(client_id));
}

fn finding(group: &str, reason: &str, remedy: &str) -> Finding {
    // The error for a topic config repeats the client's value.
    let reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].replace(char::is_control, " ");
    let message = format!(
        "The Streams group {group:?} is not ready, so its members get no tasks. {}.",
        reason.trim_end_matches('.')
    );
    Finding::new(FindingKind::TopologyNotReady, message, remedy).with_group(group)
}
