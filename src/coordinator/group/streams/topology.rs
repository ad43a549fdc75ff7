//! A group's topology, like Kafka's `StreamsTopology`: the topics that each part of the application reads and writes.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::java::hash_map_order;
use crate::wire::{ErrorCode, KafkaError};

/// The most subtopologies, topics, topic configs and co-partition groups in one topology. The time to derive the
/// partition counts grows with its square, and the largest applications have a few hundred.
const MAX_ENTRIES: usize = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Topology {
    pub epoch: i32,
    /// Sorted by id.
    pub subtopologies: Vec<Subtopology>,
}

/// A part of the topology that only topics connect to the rest. It has one task for each partition of its sources.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Subtopology {
    pub id: Arc<str>,
    pub source_topics: Vec<Arc<str>>,
    pub state_changelog_topics: Vec<InternalTopic>,
    pub repartition_sink_topics: Vec<Arc<str>>,
    pub repartition_source_topics: Vec<InternalTopic>,
    pub copartition_groups: Vec<CopartitionGroup>,
}

/// A changelog or repartition topic, which the broker creates.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct InternalTopic {
    pub name: Arc<str>,
    /// It is 0 if the broker decides.
    pub partitions: i32,
    /// It is 0 or -1 for the broker's default.
    pub replication_factor: i16,
    pub configs: Vec<(Arc<str>, Arc<str>)>,
}

/// Topics that are joined, and so need the same number of partitions. Each is an index into a list of the subtopology.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CopartitionGroup {
    pub source_topics: Vec<i16>,
    /// Kafka stores these, and ignores them.
    pub source_topic_regex: Vec<i16>,
    pub repartition_source_topics: Vec<i16>,
}

impl Topology {
    pub fn new(epoch: i32, mut subtopologies: Vec<Subtopology>) -> Self {
        subtopologies.sort_by(|left, right| left.id.cmp(&right.id));
        Self { epoch, subtopologies }
    }

    /// Returns every topic that the topology names, some of them more than once.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.subtopologies.iter().flat_map(|it| it.required_topics().chain(&it.repartition_sink_topics))
    }

    /// Returns the topics that must exist before the group is ready.
    pub(super) fn required_topics(&self) -> BTreeSet<&str> {
        self.subtopologies.iter().flat_map(Subtopology::required_topics).map(|name| &**name).collect()
    }

    pub(super) fn subtopology(&self, id: &str) -> Option<&Subtopology> {
        self.subtopologies.binary_search_by(|it| (*it.id).cmp(id)).ok().map(|index| &self.subtopologies[index])
    }

    /// Returns the subtopologies in the order in which Kafka visits them, which can affect partition counts.
    pub(super) fn in_hash_order(&self) -> Vec<&Subtopology> {
        hash_map_order::sorted(&self.subtopologies, |subtopology| &subtopology.id)
    }

    /// Makes the one check that Kafka makes of a topology before it looks at any topic.
    pub(super) fn check_changelogs(&self) -> Result<(), KafkaError> {
        let mut changelogs = self.subtopologies.iter().flat_map(|it| &it.state_changelog_topics);
        match changelogs.find(|topic| topic.partitions != 0) {
            Some(InternalTopic { name, partitions, .. }) => Err(invalid_topology(format!(
                "Changelog topic {name} must have an undefined partition count, but it is set to {partitions}."
            ))),
            None => Ok(()),
        }
    }

    /// Rejects a topology that is too large, or that no Streams client sends and on which Kafka throws.
    pub(super) fn check_structure(&self) -> Result<(), KafkaError> {
        let entries: usize = self.subtopologies.iter().map(Subtopology::entry_count).sum();
        if entries > MAX_ENTRIES {
            return Err(invalid_topology(format!(
                "Ottla takes a topology of at most {MAX_ENTRIES} subtopologies, topics, topic configs and copartition \
                 groups, and this one has {entries}."
            )));
        }
        if self.epoch < 0 {
            return Err(invalid_topology("Topology epoch must be non-negative."));
        }
        if let Some(id) = first_duplicate(self.subtopologies.iter().map(|it| &it.id)) {
            return Err(invalid_topology(format!("Subtopology {id} is listed twice.")));
        }
        self.subtopologies.iter().try_for_each(Subtopology::check_structure)
    }
}

impl Subtopology {
    /// Returns the topics that the subtopology's tasks consume.
    pub(in crate::coordinator::group) fn input_topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.source_topics.iter().chain(self.repartition_source_topics.iter().map(|topic| &topic.name))
    }

    pub(super) fn internal_topics(&self) -> impl Iterator<Item = &InternalTopic> {
        self.repartition_source_topics.iter().chain(&self.state_changelog_topics)
    }

    /// Returns the topics of a co-partition group, with None for an index that is out of range.
    pub(super) fn copartitioned_topics<'a>(
        &'a self,
        group: &'a CopartitionGroup,
    ) -> impl Iterator<Item = Option<&'a Arc<str>>> {
        let position = |index: &i16| usize::try_from(*index).ok();
        let sources = group.source_topics.iter().map(move |index| self.source_topics.get(position(index)?));
        let repartitioned = group.repartition_source_topics.iter();
        sources.chain(repartitioned.map(move |index| Some(&self.repartition_source_topics.get(position(index)?)?.name)))
    }

    pub(super) fn entry_count(&self) -> usize {
        let internal = self.internal_topics().map(|topic| 1 + topic.configs.len());
        let copartitioned = self
            .copartition_groups
            .iter()
            .map(|it| 1 + it.source_topics.len() + it.source_topic_regex.len() + it.repartition_source_topics.len());
        1 + self.source_topics.len() + self.repartition_sink_topics.len() + internal.chain(copartitioned).sum::<usize>()
    }

    fn required_topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.source_topics.iter().chain(self.internal_topics().map(|topic| &topic.name))
    }

    fn check_structure(&self) -> Result<(), KafkaError> {
        let id = &self.id;
        if self.copartition_groups.iter().flat_map(|group| self.copartitioned_topics(group)).any(|it| it.is_none()) {
            return Err(invalid_topology(format!(
                "A copartition group of subtopology {id} has an index that is out of range."
            )));
        }
        for topics in [&self.repartition_source_topics, &self.state_changelog_topics] {
            if let Some(name) = first_duplicate(topics.iter().map(|topic| &topic.name)) {
                return Err(invalid_topology(format!("Topic {name} is listed twice in subtopology {id}.")));
            }
        }
        for InternalTopic { name, partitions, configs, .. } in self.internal_topics() {
            if *partitions < 0 {
                return Err(invalid_topology(format!("Topic {name} has the negative partition count {partitions}.")));
            }
            if let Some(key) = first_duplicate(configs.iter().map(|(key, _)| key)) {
                return Err(invalid_topology(format!("Topic {name} has the config {key} twice.")));
            }
        }
        Ok(())
    }
}

pub(crate) fn invalid_topology(message: impl Into<String>) -> KafkaError {
    KafkaError::new(ErrorCode::StreamsInvalidTopology, message)
}

pub(super) fn first_duplicate<T: Ord + Copy>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut seen = BTreeSet::new();
    items.into_iter().find(|item| !seen.insert(*item))
}
