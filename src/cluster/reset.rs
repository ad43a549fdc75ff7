//! What a cluster starts with, and going back to that while it runs.

use std::path::PathBuf;
use std::sync::Arc;

use super::{ControlError, Nodes, snapshot};
use crate::broker::{Broker, Exclusive, off_reactor};
use crate::config::{ConfigError, TopicSpec};
use crate::controller::{Layout, NewTopic, Record, Topic};
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch, TopicId};

pub(super) struct Origin {
    pub topics: Vec<TopicSpec>,
    /// A snapshot's directory, and the topics that it has.
    pub snapshot: Option<(PathBuf, Vec<Topic>)>,
}

impl Nodes {
    /// Deletes topics, groups, transactions, faults and findings, brings every broker back, and applies the origin again.
    /// Connections stay open. To their clients, the topics were deleted and made again.
    pub async fn reset(&self) -> Result<(), ControlError> {
        if let Some((dir, _)) = &self.origin.snapshot {
            snapshot::check(dir).map_err(|error| ControlError::Conflict(format!("nothing was reset: {error}")))?;
        }
        self.fabric.faults.clear(None);
        for id in self.nodes.keys() {
            self.revive(*id).await?;
        }
        // The evidence for a finding that is due is about to be deleted.
        self.review().await;
        let members = self.groups().await.into_values().flat_map(|group| group.members);
        let nodes = self.all_nodes().await;
        let brokers: Vec<_> = nodes.iter().flat_map(|node| &node.broker).collect();
        brokers.iter().for_each(|broker| broker.replicas.set_stalled(false));
        let refill = || -> anyhow::Result<()> {
            // Until the end, so that no client makes a topic of its own in the place of one of the origin's.
            let mut metadata = self.fabric.exclusive();
            self.delete_topics(&mut metadata)?;
            // Those who joined a moment ago are known only by their connections.
            let connected = brokers.iter().flat_map(|broker| broker.attendance.connected_members());
            self.fabric.orphans.add(members.map(|member| Box::from(&*member.id)).chain(connected));
            self.restore_topics(&mut metadata, &brokers)?;
            self.origin.create_topics(&mut metadata)
        };
        off_reactor(refill).map_err(|error| ControlError::Failed(error.context("cannot reset the cluster")))?;
        drop(nodes);
        self.clear_findings().await;
        self.expire_saved_members().await
    }

    /// Later partitions start above every leader epoch so far, since clients ignore metadata with a lower one.
    fn delete_topics(&self, metadata: &mut Exclusive<'_>) -> Result<(), KafkaError> {
        metadata.change(|draft| {
            let saved = self.origin.snapshot.iter().flat_map(|(_, topics)| topics);
            let partitions = draft.image.topics().chain(saved).flat_map(|topic| &topic.partitions);
            let latest = partitions.map(|partition| partition.leader_epoch).fold(draft.image.first_epoch, Ord::max);
            draft.records.push(Record::Reset { first_epoch: LeaderEpoch(latest.0 + 1) });
            draft.image.topics().for_each(|topic| draft.delete_topic(topic.id));
        })
    }

    /// Makes the snapshot's topics again, with new ids.
    fn restore_topics(&self, metadata: &mut Exclusive<'_>, brokers: &[&Arc<Broker>]) -> anyhow::Result<()> {
        let Some((dir, topics)) = &self.origin.snapshot else { return Ok(()) };
        let first_epoch = self.fabric.image().first_epoch;
        let renewed = |topic: &Topic| Topic { id: TopicId::random(&self.fabric.host.random), ..topic.clone() };
        let mut topics: Vec<_> = topics.iter().map(renewed).collect();
        topics.iter_mut().flat_map(|topic| &mut topic.partitions).for_each(|it| it.leader_epoch = first_epoch);
        for broker in brokers {
            snapshot::restore_replicas(dir, broker.replicas.dir())?;
            topics.iter().try_for_each(|topic| broker.replicas.open_ahead(topic, &broker.config()))?;
        }
        metadata.change(|draft| draft.records.extend(topics.into_iter().map(Record::from)))?;
        Ok(metadata.change(|draft| draft.follow_configs())?)
    }

    /// The members in a snapshot are gone, and would hold their partitions until their sessions end.
    pub(super) async fn expire_saved_members(&self) -> Result<(), ControlError> {
        if self.origin.snapshot.is_some() {
            for (id, _) in self.groups().await.iter().filter(|(_, group)| !group.members.is_empty()) {
                self.expire_group(id).await?;
            }
        }
        Ok(())
    }
}

impl Origin {
    /// Leaves alone those that exist.
    pub fn create_topics(&self, metadata: &mut Exclusive<'_>) -> anyhow::Result<()> {
        for spec in &self.topics {
            let topic = NewTopic {
                name: spec.name.clone(),
                layout: Layout {
                    partitions: spec.partitions,
                    replication_factor: spec.replicas,
                    assignments: Vec::new(),
                },
                configs: spec.configs.iter().map(|(name, value)| (name.clone(), Some(value.clone()))).collect(),
            };
            let outcome = metadata.change(|draft| draft.create_topic(&topic))?;
            if let Some(error) = outcome.err().filter(|error| error.code != ErrorCode::TopicAlreadyExists) {
                let remedy =
                    if error.code == ErrorCode::InvalidReplicationFactor { " Start more with --brokers." } else { "" };
                anyhow::bail!(ConfigError::new(format!("cannot create the topic {:?}: {error}{remedy}", spec.name)));
            }
        }
        Ok(())
    }
}
