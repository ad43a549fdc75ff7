//! `topology-not-ready`: a Streams group gets no tasks, because its topology does not fit the topics, or it
//! refuses a member that has another topology.
//!
//! It is reported at once, since a Streams client soon stops for some of these reasons, and withdrawn when the group is
//! ready. Internal topics are missing at every first start, so they count only if the broker fails to create them.

use super::text::{shell_argument, truncate_name};
use super::{Finding, FindingKind, FindingStore};
use crate::coordinator::group::GroupEventKind;
use crate::coordinator::group::streams::StatusCode;

/// Enough for three topics with an error each.
const MAX_REASON_BYTES: usize = 1500;

pub(super) fn on_group_event(store: &mut FindingStore, group: &str, event: &GroupEventKind) {
    match event {
        GroupEventKind::TopologyNotReady(status) if status.code == StatusCode::MissingSourceTopics => {
            let remedy = format!(
                "Create its source topics before the application starts, as with --topic, or correct their names. Kafka \
                 never creates a source topic, whatever auto.create.topics.enable says. {}",
                how_to_change_topology(group)
            );
            store.report(group, finding(group, &status.detail, &remedy));
        }
        GroupEventKind::TopologyNotReady(status) if status.code == StatusCode::IncorrectlyPartitionedTopics => {
            let remedy = format!(
                "Give topics that are joined the same number of partitions, or call repartition() before the join. If a \
                 source topic has gained partitions, delete the application's internal topics. {}",
                how_to_change_topology(group)
            );
            store.report(group, finding(group, &status.detail, &remedy));
        }
        GroupEventKind::TopologyReady => store.withdraw(FindingKind::TopologyNotReady, group, "its topology is ready"),
        _ => {}
    }
}

pub(super) fn on_creation_failed(store: &mut FindingStore, group: &str, client_id: &str, reason: &str) {
    let group = truncate_name(group);
    let remedy = format!(
        "The broker creates internal topics with the application's own ACLs, replication.factor and topic configs. Allow \
         it to CREATE them, start Ottla with more --brokers, or correct those settings, which are part of the topology. {}",
        how_to_change_topology(group)
    );
    let reason = format!("Its internal topics are missing. {reason}");
    store.report(group, finding(group, &reason, &remedy).with_client_id(client_id));
}

pub(super) fn on_update_refused(store: &mut FindingStore, group: &str, client_id: &str) {
    let (group, client_id) = (truncate_name(group), truncate_name(client_id));
    let message = format!(
        "The Streams group {group:?} refused the client {client_id:?} with INVALID_REQUEST, because its topology is not \
         the one that the group began with."
    );
    let finding = Finding::new(FindingKind::TopologyNotReady, message, how_to_change_topology(group));
    store.report(group, finding.with_group(group).with_client_id(client_id));
}

fn how_to_change_topology(group: &str) -> String {
    format!(
        "Kafka refuses a changed topology, even in an empty group. To change it, stop the application and delete the group \
         with `ottla groups --delete --group {}`, which deletes its offsets too, or use a new application.id.",
        shell_argument(group, "GROUP")
    )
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
