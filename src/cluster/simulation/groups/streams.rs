//! A thread of a Streams application, which may take several heartbeats to revoke a task.
//!
//! Each subtopology reads one topic and has that topic's name as its id, so an active task stands for one partition.

use std::collections::BTreeSet;

use super::member::SimulatedMember;
use super::owners::Partitions;
use super::{GROUP, REBALANCE_TIMEOUT, TOPICS};
use crate::wire::messages::streams_group_describe::Assignment;
use crate::wire::messages::streams_group_heartbeat::{Subtopology, TaskIds, TopicInfo, Topology};
use crate::wire::messages::{GroupId, StreamsGroupDescribeRequest, StreamsGroupHeartbeatRequest, TopicName};
use crate::wire::{ErrorCode, TopicPartition};

#[derive(Clone, Debug, Default, PartialEq)]
struct Tasks {
    active: Partitions,
    standby: Partitions,
}

#[derive(Default)]
struct ThreadState {
    epoch: i32,
    /// The coordinator's latest assignment.
    assigned: Tasks,
    /// The assigned tasks, plus those that the member has not revoked yet.
    owned: Tasks,
    /// Whether a heartbeat has gone unanswered since the member last learned its assignment.
    may_have_missed_assignment: bool,
}

pub async fn run(member: &SimulatedMember) {
    member.set_id(&format!("member{}", member.world.pick(usize::MAX)));
    let process_id = format!("process{}", member.world.pick(3));
    let mut state = ThreadState::default();
    while !member.is_leaving() {
        if member.world.pick(2) == 0 {
            state.owned = state.assigned.clone();
            member.retain(&state.owned.active);
        }
        heartbeat(member, &process_id, &mut state).await;
    }
    member.release();
    let epoch = if member.instance_id().is_some() { -2 } else { -1 };
    member.call(request(member, epoch), 1, |response| response.error_code).await;
}

async fn heartbeat(member: &SimulatedMember, process_id: &str, state: &mut ThreadState) {
    let request = StreamsGroupHeartbeatRequest {
        rebalance_timeout_ms: REBALANCE_TIMEOUT.as_millis() as i32,
        topology: (state.epoch == 0).then(topology),
        process_id: Some(process_id.to_owned().into()),
        active_tasks: Some(task_ids(&state.owned.active)),
        standby_tasks: Some(task_ids(&state.owned.standby)),
        warmup_tasks: Some(Vec::new()),
        ..request(member, state.epoch)
    };
    let sent = member.before_heartbeat();
    let Some((response, error)) = member.call(request, 1, |response| response.error_code).await else {
        state.may_have_missed_assignment = true;
        return;
    };
    match error {
        None => {
            state.epoch = response.member_epoch;
            let mut assignment = response.active_tasks.zip(response.standby_tasks);
            if assignment.is_none() && state.may_have_missed_assignment {
                let Some(described) = describe_assignment(member).await else { return };
                assignment = Some((described.active_tasks, described.standby_tasks));
            }
            state.may_have_missed_assignment = false;
            if let Some((active, standby)) = assignment {
                state.assigned = Tasks { active: partitions(&active), standby: partitions(&standby) };
                member.trace(format!("is assigned {:?} in epoch {}", state.assigned, state.epoch));
            }
            state.owned.active.extend(state.assigned.active.iter().cloned());
            state.owned.standby.extend(state.assigned.standby.iter().cloned());
            // While the member has tasks to revoke, its rebalance timeout runs whether or not it sends heartbeats.
            if state.owned == state.assigned {
                member.renew_lease(&state.owned.active, sent);
            }
        }
        // The last two errors are fatal to a real application, which is then started again.
        Some(
            ErrorCode::UnknownMemberId
            | ErrorCode::FencedMemberEpoch
            | ErrorCode::UnreleasedInstanceId
            | ErrorCode::GroupIdNotFound,
        ) => {
            member.release();
            *state = ThreadState::default();
        }
        Some(other) => panic!("a Streams member got {other:?}: {:?}", response.error_message),
    }
    member.pause().await;
}

/// As in Kafka, a heartbeat's response has an assignment only once, so a member that may have missed it must look it up.
async fn describe_assignment(member: &SimulatedMember) -> Option<Assignment> {
    let request = StreamsGroupDescribeRequest { group_ids: vec![GroupId(GROUP.into())], ..Default::default() };
    let (mut response, _) = member.call(request, 1, |response| response.groups[0].error_code).await?;
    let described = response.groups.remove(0).members.into_iter().find(|it| *it.member_id == *member.id());
    described.map(|it| it.assignment)
}

fn request(member: &SimulatedMember, epoch: i32) -> StreamsGroupHeartbeatRequest {
    StreamsGroupHeartbeatRequest {
        group_id: GroupId(GROUP.into()),
        member_id: member.id().into(),
        instance_id: member.instance_id(),
        member_epoch: epoch,
        ..Default::default()
    }
}

/// The first subtopology has a state store, whose changelog the broker must create.
fn topology() -> Topology {
    let mut subtopologies = TOPICS.map(|topic| Subtopology {
        subtopology_id: topic.into(),
        source_topics: vec![TopicName(topic.into())],
        ..Default::default()
    });
    let changelog = TopicInfo { name: TopicName("changelog".into()), replication_factor: 1, ..Default::default() };
    subtopologies[0].state_changelog_topics.push(changelog);
    Topology { epoch: 0, subtopologies: subtopologies.into() }
}

fn task_ids(tasks: &Partitions) -> Vec<TaskIds> {
    let topics = BTreeSet::from_iter(tasks.iter().map(|task| &task.topic));
    let ids = topics.into_iter().map(|topic| TaskIds {
        subtopology_id: topic.to_string().into(),
        partitions: tasks.iter().filter(|task| task.topic == *topic).map(|task| task.partition).collect(),
    });
    ids.collect()
}

fn partitions(tasks: &[TaskIds]) -> Partitions {
    let tasks = tasks.iter().flat_map(|ids| ids.partitions.iter().map(move |index| (&ids.subtopology_id, *index)));
    tasks.map(|(topic, index)| TopicPartition::new(topic.as_str(), index)).collect()
}
