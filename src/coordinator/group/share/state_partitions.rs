//! Which partitions a share group has state for: Kafka's `ShareGroupStatePartitionMetadata`.
//!
//! That state is in the share coordinator, so each change takes three steps. The group records its intent and returns a
//! [`StateChange`], the broker carries that out, and the group records the result. After a crash between them, the next
//! heartbeat or the repeated request finishes the work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use super::{ShareGroup, ShareGroupRecord};
use crate::coordinator::group::{Assignment, GroupContext};
use crate::coordinator::shard::MetadataView;
use crate::coordinator::share::UNINITIALIZED_START_OFFSET;
use crate::release::switches::share_groups::ADDED_PARTITIONS_START_AT_ZERO;
use crate::wire::{Offset, TopicId};

/// The start offset to give each of some share partitions.
pub(crate) type StartOffsets = BTreeMap<(TopicId, i32), Offset>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::coordinator::group) struct StatePartitions {
    pub initializing: Assignment,
    pub initialized: Assignment,
    pub deleting: BTreeSet<TopicId>,
    /// The name of each of those topics, which only the record needs.
    pub names: BTreeMap<TopicId, Arc<str>>,
}

/// Share partitions to initialize, each with its start offset, or to delete. Until it is dropped, the group's heartbeats
/// start no initialization, which could overtake it.
#[derive(Debug)]
pub(crate) struct StateChange<T = ()> {
    pub state_epoch: i32,
    pub partitions: BTreeMap<(TopicId, i32), T>,
    _in_progress: Arc<()>,
}

impl ShareGroup {
    pub fn initialized_partitions(&self) -> &Assignment {
        &self.state_partitions.initialized
    }

    /// Starts to initialize partitions, or to replace their state, at these start offsets.
    pub fn begin_initialization(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        start_offsets: StartOffsets,
    ) -> StateChange<Offset> {
        self.update_state_partitions(context, |state| {
            for partition @ (topic, _) in start_offsets.keys() {
                state.initializing.insert(*partition);
                state.deleting.remove(topic);
            }
        });
        self.new_state_change(start_offsets)
    }

    /// Makes partitions assignable, unless their deletion has begun since their initialization did.
    pub fn complete_initialization(&mut self, context: &mut GroupContext<'_, '_>, partitions: &[(TopicId, i32)]) {
        self.update_state_partitions(context, |state| {
            state.initialized.extend(partitions.iter().filter(|partition| state.initializing.remove(partition)));
        });
        if self.state_partitions.initializing.is_empty() && self.state_partitions.deleting.is_empty() {
            // Nothing is left to overtake, so the next heartbeat need not wait until this record is committed.
            self.state_change = Weak::new();
        }
    }

    /// Starts to delete the state of the topics that `should_delete` selects. An unfinished deletion has forgotten which
    /// partitions had state, so it is repeated for all of them.
    pub fn begin_deletion(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        should_delete: impl Fn(&TopicId) -> bool,
    ) -> StateChange {
        let before = self.state_partitions.clone();
        let topics = Vec::from_iter(before.names.keys().copied().filter(&should_delete));
        self.update_state_partitions(context, |state| {
            state.initializing.retain(|(topic, _)| !should_delete(topic));
            state.initialized.retain(|(topic, _)| !should_delete(topic));
            state.deleting.extend(&topics);
        });
        let topics = topics.into_iter().filter_map(|id| context.operation.metadata.topic_by_id(id));
        let partitions = topics.flat_map(|topic| (0..topic.partitions).map(move |index| (topic.id, index)));
        let with_state = partitions.filter(|partition @ (topic, _)| {
            before.deleting.contains(topic)
                || before.initialized.contains(partition)
                || before.initializing.contains(partition)
        });
        self.new_state_change(with_state.map(|partition| (partition, ())).collect())
    }

    pub fn complete_deletion(&mut self, context: &mut GroupContext<'_, '_>, topics: &BTreeSet<TopicId>) {
        self.update_state_partitions(context, |state| state.deleting.retain(|topic| !topics.contains(topic)));
    }

    /// The share coordinator deletes the state of such topics by itself.
    pub fn forget_deleted_topics(&mut self, context: &mut GroupContext<'_, '_>) {
        self.update_state_partitions(context, |_| {});
    }

    /// Starts to initialize the subscribed partitions that have no state, if there are any.
    pub(super) fn initialize_subscribed_partitions(
        &mut self,
        context: &mut GroupContext<'_, '_>,
    ) -> Option<StateChange<Offset>> {
        if self.has_all_state || self.state_change.strong_count() > 0 {
            return None;
        }
        let missing = self.partitions_without_state(context.operation.metadata);
        self.has_all_state = missing.is_empty();
        let start_offsets = missing.into_iter().map(|partition @ (topic, _)| {
            let is_added = self.initialized_partitions().of_topic(topic).next().is_some();
            let starts_at_zero = is_added && context.has(ADDED_PARTITIONS_START_AT_ZERO);
            (partition, if starts_at_zero { 0 } else { UNINITIALIZED_START_OFFSET })
        });
        let start_offsets = start_offsets.collect();
        (!self.has_all_state).then(|| self.begin_initialization(context, start_offsets))
    }

    pub(super) fn partitions_without_state(&self, metadata_view: &dyn MetadataView) -> Vec<(TopicId, i32)> {
        let topics = self.subscribed_topics().into_iter().filter_map(|name| metadata_view.topic(name));
        let partitions = topics.flat_map(|topic| (0..topic.partitions).map(move |index| (topic.id, index)));
        partitions.filter(|partition| !self.initialized_partitions().contains(partition)).collect()
    }

    /// Applies `update`, drops the topics that no longer exist, and writes the result if it is new.
    fn update_state_partitions(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        update: impl FnOnce(&mut StatePartitions),
    ) {
        let mut state = self.state_partitions.clone();
        update(&mut state);
        let StatePartitions { initializing, initialized, deleting, names } = &mut state;
        let topics = initializing.iter().chain(initialized.iter()).map(|(topic, _)| topic).chain(&*deleting);
        let existing =
            BTreeSet::from_iter(topics).into_iter().filter_map(|id| context.operation.metadata.topic_by_id(*id));
        *names = existing.map(|topic| (topic.id, topic.name.into())).collect();
        initializing.retain(|(topic, _)| names.contains_key(topic));
        initialized.retain(|(topic, _)| names.contains_key(topic));
        deleting.retain(|topic| names.contains_key(topic));
        if state != self.state_partitions {
            self.write(context, ShareGroupRecord::StatePartitions(Some(state)));
        }
    }

    fn new_state_change<T>(&mut self, partitions: BTreeMap<(TopicId, i32), T>) -> StateChange<T> {
        let in_progress = self.state_change.upgrade().unwrap_or_else(|| Arc::new(()));
        self.state_change = Arc::downgrade(&in_progress);
        StateChange { state_epoch: self.modern.group_epoch(), partitions, _in_progress: in_progress }
    }
}
