//! `/v1/topics` and `/v1/groups`: describing topics and groups.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::Method;
use schemars::JsonSchema;
use serde::Serialize;

use super::route::{Nothing, Route};
use super::{GroupPath, TopicPath};
use crate::cluster::{ClusterState, ControlError, ReplicaStats};
use crate::config::ConfigResourceKind;
use crate::controller;
use crate::coordinator::group::GroupOverview;
use crate::wire::{BrokerId, TopicPartition};

#[derive(Serialize, JsonSchema)]
pub(super) struct Topic {
    name: String,
    id: String,
    internal: bool,
    /// Those that were set on the topic itself.
    configs: BTreeMap<String, String>,
    partitions: Vec<Partition>,
}

/// Its offsets and size are the leader's, and null while it has none.
#[derive(Serialize, JsonSchema)]
struct Partition {
    partition: i32,
    leader: Option<i32>,
    replicas: Vec<i32>,
    isr: Vec<i32>,
    start_offset: Option<i64>,
    /// The high watermark.
    end_offset: Option<i64>,
    bytes: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Group {
    pub id: String,
    /// Kafka's word for it, such as `Stable`.
    pub state: &'static str,
    /// `classic`, `consumer`, `share` or `streams`.
    pub protocol: &'static str,
    /// Why a Streams group is `NotReady`. Null for any other group.
    not_ready_reason: Option<String>,
    members: Vec<Member>,
    /// Each partition that the group reads.
    pub offsets: Vec<Position>,
}

#[derive(Serialize, JsonSchema)]
struct Member {
    id: String,
    client_id: String,
    /// Its partitions, by topic.
    assignment: BTreeMap<String, Vec<i32>>,
    /// Null unless the group is a Streams group.
    tasks: Option<Tasks>,
}

/// A member's tasks, each named by its subtopology and partition, such as `0_2`.
#[derive(Serialize, JsonSchema)]
struct Tasks {
    /// The instance of the application that the member is a thread of.
    process_id: String,
    active: Vec<String>,
    standby: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Position {
    pub topic: String,
    pub partition: i32,
    /// For a share group, the first record that is neither accepted nor given up.
    committed: Option<i64>,
    /// The high watermark less the committed offset, and less the later records that a share group has finished.
    /// Null where either is unknown.
    pub lag: Option<i64>,
}

impl Group {
    /// Counts the tasks that the members of a Streams group have in each role.
    pub fn task_counts(&self) -> [(&'static str, usize); 2] {
        let tasks = || self.members.iter().flat_map(|member| &member.tasks);
        [("active", tasks().map(|it| it.active.len()).sum()), ("standby", tasks().map(|it| it.standby.len()).sum())]
    }
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/v1/topics", "Every topic, with its partitions", topics),
        Route::new(Method::GET, "/v1/topics/{topic}", "One topic", topic),
        Route::new(Method::GET, "/v1/groups", "Every group, with its members, offsets and lag", groups),
        Route::new(Method::GET, "/v1/groups/{group}", "One group", group),
    ]
}

async fn topics(cluster: Arc<ClusterState>, _: Nothing, _: Nothing) -> Result<Vec<Topic>, ControlError> {
    let stats = cluster.query.replica_stats().await;
    Ok(stats.image.topics().map(|topic| describe_topic(&stats, topic)).collect())
}

pub(super) async fn topic(cluster: Arc<ClusterState>, path: TopicPath, _: Nothing) -> Result<Topic, ControlError> {
    let stats = cluster.query.replica_stats().await;
    Ok(describe_topic(&stats, stats.topic(&path.topic)?))
}

async fn groups(cluster: Arc<ClusterState>, _: Nothing, _: Nothing) -> Result<Vec<Group>, ControlError> {
    cluster.lifecycle.check_serving()?;
    Ok(live_groups(&cluster).await)
}

/// Describes the groups whose coordinators are up.
pub(super) async fn live_groups(cluster: &ClusterState) -> Vec<Group> {
    let groups = cluster.query.groups().await;
    let stats = cluster.query.replica_stats().await;
    groups.into_iter().map(|(id, overview)| describe_group(&stats, &id, overview)).collect()
}

pub(super) async fn group(cluster: Arc<ClusterState>, path: GroupPath, _: Nothing) -> Result<Group, ControlError> {
    let overview = cluster.query.group(&path.group).await?;
    Ok(describe_group(&cluster.query.replica_stats().await, &path.group, overview))
}

fn describe_topic(stats: &ReplicaStats, topic: &controller::TopicImage) -> Topic {
    let ids = |brokers: &[BrokerId]| brokers.iter().map(|broker| broker.0).collect();
    let partitions = topic.indexed_partitions().map(|(index, state)| {
        let log = stats.leader_log(topic, index);
        Partition {
            partition: index,
            leader: state.leader.map(|leader| leader.0),
            replicas: ids(&state.replicas),
            isr: ids(&state.isr),
            start_offset: log.map(|log| log.log_start_offset),
            end_offset: log.map(|log| log.high_watermark),
            bytes: log.map(|log| log.size_bytes),
        }
    });
    let name = topic.name.to_string();
    let internal = controller::is_internal(&topic.name);
    let configs = ConfigResourceKind::Topic.in_force(stats.image.kafka_version(), &topic.configs).into_owned();
    Topic { name, id: topic.id.to_string(), internal, configs, partitions: partitions.collect() }
}

fn describe_group(stats: &ReplicaStats, id: &str, group: GroupOverview) -> Group {
    let position = |(name, committed): (&TopicPartition, &Option<i64>)| Position {
        topic: name.topic.to_string(),
        partition: name.partition,
        committed: *committed,
        lag: stats.lag(&group, name),
    };
    let offsets = group.committed_offsets.iter().map(position).collect();
    let members = group.members.into_iter().map(|member| {
        let mut assignment = BTreeMap::<_, Vec<_>>::new();
        member
            .partitions
            .iter()
            .for_each(|owned| assignment.entry(owned.topic.to_string()).or_default().push(owned.partition));
        let tasks = member.tasks.map(|tasks| Tasks {
            process_id: tasks.process_id.to_string(),
            active: tasks.active.iter().map(ToString::to_string).collect(),
            standby: tasks.standby.iter().map(ToString::to_string).collect(),
        });
        Member { id: member.id.to_string(), client_id: member.client_id.to_string(), assignment, tasks }
    });
    Group {
        id: id.to_owned(),
        state: group.state.name(),
        protocol: group.group_type.name(),
        not_ready_reason: group.not_ready_reason,
        members: members.collect(),
        offsets,
    }
}
