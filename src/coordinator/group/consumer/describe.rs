//! ConsumerGroupDescribe, and the state that a consumer group reports.

use std::sync::Arc;

use super::{ConsumerGroup, ConsumerGroupMember};
use crate::coordinator::group::{Assignment, ClientInfo, GroupCoordinatorConfig, GroupState};
use crate::coordinator::shard::MetadataView;
use crate::release::switches::groups::DESCRIBED_ASSIGNMENT_HAS_PENDING_REVOCATIONS;
use crate::wire::TopicId;

/// One group in a ConsumerGroupDescribe response.
#[derive(Debug)]
pub(crate) struct ConsumerGroupDescription {
    pub state: GroupState,
    pub group_epoch: i32,
    pub assignment_epoch: i32,
    pub assignor: &'static str,
    pub members: Vec<MemberDescription>,
}

#[derive(Debug)]
pub(crate) struct MemberDescription {
    pub member_id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub rack_id: Option<Arc<str>>,
    pub client: ClientInfo,
    pub epoch: i32,
    pub topics: Vec<Arc<str>>,
    pub regex: Option<Arc<str>>,
    pub assigned: Vec<TopicAssignment>,
    pub target: Vec<TopicAssignment>,
    pub is_classic: bool,
}

/// A member's partitions of one topic.
#[derive(Debug)]
pub(crate) struct TopicAssignment {
    pub id: TopicId,
    pub name: Arc<str>,
    pub partitions: Vec<i32>,
}

impl Assignment {
    /// Lists the partitions by topic, without those of deleted topics.
    pub(in crate::coordinator::group) fn describe(&self, metadata_view: &dyn MetadataView) -> Vec<TopicAssignment> {
        let topics = self.by_existing_topic(metadata_view).into_iter();
        topics
            .map(|(topic, partitions)| TopicAssignment { id: topic.id, name: topic.name.into(), partitions })
            .collect()
    }
}

impl ConsumerGroup {
    pub fn describe(
        &self,
        config: &GroupCoordinatorConfig,
        metadata_view: &dyn MetadataView,
    ) -> ConsumerGroupDescription {
        ConsumerGroupDescription {
            state: self.state(),
            group_epoch: self.group_epoch(),
            assignment_epoch: self.modern.assignment_epoch(),
            assignor: self.assignor(config).name(),
            members: self
                .members()
                .iter()
                .map(|(member_id, member)| describe(member_id, member, config, metadata_view))
                .collect(),
        }
    }

    pub fn state(&self) -> GroupState {
        if self.is_empty() {
            GroupState::Empty
        } else if self.modern.needs_target_assignment() {
            GroupState::Assigning
        } else if self.modern.is_stable() {
            GroupState::Stable
        } else {
            GroupState::Reconciling
        }
    }
}

fn describe(
    member_id: &Arc<str>,
    member: &ConsumerGroupMember,
    config: &GroupCoordinatorConfig,
    metadata_view: &dyn MetadataView,
) -> MemberDescription {
    let mut assigned = member.current.assigned.clone();
    if config.kafka_version.has(DESCRIBED_ASSIGNMENT_HAS_PENDING_REVOCATIONS) {
        assigned.extend(member.current.pending_revocation.iter().copied());
    }
    MemberDescription {
        member_id: member_id.clone(),
        instance_id: member.metadata.instance_id.clone(),
        rack_id: member.metadata.rack_id.clone(),
        client: member.metadata.client.clone(),
        epoch: member.current.epoch,
        topics: member.metadata.subscribed_topic_names.iter().cloned().collect(),
        regex: member.metadata.subscribed_topic_regex.clone(),
        assigned: assigned.describe(metadata_view),
        target: member.target().describe(metadata_view),
        is_classic: member.metadata.classic.is_some(),
    }
}
