//! Estimates the memory of a Streams group for `ottla.max.coordinator.bytes`, and what a heartbeat adds to it.

use super::{
    AssignmentConfigs, ConfiguredTopology, StreamsGroup, StreamsHeartbeatParams, StreamsMemberMetadata, Subtopology,
    TaskId, TaskOffsets, Topology,
};

/// The overhead of one name or other entry in a list, on top of its text.
const ENTRY_BYTES: usize = 64;
/// A task of a target assignment is also in the refined one, and a task of a current assignment in `TaskProcesses`.
const TASK_BYTES: usize = 2 * ENTRY_BYTES;

impl StreamsGroup {
    pub fn estimate_bytes(&self) -> usize {
        let members = self.members().iter().map(|(id, member)| id.len() + metadata_bytes(&member.metadata));
        // A heartbeat that fails may leave offsets under an id that is no member's.
        let reported = self.unstored.task_offsets.iter().map(|(id, it)| {
            let id_bytes = if self.members().contains_key(id) { 0 } else { ENTRY_BYTES + id.len() };
            id_bytes + tasks_bytes(it.offsets.keys().chain(it.end_offsets.keys()))
        });
        self.topology.as_deref().map_or(0, topology_bytes)
            + self.assigned_bytes()
            + members.chain(reported).sum::<usize>()
    }

    /// Returns the growth from a member's `updated` metadata, and from the task offsets that it reports.
    pub(super) fn member_growth(
        &self,
        heartbeat: &StreamsHeartbeatParams<'_>,
        known: Option<&StreamsMemberMetadata>,
        updated: &StreamsMemberMetadata,
    ) -> usize {
        let member_id = heartbeat.member.member_id;
        let reported = self.unstored.task_offsets.get(member_id);
        let growth = |sent: &Option<Vec<(TaskId, i64)>>, stored: Option<&TaskOffsets>| {
            let Some(sent) = sent else { return 0 };
            let stored = tasks_bytes(stored.into_iter().flat_map(TaskOffsets::keys));
            tasks_bytes(sent.iter().map(|(task, _)| task)).saturating_sub(stored)
        };
        let id_bytes = if known.is_none() { member_id.len() } else { 0 };
        id_bytes
            + metadata_bytes(updated).saturating_sub(known.map_or(0, metadata_bytes))
            + growth(&heartbeat.task_offsets, reported.map(|it| &it.offsets))
            + growth(&heartbeat.task_end_offsets, reported.map(|it| &it.end_offsets))
    }

    /// Returns the growth from a new topology, and from the tasks that other topics or more standbys bring. Each task is
    /// in a target assignment and in a current one.
    pub(super) fn topology_growth(
        &self,
        topology: &Topology,
        configured: &ConfiguredTopology,
        configs: &AssignmentConfigs,
    ) -> usize {
        let is_known = self.topology.is_some();
        if is_known
            && configured.metadata_hash == self.modern.metadata_hash()
            && self.assignment_configs.as_ref() == Some(configs)
            && !self.is_empty()
        {
            return 0;
        }
        let planned = topology.subtopologies.iter().map(|subtopology| {
            let standbys = if subtopology.state_changelog_topics.is_empty() { 0 } else { configs.num_standby_replicas };
            let tasks = configured.task_counts.get(&subtopology.id).map_or(0, |count| *count as usize);
            (2 * tasks * TASK_BYTES).saturating_mul(1 + standbys.max(0) as usize)
        });
        let tasks = planned.fold(0, usize::saturating_add).saturating_sub(self.assigned_bytes());
        if is_known { tasks } else { tasks.saturating_add(topology_bytes(topology)) }
    }

    /// A task in an assignment shares the text of its subtopology's id.
    fn assigned_bytes(&self) -> usize {
        let members = self.members().values();
        let tasks =
            members.map(|it| it.target().len() + it.current.assigned.len() + it.current.pending_revocation.len());
        tasks.sum::<usize>() * TASK_BYTES
    }
}

fn topology_bytes(topology: &Topology) -> usize {
    let subtopologies = || topology.subtopologies.iter();
    let configs = subtopologies().flat_map(Subtopology::internal_topics).flat_map(|topic| &topic.configs);
    let text = topology.topics().map(|name| name.len()).chain(configs.map(|(key, value)| key.len() + value.len()));
    // The configured topology has a second copy of the entries.
    subtopologies().map(|it| it.id.len() + 2 * it.entry_count() * ENTRY_BYTES).chain(text).sum()
}

fn metadata_bytes(metadata: &StreamsMemberMetadata) -> usize {
    let host = metadata.user_endpoint.as_ref().map(|endpoint| &endpoint.host);
    let optional = [metadata.instance_id.as_ref(), metadata.rack_id.as_ref(), host].into_iter().flatten();
    let names = optional.chain([&metadata.client.id, &metadata.process_id]).map(|name| name.len());
    names.chain(metadata.client_tags.iter().map(|(key, value)| ENTRY_BYTES + key.len() + value.len())).sum()
}

fn tasks_bytes<'a>(tasks: impl Iterator<Item = &'a TaskId>) -> usize {
    tasks.map(|task| ENTRY_BYTES + task.subtopology_id.len()).sum()
}
