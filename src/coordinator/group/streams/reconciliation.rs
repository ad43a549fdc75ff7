//! Reconciliation: moves a member from its current tasks to its target, like Kafka's `CurrentAssignmentBuilder` for
//! Streams groups.
//!
//! A member first revokes what it must give up, and only then gets new tasks. A task that only changes its role on the
//! same member keeps its state: a standby stays until it becomes active, and an active task becomes a standby at once.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::TaskRole::{Active, Standby};
use super::{StreamsGroup, StreamsGroupMember, StreamsGroupRecord, Task, TaskProcesses, Tasks};
use crate::coordinator::group::modern::{CurrentAssignment, MemberState};
use crate::coordinator::group::timer_queue::MemberTimeout;
use crate::coordinator::group::{Assignment, GroupContext};

impl StreamsGroup {
    /// Moves a member one step towards its target assignment. `owned` is what it reported owning, if it reported
    /// anything. `held` is from before this heartbeat, so a member that has just changed its process id holds its tasks
    /// for the earlier process, as in Kafka. Returns whether its assigned tasks have changed.
    pub(super) fn reconcile(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        member_id: &Arc<str>,
        owned: Option<&Tasks>,
        held: TaskProcesses,
    ) -> bool {
        let member = &self.members()[member_id];
        let previous = &member.current;
        let is_revoking =
            previous.state == MemberState::UnrevokedPartitions && previous.pending_revocation.may_be_among(owned);
        if is_revoking || member.is_reconciled_to(self.modern.assignment_epoch()) {
            return false;
        }
        let mut next = self.next_assignment(member_id, owned, held);
        let epoch = next.epoch;
        next.set_active_task_epochs(|task| {
            previous.assignment_epoch(task).filter(|_| previous.assigned.contains(task)).unwrap_or(epoch)
        });
        let tasks_changed = next.assigned != previous.assigned;
        if next != *previous {
            self.write_current_assignment(context, member_id, next);
        }
        tasks_changed
    }

    pub(super) fn write_current_assignment(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        member_id: &Arc<str>,
        current: CurrentAssignment<Task>,
    ) {
        self.write(context, StreamsGroupRecord::CurrentAssignment(member_id.clone(), Some(current)));
        update_rebalance_timeout(context, member_id, &self.members()[member_id]);
    }

    fn next_assignment(&self, member_id: &str, owned: Option<&Tasks>, held: TaskProcesses) -> CurrentAssignment<Task> {
        let member = &self.members()[member_id];
        let (current, target) = (&member.current, self.refined_tasks(member_id));
        let (unreleased, granted): (BTreeSet<_>, BTreeSet<_>) =
            target.difference(&current.assigned).cloned().partition(|task| is_unreleased(task, member, &held));
        let (promoted, revoked): (BTreeSet<_>, BTreeSet<_>) = (current.assigned.difference(target).cloned())
            .partition(|task| task.role != Active && target.contains(&task.id.in_role(Active)));
        let pending_revocation = Assignment(revoked);
        let mut assigned = Assignment(&current.assigned.0 & &target.0);

        if !pending_revocation.is_empty() && pending_revocation.may_be_among(owned) {
            let is_demoted = |task: &Task| task.role == Standby && current.assigned.contains(&task.id.in_role(Active));
            assigned.extend(granted.into_iter().filter(is_demoted).chain(promoted));
            let has_revoked = current.state == MemberState::UnrevokedPartitions;
            return CurrentAssignment {
                epoch: current.epoch.wrapping_add(has_revoked.into()),
                previous_epoch: current.epoch,
                state: MemberState::UnrevokedPartitions,
                assigned,
                pending_revocation,
                ..CurrentAssignment::default()
            };
        }
        assigned.extend(promoted.into_iter().filter(|task| !granted.contains(&task.id.in_role(Active))));
        assigned.extend(granted);
        CurrentAssignment {
            epoch: self.modern.assignment_epoch(),
            previous_epoch: current.epoch,
            state: if unreleased.is_empty() { MemberState::Stable } else { MemberState::UnreleasedPartitions },
            assigned,
            ..CurrentAssignment::default()
        }
    }
}

/// Whether a member cannot have a task yet: it is to be active and still is somewhere, or the member's own process still
/// has it in some role. As in Kafka, what the member itself was told to revoke counts until the next heartbeat.
fn is_unreleased(task: &Task, member: &StreamsGroupMember, held: &TaskProcesses) -> bool {
    let is_in_process = |role| {
        let task = task.id.in_role(role);
        held.is_held_by(&task, &member.metadata.process_id) && !member.current.assigned.contains(&task)
    };
    (task.role == Active && held.is_held(task)) || is_in_process(Active) || is_in_process(Standby)
}

impl CurrentAssignment<Task> {
    /// Sets the epoch since which the member has had each active task. Other roles commit no offsets, and have none.
    pub(super) fn set_active_task_epochs(&mut self, epoch_of: impl Fn(&Task) -> i32) {
        self.set_assignment_epochs(epoch_of);
        self.assignment_epochs.retain(|task, _| task.role == Active);
    }
}

/// Starts the rebalance timeout if the member has tasks to revoke, and cancels it otherwise.
pub(super) fn update_rebalance_timeout(
    context: &mut GroupContext<'_, '_>,
    member_id: &Arc<str>,
    member: &StreamsGroupMember,
) {
    if member.current.pending_revocation.is_empty() {
        context.cancel_member_timeout(member_id, MemberTimeout::Rebalance);
    } else {
        context.schedule_member_timeout(member_id, MemberTimeout::Rebalance, member.metadata.rebalance_timeout_ms);
    }
}
