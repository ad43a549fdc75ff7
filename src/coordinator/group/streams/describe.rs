//! StreamsGroupDescribe.

use std::sync::Arc;

use super::{
    ConfiguredTopology, MemberTaskOffsets, Status, StreamsGroup, StreamsMemberMetadata, Subtopology, Tasks, Topology,
};
use crate::coordinator::group::GroupState;
use crate::coordinator::shard::MetadataView;
use crate::wire::Offset;

/// One group in a StreamsGroupDescribe response.
#[derive(Debug)]
pub(crate) struct StreamsGroupDescription {
    pub state: GroupState,
    pub group_epoch: i32,
    pub assignment_epoch: i32,
    /// Its internal topics have their partition counts once the group is ready.
    pub topology: Option<Topology>,
    pub members: Vec<StreamsMemberDescription>,
}

#[derive(Debug)]
pub(crate) struct StreamsMemberDescription {
    pub member_id: Arc<str>,
    pub epoch: i32,
    pub metadata: StreamsMemberMetadata,
    pub task_offsets: MemberTaskOffsets,
    pub assigned: Tasks,
    pub target: Tasks,
}

impl StreamsGroup {
    /// Describes the group. What no record stores is taken from `latest`, the same group at the end of the log.
    pub fn describe(&self, latest: &Self, committed_offset: Offset) -> StreamsGroupDescription {
        let configured = latest.unstored.configured_topology.as_of(committed_offset).filter(|it| it.is_ready());
        let topology = self.topology.as_ref().map(|topology| Topology {
            epoch: topology.epoch,
            subtopologies: topology.subtopologies.iter().map(|it| describe_subtopology(it, configured)).collect(),
        });
        let members = self.members().iter().map(|(member_id, member)| StreamsMemberDescription {
            member_id: member_id.clone(),
            epoch: member.current.epoch,
            metadata: member.metadata.clone(),
            task_offsets: latest.unstored.task_offsets.get(member_id).cloned().unwrap_or_default(),
            assigned: member.current.assigned.clone(),
            target: member.target().clone(),
        });
        StreamsGroupDescription {
            state: self.state(),
            group_epoch: self.modern.group_epoch(),
            assignment_epoch: self.modern.assignment_epoch(),
            topology,
            members: members.collect(),
        }
    }

    /// Returns the status that the members of a group that is not ready get.
    pub fn not_ready_reason(&self, metadata_view: &dyn MetadataView) -> Option<String> {
        let detail = self.problem(metadata_view)?.detail;
        Some(match &self.unstored.creation_failure {
            Some(failure) => format!("{detail}; {failure}"),
            None => detail,
        })
    }

    /// Returns why the topology does not fit the topics, if the group is not ready.
    fn problem(&self, metadata_view: &dyn MetadataView) -> Option<Status> {
        let topology = self.topology.as_ref().filter(|_| self.state() == GroupState::NotReady)?;
        match self.unstored.configured_topology.latest() {
            Some(configured) => configured.problem.clone(),
            None => ConfiguredTopology::new(topology, 0, metadata_view).ok()?.problem,
        }
    }
}

/// Sorts a subtopology's topics by name. Those of a configured topology are also distinct.
fn describe_subtopology(subtopology: &Subtopology, configured: Option<&ConfiguredTopology>) -> Subtopology {
    let mut described = subtopology.clone();
    for names in [&mut described.source_topics, &mut described.repartition_sink_topics] {
        names.sort();
        if configured.is_some() {
            names.dedup();
        }
    }
    for topics in [&mut described.repartition_source_topics, &mut described.state_changelog_topics] {
        topics.sort_by(|left, right| left.name.cmp(&right.name));
        if let Some(configured) = configured {
            topics.iter_mut().for_each(|topic| *topic = configured.resolve(topic));
        }
    }
    described
}
