//! The part of a KIP-848 group that is not specific to consumers, like Kafka's `ModernGroup`. In Kafka, share groups
//! (KIP-932) are built on it too.
//!
//! A rebalance moves three epochs forward, one after the other:
//! 1. The **group epoch** is bumped when the members, their subscriptions or the subscribed topics change.
//! 2. The next heartbeat computes a target assignment, unless the last is younger than the assignment interval. The
//!    **assignment epoch** then becomes the group epoch.
//! 3. Each **member epoch** becomes the assignment epoch as that member reconciles with its target assignment.
//!
//! This module holds the state and writes no records. Each group type has its own records, and applies them by calling
//! the `set_` methods.

mod member;
mod metadata_hash;
pub(super) mod records;
mod target_assignment;
mod validation;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) use member::{
    CurrentAssignment, JOIN_GROUP_MEMBER_EPOCH, LEAVE_GROUP_MEMBER_EPOCH, LEAVE_GROUP_STATIC_MEMBER_EPOCH, MemberState,
    ModernGroupMember, ModernMemberMetadata, member_id_or_new,
};
pub(super) use metadata_hash::metadata_hash;
pub(super) use validation::{is_blank, unreleased_instance_id};

use super::Assignment;
use crate::wire::TopicId;

/// The epochs, the members and the target assignment of a group whose members have metadata of type `M`, and are
/// assigned partitions or tasks of type `K`.
#[derive(Clone, Default)]
pub(super) struct ModernGroup<M, K = (TopicId, i32)> {
    group_epoch: i32,
    /// The hash of the subscribed topics at the time when the group epoch was bumped.
    metadata_hash: i64,
    /// True if no topic has changed since `metadata_hash` was last checked against the cluster's metadata.
    is_metadata_current: bool,
    /// The group epoch for which the members' target assignments were computed.
    assignment_epoch: i32,
    /// When they were computed. It is 0 if that is not known.
    assignment_timestamp_ms: i64,
    members: BTreeMap<Arc<str>, ModernGroupMember<M, K>>,
}

impl<M: ModernMemberMetadata, K: Ord + Clone + Default + 'static> ModernGroup<M, K> {
    pub fn group_epoch(&self) -> i32 {
        self.group_epoch
    }

    pub fn assignment_epoch(&self) -> i32 {
        self.assignment_epoch
    }

    pub fn assignment_timestamp_ms(&self) -> i64 {
        self.assignment_timestamp_ms
    }

    pub fn members(&self) -> &BTreeMap<Arc<str>, ModernGroupMember<M, K>> {
        &self.members
    }

    /// Whether the target assignment is for the current group epoch, and every member has reconciled with it.
    pub fn is_stable(&self) -> bool {
        !self.needs_target_assignment()
            && self.members.values().all(|member| member.is_reconciled_to(self.assignment_epoch))
    }

    /// Returns the topics that members subscribe to by name, once for each subscriber.
    pub fn subscribed_topic_names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.members.values().flat_map(|member| member.metadata.subscribed_topic_names())
    }

    pub fn set_group_epoch(&mut self, group_epoch: i32, metadata_hash: i64) {
        self.group_epoch = group_epoch;
        self.metadata_hash = metadata_hash;
    }

    pub fn set_assignment_epoch(&mut self, assignment_epoch: i32, timestamp_ms: i64) {
        self.assignment_epoch = assignment_epoch;
        self.assignment_timestamp_ms = timestamp_ms;
    }

    /// Sets a member's metadata, adding the member if it is new. None removes the member.
    pub fn set_member_metadata(&mut self, member_id: Arc<str>, metadata: Option<M>) {
        match metadata {
            Some(metadata) => self.members.entry(member_id).or_default().metadata = metadata,
            None => _ = self.members.remove(&member_id),
        }
    }

    /// Sets a member's target assignment, or clears it for None. Setting it adds an unknown member, because after
    /// compaction a member's records can come in any order.
    pub fn set_target_assignment(&mut self, member_id: Arc<str>, target: Option<Assignment<K>>) {
        match target {
            Some(target) => self.members.entry(member_id).or_default().target = Some(target),
            None => _ = self.members.entry(member_id).and_modify(|member| member.target = None),
        }
    }

    /// Sets a member's current assignment, or clears it for None. Like `set_target_assignment`, it may add the member.
    pub fn set_current_assignment(&mut self, member_id: Arc<str>, current: Option<CurrentAssignment<K>>) {
        match current {
            Some(current) => self.members.entry(member_id).or_default().current = current,
            None => {
                _ = self.members.entry(member_id).and_modify(|member| member.current = CurrentAssignment::default())
            }
        }
    }
}
