//! Reconciliation: moves a member from its current assignment to its target assignment, like Kafka's
//! `CurrentAssignmentBuilder`.
//!
//! A partition changes owner in two steps. Its old owner is told to revoke it, and confirms in a later heartbeat. Only
//! then is it assigned to its new owner.

use std::sync::Arc;

use super::member_timers::update_rebalance_timeout;
use super::{ConsumerGroup, ConsumerGroupMember, ConsumerGroupRecord};
use crate::coordinator::group::modern::{CurrentAssignment, MemberState};
use crate::coordinator::group::{Assignment, GroupContext, GroupEventKind};
use crate::release::switches::groups::{
    ASSIGNMENTS_ARE_BATCHED, COMMITS_ARE_FENCED_BY_ASSIGNMENT_EPOCH, REVOCATION_BUMPS_MEMBER_EPOCH,
};

impl ConsumerGroup {
    /// Moves a member one step towards its target assignment. `owned` is what it reported owning, if it reported
    /// anything. `subscription_changed` says whether the same request changed its topics or its regular expression.
    pub fn reconcile(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        member_id: &Arc<str>,
        owned: Option<&Assignment>,
        subscription_changed: bool,
    ) {
        let Some(member) = self.members().get(member_id) else { return };
        let previous = &member.current;
        let must_wait = member.is_reconciled_to(self.modern.assignment_epoch())
            || (previous.state == MemberState::UnrevokedPartitions && previous.pending_revocation.may_be_among(owned));
        let mut current = if !must_wait {
            self.next_assignment(context, member_id, member, owned)
        } else if subscription_changed && context.has(ASSIGNMENTS_ARE_BATCHED) {
            keep_only(previous, self.subscribed_part(context, member, &previous.assigned), owned)
        } else {
            return;
        };
        if context.has(COMMITS_ARE_FENCED_BY_ASSIGNMENT_EPOCH) {
            // A partition that comes back after its revocation is a new one.
            let (epoch, revoking) = (current.epoch, current.pending_revocation.clone());
            current.set_assignment_epochs(|partition| {
                let is_kept = previous.assigned.contains(partition) || revoking.contains(partition);
                previous.assignment_epoch(partition).filter(|_| is_kept).unwrap_or(epoch)
            });
        }
        if current != *previous {
            self.write_current_assignment(context, member_id, current);
            if self.modern.is_stable() {
                context.emit_event(GroupEventKind::RebalanceEnded {
                    generation: self.group_epoch(),
                    members: self.members().len(),
                });
            }
        }
    }

    /// Returns the partitions of a member's target assignment that other members still own or have yet to revoke.
    pub(super) fn unreleased_partitions(&self, member_id: &Arc<str>, member: &ConsumerGroupMember) -> Assignment {
        let missing = member.missing_partitions();
        let others = self.members().iter().filter(|(other_id, _)| *other_id != member_id);
        let held = others.flat_map(|(_, other)| [&other.current.assigned, &other.current.pending_revocation]);
        Assignment(held.flat_map(|held| held.intersection(&missing)).copied().collect())
    }

    pub(super) fn write_current_assignment(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        member_id: &Arc<str>,
        current: CurrentAssignment,
    ) {
        self.write(context, ConsumerGroupRecord::CurrentAssignment(member_id.clone(), Some(current)));
        if let Some(member) = self.members().get(member_id) {
            update_rebalance_timeout(context, member_id, member);
        }
    }

    pub(super) fn current_assignment_of(&self, member_id: &str) -> CurrentAssignment {
        self.members().get(member_id).map(|member| member.current.clone()).unwrap_or_default()
    }

    /// Computes the next current assignment of a member that has nothing left to revoke. First it revokes the partitions
    /// that are not in its target, then it gets those that no other member owns.
    fn next_assignment(
        &self,
        context: &GroupContext<'_, '_>,
        member_id: &Arc<str>,
        member: &ConsumerGroupMember,
        owned: Option<&Assignment>,
    ) -> CurrentAssignment {
        let current = &member.current;
        let target = match context.has(ASSIGNMENTS_ARE_BATCHED) {
            true => &self.subscribed_part(context, member, member.target()),
            false => member.target(),
        };
        let pending_revocation = Assignment(&current.assigned.0 - target);
        if !pending_revocation.is_empty() && pending_revocation.may_be_among(owned) {
            let has_revoked = current.state == MemberState::UnrevokedPartitions;
            return CurrentAssignment {
                epoch: current.epoch.wrapping_add((has_revoked && context.has(REVOCATION_BUMPS_MEMBER_EPOCH)).into()),
                previous_epoch: current.epoch,
                state: MemberState::UnrevokedPartitions,
                assigned: Assignment(&current.assigned.0 & target),
                pending_revocation,
                ..CurrentAssignment::default()
            };
        }
        let unreleased = self.unreleased_partitions(member_id, member);
        CurrentAssignment {
            epoch: self.modern.assignment_epoch(),
            previous_epoch: current.epoch,
            state: if unreleased.is_disjoint(target) { MemberState::Stable } else { MemberState::UnreleasedPartitions },
            assigned: Assignment(&target.0 - &unreleased),
            ..CurrentAssignment::default()
        }
    }

    /// Returns those of `partitions` whose topics exist, and are in the member's subscription.
    fn subscribed_part(
        &self,
        context: &GroupContext<'_, '_>,
        member: &ConsumerGroupMember,
        partitions: &Assignment,
    ) -> Assignment {
        let resolved =
            member.metadata.subscribed_topic_regex.as_ref().and_then(|regex| self.resolved_regexes.get(regex));
        let topics = partitions.by_existing_topic(context.operation.metadata).into_iter().filter(|(topic, _)| {
            member.metadata.subscribed_topic_names.contains(topic.name)
                || resolved.is_some_and(|resolved| resolved.topics.contains(topic.name))
        });
        Assignment::from_topics(topics.map(|(topic, partitions)| (topic.id, partitions)))
    }
}

/// Takes all but `kept` away from a member that stays at its epoch. It must revoke them, unless it reports that it has.
fn keep_only(current: &CurrentAssignment, kept: Assignment, owned: Option<&Assignment>) -> CurrentAssignment {
    if kept == current.assigned {
        return current.clone();
    }
    let pending_revocation = Assignment(&current.pending_revocation.0 | &(&current.assigned.0 - &kept));
    let next = CurrentAssignment { previous_epoch: current.epoch, assigned: kept, ..current.clone() };
    if pending_revocation.may_be_among(owned) {
        CurrentAssignment { state: MemberState::UnrevokedPartitions, pending_revocation, ..next }
    } else {
        next
    }
}
