//! A summary of a group that is the same for every group type, for the control API, the console and findings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::classic::ClassicGroup;
use super::consumer::ConsumerGroup;
use super::membership::Membership;
use super::share::ShareGroup;
use super::streams::{StreamsGroup, TaskId, TaskRole};
use super::{
    Assignment, ClientInfo, Group, GroupCoordinatorShard, GroupState, GroupType, OperationContext, RebalanceReason,
    embedded_protocol,
};
use crate::coordinator::shard::MetadataView;
use crate::wire::{Offset, TopicPartition};

/// A group's state, members and progress.
pub(crate) struct GroupOverview {
    pub state: GroupState,
    pub group_type: GroupType,
    pub members: Vec<MemberOverview>,
    /// Whether no rebalance is in progress and every member has received its assignment.
    pub is_rebalance_complete: bool,
    /// Each partition that the group consumes, with its committed offset. An offset is shown once its record is
    /// replicated. For a share group it is the first unfinished record, which only the share coordinator can fill in.
    pub committed_offsets: BTreeMap<TopicPartition, Option<Offset>>,
    /// How many records after that offset a share group has finished. They are not part of its lag.
    pub finished_ahead: BTreeMap<TopicPartition, i64>,
    /// Why a Streams group is not ready, in the words that its members get.
    pub not_ready_reason: Option<String>,
    /// The topics that a Streams group's topology reads, without its repartition topics.
    pub source_topics: BTreeSet<Arc<str>>,
}

pub(crate) struct MemberOverview {
    pub id: Arc<str>,
    pub client_id: Arc<str>,
    /// In a Streams group, the partitions that the member's active tasks read.
    pub partitions: Vec<TopicPartition>,
    /// Set for a member of a Streams group.
    pub tasks: Option<MemberTasks>,
}

pub(crate) struct MemberTasks {
    pub process_id: Arc<str>,
    pub active: Vec<TaskId>,
    pub standby: Vec<TaskId>,
}

impl GroupCoordinatorShard {
    pub fn group_ids(&self) -> impl Iterator<Item = &Arc<str>> {
        self.groups.keys()
    }

    pub fn overview(&self, metadata_view: &dyn MetadataView, group_id: &str) -> Option<GroupOverview> {
        let group = self.groups.get(group_id)?;
        let group_type = group.membership.group_type()?;
        let (state, is_rebalance_complete, members) = match &group.membership {
            Membership::Absent => return None,
            Membership::Classic(it) => (it.state(), it.is_rebalance_complete(), classic_members(it, metadata_view)),
            Membership::Consumer(it) => (it.state(), it.is_rebalance_complete(), consumer_members(it, metadata_view)),
            Membership::Share(it) => {
                (it.state(), it.is_rebalance_complete(metadata_view), share_members(it, metadata_view))
            }
            Membership::Streams(it) => {
                let is_complete = matches!(it.state(), GroupState::Empty | GroupState::Stable);
                (it.state(), is_complete, streams_members(it, metadata_view))
            }
        };
        let committed_offsets = group.consumed_partitions(metadata_view).into_iter().map(|partition| {
            let offset = group.offsets.replicated_offset(&partition, self.high_watermark);
            (partition, offset)
        });
        let streams = group.membership.as_streams();
        let subtopologies = streams.map_or(&[][..], StreamsGroup::subtopologies);
        Some(GroupOverview {
            state,
            group_type,
            members,
            is_rebalance_complete,
            committed_offsets: committed_offsets.collect(),
            finished_ahead: BTreeMap::new(),
            not_ready_reason: streams.and_then(|it| it.not_ready_reason(metadata_view)),
            source_topics: subtopologies.iter().flat_map(|it| it.source_topics.iter().cloned()).collect(),
        })
    }

    /// Makes every stable classic group rebalance, for `--chaos`. Other groups cannot rebalance without a change.
    pub fn force_rebalances(&mut self, context: &mut OperationContext<'_>) {
        self.with_each_group(context, |group, context| match &mut group.membership {
            Membership::Classic(classic) if classic.is_rebalance_complete() && !classic.is_empty() => {
                classic.rebalance(context, RebalanceReason::Chaos)
            }
            Membership::Absent
            | Membership::Classic(_)
            | Membership::Consumer(_)
            | Membership::Share(_)
            | Membership::Streams(_) => {}
        });
    }
}

impl Group {
    /// Returns the partitions that the group consumes: all partitions of the subscribed topics or, if it is empty, of
    /// the topics with offsets. For clients that assign partitions manually, only the partitions with offsets count.
    fn consumed_partitions(&self, metadata_view: &dyn MetadataView) -> Vec<TopicPartition> {
        let topics: BTreeSet<Arc<str>> = match &self.membership {
            Membership::Classic(group) if group.protocol_type().is_empty() => {
                return self.offsets.partitions().cloned().collect();
            }
            Membership::Classic(group) if !group.is_empty() => group.subscribed_topics(),
            Membership::Consumer(group) if !group.is_empty() => {
                group.subscribed_topics().into_iter().map(Arc::from).collect()
            }
            Membership::Share(group) if !group.is_empty() => {
                group.subscribed_topics().into_iter().map(Arc::from).collect()
            }
            Membership::Share(group) => {
                let topics = group.initialized_partitions().by_existing_topic(metadata_view);
                topics.into_iter().map(|(topic, _)| topic.name.into()).collect()
            }
            Membership::Streams(group) if !group.is_empty() => group.subscribed_topics().cloned().collect(),
            Membership::Absent | Membership::Classic(_) | Membership::Consumer(_) | Membership::Streams(_) => {
                self.offsets.partitions().map(|partition| partition.topic.clone()).collect()
            }
        };
        let partitions = topics.iter().flat_map(|name| {
            let count = metadata_view.topic(name).map_or(0, |topic| topic.partitions);
            (0..count).map(|index| TopicPartition::new(name.clone(), index))
        });
        partitions.collect()
    }
}

impl MemberOverview {
    fn new(id: &Arc<str>, client: &ClientInfo, assignment: &Assignment, metadata_view: &dyn MetadataView) -> Self {
        let topics = assignment.by_existing_topic(metadata_view).into_iter();
        let partitions = topics
            .flat_map(|(topic, indexes)| indexes.into_iter().map(move |index| TopicPartition::new(topic.name, index)));
        Self { id: id.clone(), client_id: client.id.clone(), partitions: partitions.collect(), tasks: None }
    }
}

fn classic_members(group: &ClassicGroup, metadata_view: &dyn MetadataView) -> Vec<MemberOverview> {
    let members = group.members().iter().map(|(id, member)| {
        let read = embedded_protocol::read_assignment(&member.assignment, metadata_view)
            .ok()
            .filter(|_| group.uses_consumer_protocol_type());
        let (assignment, _user_data) = read.unwrap_or_default();
        MemberOverview::new(id, &member.client, &assignment, metadata_view)
    });
    members.collect()
}

fn consumer_members(group: &ConsumerGroup, metadata_view: &dyn MetadataView) -> Vec<MemberOverview> {
    let members = group.members().iter();
    members
        .map(|(id, member)| MemberOverview::new(id, &member.metadata.client, &member.current.assigned, metadata_view))
        .collect()
}

fn share_members(group: &ShareGroup, metadata_view: &dyn MetadataView) -> Vec<MemberOverview> {
    let members = group.members().iter();
    members
        .map(|(id, member)| MemberOverview::new(id, &member.metadata.client, &member.current.assigned, metadata_view))
        .collect()
}

fn streams_members(group: &StreamsGroup, metadata_view: &dyn MetadataView) -> Vec<MemberOverview> {
    let members = group.members().iter().map(|(id, member)| {
        let assigned = &member.current.assigned;
        let topics = group.input_partitions(assigned, TaskRole::Active, metadata_view).into_iter();
        let partitions = topics.flat_map(|(topic, indexes)| {
            indexes.into_iter().map(move |index| TopicPartition::new(topic.clone(), index))
        });
        let tasks = MemberTasks {
            process_id: member.metadata.process_id.clone(),
            active: assigned.ids(TaskRole::Active).cloned().collect(),
            standby: assigned.ids(TaskRole::Standby).cloned().collect(),
        };
        let client_id = member.metadata.client.id.clone();
        MemberOverview { id: id.clone(), client_id, partitions: partitions.collect(), tasks: Some(tasks) }
    });
    members.collect()
}
