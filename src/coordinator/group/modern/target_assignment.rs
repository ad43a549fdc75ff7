//! Computes a group's target assignment, like Kafka's `TargetAssignmentBuilder`.

use std::sync::Arc;

use super::{ModernGroup, ModernMemberMetadata};
use crate::coordinator::group::Assignment;
use crate::coordinator::group::assignor::{Assignor, MemberSubscription, SubscriptionType};
use crate::coordinator::shard::MetadataView;

impl<M, K> ModernGroup<M, K> {
    /// Whether the target assignment was computed for an earlier group epoch.
    pub fn needs_target_assignment(&self) -> bool {
        self.group_epoch > self.assignment_epoch
    }

    /// Whether `interval_ms` has passed since the target assignment was computed (KIP-1263).
    pub fn has_assignment_interval_passed(&self, interval_ms: i32, now_ms: i64) -> bool {
        interval_ms == 0 || now_ms >= self.assignment_timestamp_ms.saturating_add(interval_ms.into())
    }
}

impl<M: ModernMemberMetadata> ModernGroup<M> {
    /// Runs the assignor, and returns the target assignments that have changed. The caller writes their records.
    ///
    /// `other_topics` returns the topics that a member subscribes to in another way than by name.
    pub fn compute_target_assignment<'a, T: Iterator<Item = &'a Arc<str>>>(
        &'a self,
        assignor: Assignor,
        subscription_type: SubscriptionType,
        metadata_view: &dyn MetadataView,
        other_topics: impl Fn(&'a M) -> T,
    ) -> Vec<(Arc<str>, Assignment)> {
        let subscriptions = self.members.iter().map(|(member_id, member)| {
            let names = member.metadata.subscribed_topic_names().iter().chain(other_topics(&member.metadata));
            let topics = names.filter_map(|name| metadata_view.topic(name));
            MemberSubscription {
                member_id,
                instance_id: member.metadata.instance_id(),
                topics: topics.map(|topic| (topic.id, topic.partitions)).collect(),
                previous: member.target(),
            }
        });
        let mut targets = assignor.assign(subscriptions.collect(), subscription_type);
        targets.retain(|(member_id, target)| {
            self.members.get(member_id).and_then(|member| member.target.as_ref()) != Some(target)
        });
        targets
    }
}
