//! `stale-read`: a client was answered before a change that had been acknowledged reached the broker.

use std::sync::Arc;

use super::lru_map::LruMap;
use super::text::{shell_argument, truncate_name};
use super::{Finding, FindingKind, FindingStore};
use crate::controller::{PendingChange, TopicChange};
use crate::fault::api_name;
use crate::wire::TopicPartition;

#[derive(Default)]
pub(super) struct StaleReadRule {
    /// Nobody was told that these topics exist, so nobody can have counted on it.
    auto_created: LruMap<Arc<str>, ()>,
}

impl StaleReadRule {
    pub fn on_auto_created(&mut self, topic: &str) {
        self.auto_created.put(topic.into(), ());
    }

    pub fn remove_topic(&mut self, topic: &str) {
        self.auto_created.pop(topic);
    }

    pub fn on_stale_metadata(&self, store: &mut FindingStore, client_id: &str, api_key: i16, change: &PendingChange) {
        if matches!(change, PendingChange::Topic(name, TopicChange::Creation) if self.auto_created.contains(name)) {
            return;
        }
        let client_id = truncate_name(client_id);
        let (what, until) = describe(change);
        let message = format!(
            "The client {client_id:?} sent {} after {what} was acknowledged and before it reached the brokers, and was \
             answered as before the change.",
            api_name(api_key)
        );
        let remedy = format!("Kafka has the same race. Unless the client repeats the request, wait until {until}.");
        let finding = Finding::new(FindingKind::StaleRead, message, remedy).with_client_id(client_id);
        let finding = match change {
            PendingChange::Topic(name, _) => finding.with_topic(name),
            PendingChange::GroupConfigs(id) => finding.with_group(id),
            _ => finding,
        };
        store.report(format!("{client_id}: {what}"), finding);
    }
}

pub(super) fn on_end_offset_before_marker(store: &mut FindingStore, client_id: &str, partition: &TopicPartition) {
    let client_id = truncate_name(client_id);
    let message = format!(
        "The client {client_id:?} asked for the end offset of {partition} after the end of a transaction was \
         acknowledged and before its marker was written, and was answered as if it were still open."
    );
    let remedy = "Kafka has the same race. Unless the client repeats the request, wait until the end offset is the \
                  same under read_committed and read_uncommitted.";
    let finding = Finding::new(FindingKind::StaleRead, message, remedy);
    let subject = format!("{client_id}: a marker in {:?}", partition.topic);
    store.report(subject, finding.with_client_id(client_id).with_topic(&partition.topic));
}

/// Returns the name of a change, and the condition under which it is in force.
fn describe(change: &PendingChange) -> (String, String) {
    let of_topic = |name: &str, what: &str, until: &str| (format!("{what} the topic {name:?}"), until.to_owned());
    let of_cluster = |what: &str, api: &str| (format!("a change to {what}"), format!("{api} shows the change"));
    match change {
        PendingChange::Topic(name, TopicChange::Creation) => {
            let until = format!("the topic is listed, as `ottla wait topic {}` does", shell_argument(name, "NAME"));
            of_topic(name, "the creation of", &until)
        }
        PendingChange::Topic(name, TopicChange::Deletion) => {
            of_topic(name, "the deletion of", "the topic is no longer listed")
        }
        PendingChange::Topic(name, TopicChange::NewPartitions) => {
            of_topic(name, "the growth of", "the new partitions are listed")
        }
        PendingChange::Topic(name, TopicChange::Placement) => {
            of_topic(name, "an election or a reassignment in", "Metadata shows the change")
        }
        PendingChange::Topic(name, TopicChange::Configs) => {
            of_topic(name, "a change to the configs of", "DescribeConfigs shows the change")
        }
        PendingChange::GroupConfigs(id) => {
            of_cluster(&format!("the configs of the group {:?}", truncate_name(id)), "DescribeConfigs")
        }
        PendingChange::ClusterConfigs => of_cluster("the cluster's configs", "DescribeConfigs"),
        PendingChange::Acls => of_cluster("the ACLs", "DescribeAcls"),
        PendingChange::Users => of_cluster("the SCRAM users", "DescribeUserScramCredentials"),
        PendingChange::Quotas => of_cluster("the quotas", "DescribeClientQuotas"),
    }
}
