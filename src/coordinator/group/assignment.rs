//! A set of partitions, identified by topic id.

use std::collections::btree_set::Range;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};

use crate::coordinator::shard::{MetadataView, TopicSummary};
use crate::wire::TopicId;

/// A set of partitions, such as those that a member owns, should own or must revoke. In a Streams group, `K` is a task.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Assignment<K = (TopicId, i32)>(pub BTreeSet<K>);

impl<K: 'static> Assignment<K> {
    pub const EMPTY: &'static Self = &Self(BTreeSet::new());
}

impl<K: Ord> Assignment<K> {
    /// Whether a member that reported owning `owned` may still own any of these. One that reported nothing may.
    pub fn may_be_among(&self, owned: Option<&Self>) -> bool {
        owned.is_none_or(|owned| !owned.is_disjoint(self))
    }
}

impl Assignment {
    pub const fn new() -> Self {
        Self(BTreeSet::new())
    }

    pub fn from_topics(topics: impl IntoIterator<Item = (TopicId, impl IntoIterator<Item = i32>)>) -> Self {
        let partitions = topics.into_iter().flat_map(|(topic, numbers)| numbers.into_iter().map(move |n| (topic, n)));
        Self(partitions.collect())
    }

    pub fn of_topic(&self, topic: TopicId) -> Range<'_, (TopicId, i32)> {
        self.range((topic, i32::MIN)..=(topic, i32::MAX))
    }

    /// Whether the set has at least one partition of `topic`, and all of `partitions`.
    pub fn covers(&self, topic: TopicId, partitions: &[i32]) -> bool {
        self.of_topic(topic).next().is_some() && partitions.iter().all(|&partition| self.contains(&(topic, partition)))
    }

    pub fn by_topic(&self) -> BTreeMap<TopicId, Vec<i32>> {
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        self.iter().for_each(|&(topic, partition)| topics.entry(topic).or_default().push(partition));
        topics
    }

    /// Groups the partitions by topic, with the topic's name. Deleted topics have no name, and are left out.
    pub fn by_existing_topic<'a>(&self, metadata_view: &'a dyn MetadataView) -> Vec<(TopicSummary<'a>, Vec<i32>)> {
        let topics = self.by_topic().into_iter();
        topics.filter_map(|(id, partitions)| Some((metadata_view.topic_by_id(id)?, partitions))).collect()
    }
}

impl<K> Deref for Assignment<K> {
    type Target = BTreeSet<K>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K> DerefMut for Assignment<K> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
