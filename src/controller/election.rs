//! Leader elections and ISR changes, like Kafka's `PartitionChangeBuilder`.
//!
//! The leader is elected from the ISR or, once the ISR is empty, from the eligible leader replicas (the ELR, KIP-966).
//! Members of both have every committed record. Without that feature, the ISR keeps its last member instead. Any other
//! choice is an unclean election, and may lose records.

use super::{MetadataRecord, MetadataTransaction, PartitionRegistration, TopicImage};
use crate::release::features::ELIGIBLE_LEADER_REPLICAS_VERSION;
use crate::wire::{BrokerId, ErrorCode, KafkaError, LeaderEpoch, TopicId};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Election {
    /// Keep the current leader if possible, and otherwise elect a replica that has every committed record.
    Online,
    /// Elect this broker if that loses no records.
    Preferred(BrokerId),
    /// Elect any live replica if no clean election is possible.
    Unclean,
}

/// A leader's request to shrink or expand its ISR, like Kafka's AlterPartition.
pub(crate) struct IsrChange {
    pub topic: TopicId,
    pub index: i32,
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: i32,
    pub isr: Vec<BrokerId>,
}

/// A change to one partition that is being built.
pub(super) struct PartitionChangeBuilder<'a> {
    pub topic: &'a TopicImage,
    pub index: i32,
    pub before: &'a PartitionRegistration,
    pub after: PartitionRegistration,
    pub election: Election,
    pub fencing_change: Option<FencingChange>,
}

/// A broker that the same metadata transaction fences or unfences, which the image does not show yet.
#[derive(Clone, Copy)]
pub(super) enum FencingChange {
    Fence(BrokerId),
    Unfence(BrokerId),
}

impl<'a> MetadataTransaction<'a> {
    pub fn alter_isr(&mut self, change: &IsrChange) -> Result<(), ErrorCode> {
        let topic = self.image.topic_by_id(change.topic).ok_or(ErrorCode::UnknownTopicId)?;
        let state = topic.partition(change.index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        if (state.leader_epoch, state.partition_epoch) != (change.leader_epoch, change.partition_epoch) {
            return Err(ErrorCode::InvalidUpdateVersion);
        }
        if !change.isr.iter().all(|replica| self.image.is_up(*replica)) {
            return Err(ErrorCode::IneligibleReplica);
        }
        let mut builder = self.partition_change(topic, change.index, state);
        builder.after.isr = change.isr.clone();
        self.record_partition_change(builder);
        Ok(())
    }

    /// Runs an election that an administrator requested, as with ElectLeaders. If `election` is None, it elects the
    /// preferred replica.
    pub fn elect_leader(&mut self, name: &str, index: i32, election: Option<Election>) -> Result<(), KafkaError> {
        let unknown = |message| KafkaError::new(ErrorCode::UnknownTopicOrPartition, message);
        let topic = self.image.topic(name).ok_or_else(|| unknown(format!("No such topic as {name}")))?;
        let state = topic.partition(index).ok_or_else(|| unknown(format!("No such partition as {name}-{index}")))?;
        let election = election.unwrap_or(Election::Preferred(state.replicas[0]));
        let (needed, failure) = match election {
            Election::Preferred(broker) => (state.leader != Some(broker), ErrorCode::PreferredLeaderNotAvailable),
            _ => (state.leader.is_none(), ErrorCode::EligibleLeadersNotAvailable),
        };
        if !needed {
            return Err(KafkaError::with_default_message(ErrorCode::ElectionNotNeeded));
        }
        let changed = self
            .record_partition_change(PartitionChangeBuilder { election, ..self.partition_change(topic, index, state) });
        if changed { Ok(()) } else { Err(KafkaError::with_default_message(failure)) }
    }

    /// Moves each partition's leadership back to its preferred replica, if that replica is in sync.
    pub fn elect_preferred_leaders(&mut self) {
        self.change_partitions(|builder| {
            builder.election = Election::Preferred(builder.before.replicas[0]);
            builder.before.leader != builder.before.replicas.first().copied()
        });
    }

    /// Re-evaluates the partitions that a config change can affect. The change may allow an unclean election. It may
    /// also lower the minimum ISR, so that the high watermark advances without the ELR, which must then be cleared.
    pub fn reevaluate_partitions(&mut self) {
        self.change_partitions(|builder| builder.before.leader.is_none() || !builder.before.elr.is_empty());
    }

    /// Follows a config change. Kafka leaves an unclean election that the change allows to its periodic check, and so
    /// does `--strict`.
    pub(super) fn reevaluate_after_config_change(&mut self) {
        if !self.image.broker_defaults.is_strict() {
            return self.reevaluate_partitions();
        }
        self.change_partitions(|builder| {
            builder.election = Election::Online;
            !builder.before.elr.is_empty()
        });
    }

    /// Calls `edit` with a new change for each partition, and records the changes for which it returns true.
    pub(super) fn change_partitions(&mut self, mut edit: impl FnMut(&mut PartitionChangeBuilder<'a>) -> bool) {
        for topic in self.image.topics() {
            for (index, state) in topic.indexed_partitions() {
                let mut builder = self.partition_change(topic, index, state);
                if edit(&mut builder) {
                    self.record_partition_change(builder);
                }
            }
        }
    }

    pub(super) fn partition_change(
        &self,
        topic: &'a TopicImage,
        index: i32,
        before: &'a PartitionRegistration,
    ) -> PartitionChangeBuilder<'a> {
        let election = if self.image.allows_unclean_election(topic) { Election::Unclean } else { Election::Online };
        PartitionChangeBuilder { topic, index, before, after: before.clone(), election, fencing_change: None }
    }

    /// Completes a change: finishes a reassignment, updates the ELR, elects a leader and bumps the epochs. Adds a
    /// record and returns true if the partition changed.
    pub(super) fn record_partition_change(&mut self, mut builder: PartitionChangeBuilder<'_>) -> bool {
        builder.complete_reassignment();
        // An ISR that was emptied while the feature was on keeps its ELR until it has a leader again.
        let has_elr = self.image.feature_level(ELIGIBLE_LEADER_REPLICAS_VERSION) > 0 || builder.before.isr.is_empty();
        if has_elr {
            builder.update_elr();
        } else if builder.after.isr.is_empty() {
            builder.after.isr.clone_from(&builder.before.isr);
        }
        let fencing_change = builder.fencing_change;
        builder.choose_leader(|broker| match fencing_change {
            Some(FencingChange::Fence(id)) if id == broker => false,
            Some(FencingChange::Unfence(id)) if id == broker => true,
            _ => self.image.is_up(broker),
        });
        let PartitionChangeBuilder { topic, index, before, mut after, .. } = builder;
        if after.isr.len() >= self.image.min_isr(topic).min(after.replicas.len()) {
            after.elr.clear();
        }
        if !has_elr {
            after.elr.clear();
            after.last_known_leader = None;
        }
        debug_assert!(after.leader.is_none_or(|leader| after.isr.contains(&leader)), "the leader is not in the ISR");
        debug_assert!(!after.elr.iter().any(|replica| after.isr.contains(replica)), "the ELR overlaps the ISR");
        if after == *before {
            return false;
        }
        let lost_a_replica = before.replicas.iter().any(|replica| !after.replicas.contains(replica));
        after.leader_epoch.0 += i32::from(after.leader != before.leader || lost_a_replica);
        after.partition_epoch += 1;
        self.records.push(MetadataRecord::PartitionChange { topic: topic.id, index, state: after });
        true
    }
}

impl PartitionChangeBuilder<'_> {
    /// Adds the replicas that leave the ISR to the ELR. They miss no committed record while the ISR is below its
    /// minimum, because the high watermark does not advance then.
    fn update_elr(&mut self) {
        let PartitionRegistration { isr, elr, replicas, .. } = &mut self.after;
        elr.extend(&self.before.isr);
        elr.retain(|replica| !isr.contains(replica) && replicas.contains(replica));
        elr.sort();
        elr.dedup();
    }

    fn choose_leader(&mut self, is_up: impl Fn(BrokerId) -> bool) {
        let state = &mut self.after;
        let safe = if state.isr.is_empty() { &state.elr } else { &state.isr };
        let preferred = if let Election::Preferred(broker) = self.election { Some(broker) } else { None };
        let mut candidates = preferred.into_iter().chain(state.leader).chain(state.replicas.iter().copied());
        let clean = candidates.find(|broker| safe.contains(broker) && is_up(*broker));
        let last_resort = state.last_known_leader.filter(|broker| safe.is_empty() && is_up(*broker));
        let any = state.replicas.iter().copied().find(|broker| self.election == Election::Unclean && is_up(*broker));

        let leader = clean.or(last_resort).or(any);
        if let Some(leader) = leader.filter(|leader| !state.isr.contains(leader)) {
            state.isr = vec![leader];
            state.elr.retain(|replica| clean.is_some() && *replica != leader);
        }
        state.last_known_leader = if leader.is_none() { state.last_known_leader.or(state.leader) } else { None };
        state.leader = leader;
    }
}
