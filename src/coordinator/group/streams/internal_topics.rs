//! Fits a topology to the cluster's topics, like Kafka's `InternalTopicManager`: derives the partition counts of the
//! internal topics and the number of tasks, and finds what keeps the group from being ready.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::topology::invalid_topology;
use super::{InternalTopic, Status, StatusCode, Subtopology, Topology};
use crate::coordinator::shard::MetadataView;
use crate::java::hash_map_order;
use crate::wire::KafkaError;

/// How many topics a status names.
const MAX_NAMED_TOPICS: usize = 3;

/// What follows from a topology and the topics that exist. No record stores it.
#[derive(Debug, Default)]
pub(super) struct ConfiguredTopology {
    /// The hash of the topics that this was computed from.
    pub metadata_hash: i64,
    /// Why the group is not ready, or None if it is.
    pub problem: Option<Status>,
    /// The number of tasks of each subtopology. It is empty unless the group is ready.
    pub task_counts: BTreeMap<Arc<str>, i32>,
    /// The internal topics to create, each with its partition count.
    pub missing_topics: Vec<InternalTopic>,
    /// The partition counts that the broker has decided on for internal topics.
    decided: BTreeMap<Arc<str>, i32>,
}

/// Why the partition counts cannot be derived.
enum Failure {
    /// Other topics could make the group ready.
    NotReady(Status),
    /// The heartbeat fails.
    Invalid(KafkaError),
}

/// The partition counts during the computation. That of an existing topic takes precedence.
struct PartitionCounts<'a> {
    metadata_view: &'a dyn MetadataView,
    decided: BTreeMap<Arc<str>, i32>,
}

impl ConfiguredTopology {
    pub fn new(topology: &Topology, metadata_hash: i64, metadata_view: &dyn MetadataView) -> Result<Self, KafkaError> {
        match configure(topology, metadata_view) {
            Ok(configured) => Ok(Self { metadata_hash, ..configured }),
            Err(Failure::NotReady(status)) => Ok(Self { metadata_hash, problem: Some(status), ..Self::default() }),
            Err(Failure::Invalid(error)) => Err(error),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.problem.is_none()
    }

    /// Returns the problem, unless it is only that internal topics have yet to be created.
    pub fn configuration_error(&self) -> Option<&Status> {
        self.problem.as_ref().filter(|problem| problem.code != StatusCode::MissingInternalTopics)
    }

    /// Returns an internal topic as it is to be created.
    pub fn resolve(&self, topic: &InternalTopic) -> InternalTopic {
        let decided = self.decided.get(&topic.name).filter(|_| topic.partitions == 0);
        InternalTopic {
            name: topic.name.clone(),
            partitions: decided.copied().unwrap_or(topic.partitions),
            replication_factor: topic.replication_factor,
            configs: hash_map_order::sorted(topic.configs.iter().cloned(), |(key, _)| key),
        }
    }
}

fn configure(topology: &Topology, metadata_view: &dyn MetadataView) -> Result<ConfiguredTopology, Failure> {
    let subtopologies = topology.in_hash_order();
    let sources = subtopologies.iter().flat_map(|subtopology| &subtopology.source_topics);
    let missing: BTreeSet<_> = sources.filter(|name| metadata_view.topic(name).is_none()).collect();
    if !missing.is_empty() {
        let detail = format!("Source topics {} are missing.", summarize(missing.into_iter()));
        return Err(Failure::NotReady(Status::new(StatusCode::MissingSourceTopics, detail)));
    }

    let mut counts = PartitionCounts { metadata_view, decided: BTreeMap::new() };
    counts.decide_repartition_topics(&subtopologies)?;
    counts.enforce_copartitioning(&subtopologies)?;
    let mut task_counts = BTreeMap::new();
    let mut changelogs = BTreeMap::new();
    for subtopology in subtopologies {
        let tasks = subtopology.input_topics().map(|name| counts.get(name)).max();
        let tasks =
            tasks.ok_or_else(|| invalid(format!("No source topics found for subtopology {}", subtopology.id)))?;
        task_counts.insert(subtopology.id.clone(), tasks);
        changelogs.extend(subtopology.state_changelog_topics.iter().map(|topic| (topic.name.clone(), tasks)));
    }
    counts.decided.extend(changelogs);

    let configured = ConfiguredTopology { decided: counts.decided, ..ConfiguredTopology::default() };
    let missing_topics = missing_internal_topics(topology, &configured, metadata_view)?;
    if missing_topics.is_empty() {
        return Ok(ConfiguredTopology { task_counts, ..configured });
    }
    let detail = format!("Internal topics are missing: {}", summarize(missing_topics.iter().map(|topic| &topic.name)));
    let problem = Some(Status::new(StatusCode::MissingInternalTopics, detail));
    Ok(ConfiguredTopology { problem, missing_topics, ..configured })
}

/// Returns the internal topics that do not exist. Fails if one exists with another partition count.
fn missing_internal_topics(
    topology: &Topology,
    configured: &ConfiguredTopology,
    metadata_view: &dyn MetadataView,
) -> Result<Vec<InternalTopic>, Failure> {
    let internal = topology.subtopologies.iter().flat_map(Subtopology::internal_topics);
    let expected: BTreeMap<_, _> = internal.map(|topic| (&*topic.name, configured.resolve(topic))).collect();
    for name in hash_map_order::sorted(topology.required_topics(), |name| name) {
        if let Some((expected, found)) = expected.get(name).zip(metadata_view.topic(name))
            && expected.partitions != found.partitions
        {
            return Err(incorrectly_partitioned(format!(
                "Existing topic {name} has different number of partitions: expected {}, found {}",
                expected.partitions, found.partitions
            )));
        }
    }
    let mut missing = hash_map_order::sorted(expected.into_values(), |topic| &topic.name);
    missing.retain(|topic| metadata_view.topic(&topic.name).is_none());
    Ok(missing)
}

impl PartitionCounts<'_> {
    fn get(&self, name: &str) -> i32 {
        let existing = self.metadata_view.topic(name).map(|topic| topic.partitions);
        existing.or_else(|| self.decided.get(name).copied()).unwrap_or_default()
    }

    /// Gives each repartition topic without a count of its own the largest count among the topics that its writer reads.
    /// As in Kafka's `RepartitionTopics`, only those count that are known when the writer is first visited.
    fn decide_repartition_topics(&mut self, subtopologies: &[&Subtopology]) -> Result<(), Failure> {
        let repartitioned = || subtopologies.iter().flat_map(|subtopology| &subtopology.repartition_source_topics);
        let fixed = repartitioned().filter(|topic| topic.partitions != 0);
        self.decided.extend(fixed.map(|topic| (topic.name.clone(), topic.partitions)));
        let mut writers = subtopologies.to_vec();
        while !writers.is_empty() {
            let waiting = writers.len();
            writers.retain(|writer| !self.decide_sinks_of(writer));
            if writers.len() == waiting {
                return Err(invalid(
                    "Failed to compute number of partitions for all repartition topics. There may be loops in the \
                     topology that cannot be resolved.",
                ));
            }
        }
        if repartitioned().any(|topic| !self.decided.contains_key(&topic.name)) {
            return Err(invalid(
                "Failed to compute number of partitions for all repartition topics, because a repartition source topic \
                 is never used as a sink topic.",
            ));
        }
        Ok(())
    }

    /// Returns false if a sink has no count yet, and neither has any topic that `writer` reads.
    fn decide_sinks_of(&mut self, writer: &Subtopology) -> bool {
        let repartitioned = writer.repartition_source_topics.iter().filter_map(|topic| self.decided.get(&topic.name));
        let largest = repartitioned.copied().chain(writer.source_topics.iter().map(|name| self.get(name))).max();
        let Some(largest) = largest else {
            return writer.repartition_sink_topics.iter().all(|name| self.decided.contains_key(name));
        };
        for name in &writer.repartition_sink_topics {
            self.decided.entry(name.clone()).or_insert(largest);
        }
        true
    }

    /// Gives the repartition topics of each co-partition group one count, like Kafka's `CopartitionedTopicsEnforcer`.
    fn enforce_copartitioning(&mut self, subtopologies: &[&Subtopology]) -> Result<(), Failure> {
        let all = || subtopologies.iter().flat_map(|subtopology| &subtopology.repartition_source_topics);
        let repartitioned: BTreeSet<_> = all().map(|topic| &topic.name).collect();
        let fixed: BTreeSet<_> = all().filter(|topic| topic.partitions != 0).map(|topic| &topic.name).collect();
        for (subtopology, group) in
            subtopologies.iter().flat_map(|it| it.copartition_groups.iter().map(move |group| (it, group)))
        {
            let topics = subtopology.copartitioned_topics(group).flatten().map(|name| (name, self.get(name)));
            let (internal, external): (BTreeMap<_, _>, BTreeMap<_, _>) =
                topics.partition(|(name, _)| repartitioned.contains(name));
            let Some(&largest) = external.values().max().or(internal.values().max()) else { continue };
            let count = if !external.is_empty() {
                same_count(external.values().copied(), &external)?
            } else if !fixed.is_empty() {
                // Kafka compares all fixed topics of the topology, even those of other groups.
                same_count(fixed.iter().map(|name| self.get(name)), &internal)?
            } else {
                largest
            };
            for (name, own) in hash_map_order::sorted(internal, |(name, _)| name) {
                if own != count && fixed.contains(name) {
                    return Err(incorrectly_partitioned(format!(
                        "Number of partitions [{own}] of repartition topic [{name}] doesn't match number of partitions \
                         [{count}] of the source topic."
                    )));
                }
                self.decided.insert(name.clone(), count);
            }
        }
        Ok(())
    }
}

/// Returns the one value of `counts`. If they differ, the status lists `topics`.
fn same_count(mut counts: impl Iterator<Item = i32>, topics: &BTreeMap<&Arc<str>, i32>) -> Result<i32, Failure> {
    let first = counts.next().unwrap_or_default();
    if counts.all(|count| count == first) {
        return Ok(first);
    }
    let listed = Vec::from_iter(topics.iter().map(|(name, count)| format!("{name}={count}"))).join(", ");
    Err(incorrectly_partitioned(format!("Following topics do not have the same number of partitions: [{{{listed}}}]")))
}

fn summarize<'a>(names: impl ExactSizeIterator<Item = &'a Arc<str>>) -> String {
    let more = names.len().saturating_sub(MAX_NAMED_TOPICS);
    let named = Vec::from_iter(names.take(MAX_NAMED_TOPICS).map(|name| &**name)).join(", ");
    if more == 0 { named } else { format!("{named} and {more} additional topics") }
}

fn incorrectly_partitioned(detail: String) -> Failure {
    Failure::NotReady(Status::new(StatusCode::IncorrectlyPartitionedTopics, detail))
}

fn invalid(message: impl Into<String>) -> Failure {
    Failure::Invalid(invalid_topology(message))
}
