//! Who may commit and fetch a Streams group's offsets.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{StreamsGroup, StreamsGroupMember, Subtopology, TaskId, TaskRole};
use crate::coordinator::group::{GroupContext, OffsetCommitParams};
use crate::wire::ErrorCode;

impl StreamsGroup {
    /// Checks that the sender of an offset commit is a member with a valid epoch, or may commit from outside.
    pub fn validate_offset_commit(
        &self,
        context: &GroupContext<'_, '_>,
        commit: &OffsetCommitParams<'_>,
    ) -> Result<(), ErrorCode> {
        let Some(member) = self.modern.committing_member(commit)? else { return Ok(()) };
        if !commit.is_transactional() && !commit.supports_member_epoch {
            return Err(ErrorCode::UnsupportedVersion);
        }
        let epoch = member.current.epoch;
        if commit.generation == epoch || (commit.generation < epoch && self.had_tasks_since(context, member, commit)) {
            return Ok(());
        }
        // Older producers understand only the classic protocol's errors.
        Err(if commit.supports_member_epoch { ErrorCode::StaleMemberEpoch } else { ErrorCode::IllegalGeneration })
    }

    pub fn validate_offset_fetch(&self, member_id: Option<&str>, epoch: i32) -> Result<(), ErrorCode> {
        match self.modern.fetching_member(member_id, epoch)? {
            Some(member) if member.current.epoch != epoch => Err(ErrorCode::StaleMemberEpoch),
            Some(_) | None => Ok(()),
        }
    }

    /// Returns the source and repartition topics that the group consumes. An empty group consumes none.
    pub fn subscribed_topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.subtopologies().iter().filter(|_| !self.is_empty()).flat_map(Subtopology::input_topics)
    }

    /// Whether the member has run the task of each committed partition since the epoch of the commit (KIP-1251).
    fn had_tasks_since(
        &self,
        context: &GroupContext<'_, '_>,
        member: &StreamsGroupMember,
        commit: &OffsetCommitParams<'_>,
    ) -> bool {
        let subtopologies = self.topology.iter().flat_map(|topology| topology.in_hash_order());
        let readers: BTreeMap<_, _> =
            subtopologies.flat_map(|it| it.input_topics().map(|name| (name, &it.id))).collect();
        let mut stored = commit.offsets.iter().filter(|(_, offset)| offset.has_valid_metadata(context.config));
        stored.all(|(partition, _)| {
            let task = readers.get(&partition.topic).map(|id| TaskId::new(id, partition.partition));
            let since = task.and_then(|task| member.current.assignment_epoch(&task.in_role(TaskRole::Active)));
            since.is_some_and(|epoch| epoch <= commit.generation)
        })
    }
}
