//! Splits the partitions of OffsetCommit, TxnOffsetCommit and OffsetDelete into those that go to the group coordinator
//! and those that fail before it, and merges the results again.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::TopicKey;
use crate::api::convert::error_code_of;
use crate::api::{AclOperation, RequestContext, Resource};
use crate::wire::{ErrorCode, TopicPartition};

/// A topic, with the index and the error code of each of its partitions.
pub(in crate::api) type TopicErrorCodes<'a> = (TopicKey<'a>, Vec<(i32, i16)>);

/// A request's partitions, split into accepted and rejected. `P` is the request's type for a partition.
pub(in crate::api) struct PartitionFilter<'a, P> {
    index_of: fn(&P) -> i32,
    rejected: Vec<TopicErrorCodes<'a>>,
    /// Each topic with its name.
    accepted: Vec<(TopicKey<'a>, Arc<str>, Vec<&'a P>)>,
}

impl<'a, P> PartitionFilter<'a, P> {
    /// Rejects the partitions that do not exist or that the client is not authorized for, and accepts the others.
    pub fn new(
        context: &RequestContext<'_>,
        topics: impl Iterator<Item = (TopicKey<'a>, &'a Vec<P>)>,
        index_of: fn(&P) -> i32,
    ) -> Self {
        let image = context.broker.image();
        let mut filter = Self { index_of, rejected: Vec::new(), accepted: Vec::new() };
        for (key, partitions) in topics {
            let resolved = key.resolve(&image);
            let check = |index| {
                let (name, topic) = resolved?;
                context.authorize_partition(name, index)?;
                topic.and_then(|topic| topic.partition(index)).map(drop).ok_or(ErrorCode::UnknownTopicOrPartition)
            };
            let (accepted, rejected): (Vec<_>, Vec<_>) = partitions.iter().partition(|it| check(index_of(it)).is_ok());
            let topic = resolved.ok().and_then(|(_, topic)| topic);
            let is_hidden = |name| {
                partitions.is_empty() && !context.session.is_authorized(AclOperation::Read, Resource::Topic(name))
            };
            if !rejected.is_empty() || topic.is_none_or(|topic| is_hidden(&topic.name)) {
                let codes = rejected.iter().map(|it| (index_of(it), error_code_of(&check(index_of(it)))));
                filter.rejected.push((key, codes.collect()));
            }
            if let Some(topic) = topic.filter(|_| !accepted.is_empty()) {
                filter.accepted.push((key, topic.name.clone(), accepted));
            }
        }
        if context.broker.group_coordinator_config.is_old_coordinator() {
            filter.remove_repetitions();
        }
        filter
    }

    /// Keeps one entry for each accepted topic, and the last for each of its partitions.
    fn remove_repetitions(&mut self) {
        let mut topics = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (key, name, partitions) in std::mem::take(&mut self.accepted) {
            topics.entry((key, name)).or_default().extend(partitions.into_iter().map(|it| ((self.index_of)(it), it)));
        }
        let topics =
            topics.into_iter().map(|((key, name), partitions)| (key, name, partitions.into_values().collect()));
        self.accepted = topics.collect();
    }

    /// Returns the partitions that go to the coordinator.
    pub fn accepted(&self) -> impl Iterator<Item = (TopicPartition, &'a P)> {
        self.accepted.iter().flat_map(move |(_, name, partitions)| {
            partitions.iter().map(move |&it| (TopicPartition::new(name.clone(), (self.index_of)(it)), it))
        })
    }

    /// Returns the error code of every partition, the rejected ones first. `outcomes` has the coordinator's result for
    /// each accepted partition, or one error for all.
    pub fn merge_results(self, outcomes: Result<Vec<Result<(), ErrorCode>>, ErrorCode>) -> Vec<TopicErrorCodes<'a>> {
        let shared_code = error_code_of(&outcomes);
        let mut codes = outcomes.iter().flatten().map(error_code_of);
        let from_coordinator = self.accepted.into_iter().map(|(key, _, partitions)| {
            let partitions = partitions.iter().map(|it| ((self.index_of)(it), codes.next().unwrap_or(shared_code)));
            (key, partitions.collect())
        });
        // Kafka merges a repeated topic into one entry only if some partition was rejected.
        if self.rejected.is_empty() {
            from_coordinator.collect()
        } else {
            merge_topics(self.rejected.into_iter().chain(from_coordinator))
        }
    }
}

fn merge_topics<'a>(topics: impl Iterator<Item = TopicErrorCodes<'a>>) -> Vec<TopicErrorCodes<'a>> {
    let mut merged = Vec::<TopicErrorCodes<'a>>::new();
    let mut positions = BTreeMap::new();
    for (key, partitions) in topics {
        let position = *positions.entry(key).or_insert(merged.len());
        match merged.get_mut(position) {
            Some((_, earlier)) => earlier.extend(partitions),
            None => merged.push((key, partitions)),
        }
    }
    merged
}
