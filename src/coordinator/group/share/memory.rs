//! What a share group counts against the cluster's limits, and what a request would add to that.

use super::{ShareGroup, ShareHeartbeatParams, ShareMemberMetadata};
use crate::coordinator::group::memory_limit::{PARTITION_BYTES, names_bytes};
use crate::coordinator::shard::MetadataView;
use crate::wire::TopicId;

/// What a request adds to a share group.
#[derive(Default)]
pub(in crate::coordinator::group) struct Growth {
    pub members: usize,
    /// The partitions that get their first state.
    pub partitions: usize,
    pub bytes: usize,
}

impl Growth {
    pub fn from_heartbeat(
        group: Option<&ShareGroup>,
        heartbeat: &ShareHeartbeatParams<'_>,
        metadata_view: &dyn MetadataView,
    ) -> Self {
        let known = group.and_then(|group| group.members().get(heartbeat.member_id)).map(|member| &member.metadata);
        let nobody = ShareMemberMetadata::default();
        let before = known.unwrap_or(&nobody);
        let is_applied = heartbeat.is_joining() || (known.is_some() && !heartbeat.is_leaving());
        let Some(after) = heartbeat.changed_metadata(before).filter(|_| is_applied) else { return Self::default() };

        let added = after.subscribed_topic_names.difference(&before.subscribed_topic_names);
        let topics = added.filter_map(|name| metadata_view.topic(name));
        let partitions = topics.flat_map(|topic| (0..topic.partitions).map(move |index| (topic.id, index)));
        let state = Self::from_partitions(group, partitions);
        let id_bytes = if known.is_none() { heartbeat.member_id.len() } else { 0 };
        let bytes = id_bytes + metadata_bytes(&after).saturating_sub(metadata_bytes(before)) + state.bytes;
        Self { members: known.is_none().into(), bytes, ..state }
    }

    pub fn from_partitions(group: Option<&ShareGroup>, partitions: impl Iterator<Item = (TopicId, i32)>) -> Self {
        let is_new = |partition: &_| {
            group
                .map(|it| &it.state_partitions)
                .is_none_or(|it| !it.initialized.contains(partition) && !it.initializing.contains(partition))
        };
        let partitions = partitions.filter(is_new).count();
        Self { members: 0, partitions, bytes: partitions * PARTITION_BYTES }
    }
}

impl ShareGroup {
    pub fn estimate_bytes(&self) -> usize {
        let members = self.members().iter().map(|(id, member)| {
            let partitions = member.target().len() + member.current.assigned.len();
            id.len() + metadata_bytes(&member.metadata) + partitions * PARTITION_BYTES
        });
        let state = &self.state_partitions;
        let names = state.names.values().map(|name| name.len());
        members.chain(names).sum::<usize>() + (state.initializing.len() + state.initialized.len()) * PARTITION_BYTES
    }
}

fn metadata_bytes(metadata: &ShareMemberMetadata) -> usize {
    metadata.client.id.len()
        + metadata.rack_id.as_deref().map_or(0, str::len)
        + names_bytes(&metadata.subscribed_topic_names)
}
