//! From subscriptions to the target assignment: what bumps the group epoch, and how the assignment follows.

use std::collections::BTreeSet;

use super::member_timers::assignment_interval_ms;
use super::{ConsumerGroup, ConsumerGroupRecord};
use crate::coordinator::group::assignor::{Assignor, SubscriptionType};
use crate::coordinator::group::modern::metadata_hash;
use crate::coordinator::group::{GroupContext, GroupCoordinatorConfig, GroupEventKind, RebalanceReason};
use crate::coordinator::shard::MetadataView;
use crate::java::hash_map_order;
use crate::release::switches::groups::ASSIGNMENTS_ARE_BATCHED;

impl ConsumerGroup {
    /// Bumps the group epoch. The next heartbeat computes the target assignment for it.
    pub fn bump_group_epoch(&mut self, context: &mut GroupContext<'_, '_>, cause: RebalanceReason) {
        let epoch = self.group_epoch().saturating_add(1);
        self.write(
            context,
            ConsumerGroupRecord::GroupEpoch(Some((epoch, self.compute_metadata_hash(context.operation.metadata)))),
        );
        if self.is_empty() && context.has(ASSIGNMENTS_ARE_BATCHED) {
            // The next member then has no assignment interval to wait for.
            self.write(context, ConsumerGroupRecord::AssignmentEpoch(Some((epoch, 0))));
        }
        self.modern.mark_metadata_refreshed();
        context.emit_event(match self.members().len() {
            0 => GroupEventKind::RebalanceEnded { generation: epoch, members: 0 },
            _ => GroupEventKind::RebalanceStarted(cause),
        });
    }

    /// Bumps the group epoch if `cause` is set or the subscribed topics have changed. Then computes a new target
    /// assignment if the current one is for an older epoch, and older than the assignment interval.
    pub(super) fn update_target_assignment(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        cause: Option<RebalanceReason>,
    ) {
        let topics_changed = || {
            self.modern.needs_metadata_refresh()
                && self.compute_metadata_hash(context.operation.metadata) != self.modern.metadata_hash()
        };
        if let Some(cause) = cause.or_else(|| topics_changed().then_some(RebalanceReason::TopicsChanged)) {
            self.bump_group_epoch(context, cause);
        }
        self.modern.mark_metadata_refreshed();
        if self.modern.needs_target_assignment()
            && self
                .modern
                .has_assignment_interval_passed(assignment_interval_ms(context), context.operation.now.wall_ms)
        {
            self.write_target_assignment(context);
        }
    }

    /// Makes the next heartbeat check whether the subscribed topics have changed.
    pub fn request_metadata_refresh(&mut self) {
        self.modern.request_metadata_refresh();
    }

    /// Returns every topic that a member subscribes to, by name or by regular expression.
    pub fn subscribed_topics(&self) -> BTreeSet<&str> {
        let matched = self.resolved_regexes.values().flat_map(|resolved| &resolved.topics);
        self.modern.subscribed_topic_names().chain(matched).map(|topic| &**topic).collect()
    }

    pub fn compute_metadata_hash(&self, metadata_view: &dyn MetadataView) -> i64 {
        metadata_hash(self.subscribed_topics(), metadata_view)
    }

    /// Returns the assignor that most members ask for, or else the first of `group.consumer.assignors`.
    pub(super) fn assignor(&self, config: &GroupCoordinatorConfig) -> Assignor {
        let wanted = hash_map_order::most_voted(
            self.members().values().filter_map(|member| member.metadata.server_assignor.as_deref()),
        );
        let wanted = wanted.and_then(|name| config.assignor(name));
        wanted.or(config.group_consumer_assignors.first().copied()).unwrap_or(Assignor::Uniform)
    }

    fn write_target_assignment(&mut self, context: &mut GroupContext<'_, '_>) {
        let assignor = self.assignor(context.config);
        let metadata_view = context.operation.metadata;
        let changed =
            self.modern.compute_target_assignment(assignor, self.subscription_type(), metadata_view, |metadata| {
                let resolved =
                    metadata.subscribed_topic_regex.as_ref().and_then(|regex| self.resolved_regexes.get(regex));
                resolved.into_iter().flat_map(|resolved| &resolved.topics)
            });
        for (member_id, target) in changed {
            self.write(context, ConsumerGroupRecord::TargetAssignment(member_id, Some(target)));
        }
        let timestamp_ms = if context.has(ASSIGNMENTS_ARE_BATCHED) { context.operation.now.wall_ms } else { 0 };
        self.write(context, ConsumerGroupRecord::AssignmentEpoch(Some((self.group_epoch(), timestamp_ms))));
    }

    /// Returns `Homogeneous` if all members subscribe to the same names, or all to the same regular expression. Like
    /// Kafka, it compares the subscriptions as sent and not the topics that they resolve to.
    fn subscription_type(&self) -> SubscriptionType {
        let mut members = self.members().values().map(|member| &member.metadata);
        let is_homogeneous = members.next().is_none_or(|first| {
            (first.subscribed_topic_regex.is_none() || first.subscribed_topic_names.is_empty())
                && members.all(|other| {
                    other.subscribed_topic_names == first.subscribed_topic_names
                        && other.subscribed_topic_regex == first.subscribed_topic_regex
                })
        });
        if is_homogeneous { SubscriptionType::Homogeneous } else { SubscriptionType::Heterogeneous }
    }
}
