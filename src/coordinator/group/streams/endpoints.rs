//! Which partitions each endpoint can answer interactive queries for, like Kafka's `EndpointToPartitionsManager`.

use std::collections::BTreeSet;

use super::{Endpoint, StreamsGroup, TaskRole, Tasks};
use crate::coordinator::group::embedded_protocol::NamedPartitions;
use crate::coordinator::shard::MetadataView;

/// The endpoint of one member, with the input partitions of its tasks.
#[derive(Debug)]
pub(crate) struct EndpointPartitions {
    pub endpoint: Endpoint,
    pub active: NamedPartitions,
    pub standby: NamedPartitions,
}

impl StreamsGroup {
    pub(super) fn endpoint_partitions(&self, metadata_view: &dyn MetadataView) -> Vec<EndpointPartitions> {
        let endpoints = self.members().values().filter_map(|member| {
            Some(EndpointPartitions {
                endpoint: member.metadata.user_endpoint.clone()?,
                active: self.input_partitions(&member.current.assigned, TaskRole::Active, metadata_view),
                standby: self.input_partitions(&member.current.assigned, TaskRole::Standby, metadata_view),
            })
        });
        endpoints.collect()
    }

    /// Returns the partitions that the tasks in one role read. A topic may have fewer than its subtopology has tasks.
    pub fn input_partitions(&self, tasks: &Tasks, role: TaskRole, metadata_view: &dyn MetadataView) -> NamedPartitions {
        let mut topics = Vec::new();
        for (id, partitions) in tasks.list(role) {
            let subtopology = self.topology.as_ref().and_then(|topology| topology.subtopology(&id));
            for name in BTreeSet::from_iter(subtopology.into_iter().flat_map(|it| it.input_topics())) {
                let count = metadata_view.topic(name).map_or(0, |topic| topic.partitions);
                let existing = &partitions[..partitions.partition_point(|&partition| partition < count)];
                topics.extend((!existing.is_empty()).then(|| (name.clone(), existing.to_vec())));
            }
        }
        topics
    }
}
