//! Counts a shard's groups, members, offsets and bytes against the cluster-wide limits.

use super::{Group, Membership};
use crate::limit::{Limits, Usage};
use crate::wire::{ErrorCode, KafkaError};

/// One shard's part of each cluster-wide limit.
pub(super) struct ShardUsage {
    groups: Usage,
    members: Usage,
    offsets: Usage,
    pub bytes: Usage,
}

/// What one group counts against each limit.
#[derive(Clone, Copy, Default)]
pub(super) struct GroupUsage {
    pub groups: usize,
    pub members: usize,
    pub offsets: usize,
    pub bytes: usize,
}

impl ShardUsage {
    pub fn new(limits: &Limits) -> Self {
        Self {
            groups: limits.groups.new_usage(),
            members: limits.group_members.new_usage(),
            offsets: limits.committed_offsets.new_usage(),
            bytes: limits.coordinator_bytes.new_usage(),
        }
    }

    /// Fails if adding `more` would exceed the limit on groups, offsets or members. Bytes are checked separately.
    pub fn check_room_for(&self, more: GroupUsage) -> Result<(), KafkaError> {
        self.groups.check_room_for(more.groups)?;
        self.offsets.check_room_for(more.offsets)?;
        let full = |error| KafkaError { code: ErrorCode::GroupMaxSizeReached, ..error };
        self.members.check_room_for(more.members).map_err(full)
    }

    /// Updates the totals after one group's counts changed from `before` to `after`.
    pub fn replace(&mut self, before: GroupUsage, after: GroupUsage) {
        self.groups.replace(before.groups, after.groups);
        self.members.replace(before.members, after.members);
        self.offsets.replace(before.offsets, after.offsets);
        self.bytes.replace(before.bytes, after.bytes);
    }
}

impl Group {
    pub(super) fn usage(&self, id: &str) -> GroupUsage {
        let members = match &self.membership {
            Membership::Absent => 0,
            Membership::Classic(group) => group.member_count(),
            Membership::Consumer(group) => group.member_count(),
            Membership::Share(group) => group.members().len(),
            Membership::Streams(group) => group.members().len(),
        };
        let bytes = if self.has_no_state() { 0 } else { id.len() + self.membership_bytes + self.offsets.bytes() };
        GroupUsage { groups: usize::from(!self.has_no_state()), members, offsets: self.offsets.count(), bytes }
    }

    /// Recomputes the cached memory estimate of the group's members.
    pub(super) fn update_membership_bytes(&mut self) {
        self.membership_bytes = self.membership.estimate_bytes();
    }
}
