//! A member of a KIP-848 group, like Kafka's `ModernGroupMember`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::coordinator::group::Assignment;
use crate::host::Random;
use crate::wire::TopicId;

/// The member epoch that a member sends to join.
pub(in crate::coordinator::group) const JOIN_GROUP_MEMBER_EPOCH: i32 = 0;
/// The member epoch that a member sends to leave.
pub(in crate::coordinator::group) const LEAVE_GROUP_MEMBER_EPOCH: i32 = -1;

/// Sent by a static member that leaves temporarily. It keeps this epoch, and its assignment, until it rejoins or its
/// session expires.
pub(in crate::coordinator::group) const LEAVE_GROUP_STATIC_MEMBER_EPOCH: i32 = -2;

/// A member with metadata of type `M`, which is assigned partitions or tasks of type `K`. Each field is stored in a record of its own.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::coordinator::group) struct ModernGroupMember<M, K = (TopicId, i32)> {
    /// What the member reports about itself.
    pub metadata: M,
    /// The member's target assignment. None until the assignor has run with this member.
    pub target: Option<Assignment<K>>,
    pub current: CurrentAssignment<K>,
}

/// What a [`ModernGroup`](super::ModernGroup) needs from the metadata of a member.
pub(in crate::coordinator::group) trait ModernMemberMetadata: Default {
    /// It is empty for a member of a Streams group, whose topics are in the group's topology.
    fn subscribed_topic_names(&self) -> &BTreeSet<Arc<str>> {
        Assignment::EMPTY
    }

    /// Returns the `group.instance.id` of a static member.
    fn instance_id(&self) -> Option<&str>;
}

/// A member's epoch and the partitions that it has now.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::coordinator::group) struct CurrentAssignment<K = (TopicId, i32)> {
    pub epoch: i32,
    /// The epoch before `epoch`. It is still accepted from a member that missed the response with the new epoch.
    pub previous_epoch: i32,
    pub state: MemberState,
    pub assigned: Assignment<K>,
    /// Partitions that the member was told to revoke, and has not yet reported as revoked.
    pub pending_revocation: Assignment<K>,
    /// The member epoch in which each of those partitions was assigned (KIP-1251). It is empty where a release that does not
    /// track that wrote the record.
    pub assignment_epochs: BTreeMap<K, i32>,
}

/// How far a member has reconciled. The discriminants are stored in the record.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::coordinator::group) enum MemberState {
    #[default]
    Stable = 0,
    /// The member must revoke partitions, and stays at its epoch until it has.
    UnrevokedPartitions = 1,
    /// The member waits for partitions that other members have not yet revoked.
    UnreleasedPartitions = 2,
}

impl<K: Ord + Clone> CurrentAssignment<K> {
    /// Returns the epoch since which the member has had a partition, or None if it neither has it nor is revoking it.
    pub fn assignment_epoch(&self, partition: &K) -> Option<i32> {
        let is_held = self.assigned.contains(partition) || self.pending_revocation.contains(partition);
        is_held.then(|| self.assignment_epochs.get(partition).copied().unwrap_or(self.epoch.max(0)))
    }

    /// Sets the assignment epoch of each partition that is assigned or pending revocation.
    pub fn set_assignment_epochs(&mut self, epoch_of: impl Fn(&K) -> i32) {
        let held = self.assigned.iter().chain(self.pending_revocation.iter());
        self.assignment_epochs = held.map(|partition| (partition.clone(), epoch_of(partition))).collect();
    }
}

impl<M, K: Ord + Clone + 'static> ModernGroupMember<M, K> {
    /// Returns the member's target assignment, which is empty if none has been computed.
    pub fn target(&self) -> &Assignment<K> {
        self.target.as_ref().unwrap_or(Assignment::EMPTY)
    }

    /// Whether the member has all of its target assignment for `target_epoch`, and nothing else.
    pub fn is_reconciled_to(&self, target_epoch: i32) -> bool {
        self.current.state == MemberState::Stable && self.current.epoch == target_epoch
    }

    /// Returns the partitions that are in the member's target assignment but not in its current one.
    pub fn missing_partitions(&self) -> Assignment<K> {
        Assignment(&self.target().0 - &self.current.assigned.0)
    }
}

/// Returns the member id that the client sent, or a new one if it sent none. Like Kafka's, a new id is a UUID in
/// base64, the format of a topic id.
pub(in crate::coordinator::group) fn member_id_or_new(given: &str, random: &Random) -> Arc<str> {
    if given.is_empty() { TopicId::random(random).to_string().into() } else { given.into() }
}
