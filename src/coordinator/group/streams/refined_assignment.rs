//! The refined assignment: the copy of the target assignment that members reconcile with, taken once in each assignment
//! epoch.
//!
//! It is where Kafka will add warm-up tasks. Kafka 4.4 adds none, but its copy can still differ from the target, because
//! a heartbeat that fails may have changed it. The members then settle on other tasks, until the group is stable and a
//! new epoch corrects them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{StreamsGroup, StreamsGroupConfig, StreamsHeartbeatParams, Tasks};
use crate::coordinator::group::GroupState;

#[derive(Clone)]
pub(super) struct RefinedAssignment {
    assignment_epoch: i32,
    pub tasks: BTreeMap<Arc<str>, Tasks>,
    /// False while it is known to equal the target assignment.
    pub may_differ: bool,
}

impl StreamsGroup {
    /// Returns the tasks that a member reconciles with.
    pub(super) fn refined_tasks(&self, member_id: &str) -> &Tasks {
        match self.current_refined_assignment() {
            Some(refined) => refined.tasks.get(member_id).unwrap_or(Tasks::EMPTY),
            None => self.members()[member_id].target(),
        }
    }

    /// Copies the target assignment, unless this epoch has its copy. A group without warm-up replicas keeps none.
    pub(super) fn refine_assignment(&mut self, config: &StreamsGroupConfig) {
        if config.num_warmup_replicas > 0 && self.current_refined_assignment().is_none() {
            let targets = self.members().iter().filter_map(|(id, member)| Some((id.clone(), member.target.clone()?)));
            let (assignment_epoch, tasks) = (self.modern.assignment_epoch(), targets.collect());
            self.unstored.refined_assignment = Some(RefinedAssignment { assignment_epoch, tasks, may_differ: false });
        }
    }

    /// If the group is stable, discards a copy that may differ from the target. Returns whether the member has settled
    /// on other tasks than its target, and so needs a new epoch.
    pub(super) fn needs_refinement(&mut self, member_id: &str) -> bool {
        if self.state() != GroupState::Stable {
            return false;
        }
        self.unstored.refined_assignment.take_if(|refined| refined.may_differ);
        let member = &self.members()[member_id];
        member.current.assigned != *member.target()
    }

    /// Gives the sender the refined tasks of the member that has its instance id. As in Kafka, this comes before the
    /// check that the sender may replace that member.
    pub(super) fn relabel_refined_assignment(&mut self, heartbeat: &StreamsHeartbeatParams<'_>) {
        if let Some(instance_id) = heartbeat.member.instance_id
            && let Some((owner_id, _)) = self.modern.static_member(instance_id)
            && **owner_id != *heartbeat.member.member_id
            && let Some(refined) = &mut self.unstored.refined_assignment
            && let Some(tasks) = refined.tasks.remove(owner_id)
        {
            refined.tasks.insert(heartbeat.member.member_id.into(), tasks);
            refined.may_differ = true;
        }
    }

    fn current_refined_assignment(&self) -> Option<&RefinedAssignment> {
        self.unstored.refined_assignment.as_ref().filter(|it| it.assignment_epoch == self.modern.assignment_epoch())
    }
}
