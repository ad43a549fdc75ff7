//! Decides when a Streams group gets a new target assignment, and writes it.

use super::assignor::{self, MemberSpec};
use super::{ConfiguredTopology, Status, StatusCode, StreamsGroup, StreamsGroupConfig, StreamsGroupRecord, TaskId};
use crate::coordinator::group::GroupContext;
use crate::coordinator::group::timer_queue::GroupTimer;
use crate::java::hash_map_order;

impl StreamsGroup {
    /// Computes a target assignment if the current one is for an older epoch. Returns a status if the group must wait for
    /// its initial rebalance delay or its assignment interval.
    pub(super) fn update_target_assignment(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        config: &StreamsGroupConfig,
        configured: &ConfiguredTopology,
    ) -> Option<Status> {
        let now_ms = context.operation.now.wall_ms;
        let wait = if context.is_timer_scheduled(GroupTimer::JoinPhase) {
            "initial rebalance delay"
        } else if !self.modern.needs_target_assignment() {
            return None;
        } else if !self.modern.has_assignment_interval_passed(config.assignment_interval_ms, now_ms) {
            "assignment interval"
        } else {
            self.write_target_assignment(context, configured);
            return None;
        };
        Some(Status::new(StatusCode::AssignmentDelayed, format!("Assignment delayed due to the configured {wait}.")))
    }

    /// Computes the first target assignment for the members that joined during the initial rebalance delay.
    pub fn on_initial_delay_passed(&mut self, context: &mut GroupContext<'_, '_>) {
        if let Some(configured) = self.unstored.configured_topology.latest().cloned().filter(|_| !self.is_empty()) {
            let config = context.streams_config();
            self.update_target_assignment(context, &config, &configured);
        }
    }

    fn write_target_assignment(&mut self, context: &mut GroupContext<'_, '_>, configured: &ConfiguredTopology) {
        let (mut tasks, mut stateful) = (Vec::new(), Vec::new());
        for subtopology in self.subtopologies() {
            let count = configured.task_counts.get(&subtopology.id).copied().unwrap_or(0);
            let ids = (0..count).map(|partition| TaskId::new(&subtopology.id, partition));
            tasks.extend(ids.clone());
            stateful.extend(ids.filter(|_| !subtopology.state_changelog_topics.is_empty()));
        }
        let members = hash_map_order::sorted(self.members(), |(member_id, _)| member_id);
        let specs = members.iter().map(|(member_id, member)| MemberSpec {
            process_id: &member.metadata.process_id,
            assigned: &member.current.assigned,
            task_offsets: self.unstored.task_offsets.get(*member_id).map(|reported| &reported.offsets),
        });
        let standbys = self.assignment_configs.as_ref().map_or(0, |configs| configs.num_standby_replicas.max(0));
        let targets = assignor::assign(&Vec::from_iter(specs), &tasks, &stateful, standbys as usize);
        let changed =
            members.into_iter().zip(targets).filter(|((_, member), target)| member.target.as_ref() != Some(target));
        let records = changed
            .map(|((member_id, _), target)| StreamsGroupRecord::TargetAssignment(member_id.clone(), Some(target)));
        for record in Vec::from_iter(records) {
            self.write(context, record);
        }
        let epoch = self.modern.group_epoch();
        self.write(context, StreamsGroupRecord::AssignmentEpoch(Some((epoch, context.operation.now.wall_ms))));
    }
}
