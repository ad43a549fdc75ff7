//! `/v1/topics` and `/v1/groups`: what the cluster holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::Method;
use schemars::JsonSchema;
use serde::Serialize;

use super::route::{Nothing, Route};
use super::{GroupPath, TopicPath};
use crate::cluster::{ControlError, Nodes};
use crate::controller;
use crate::group::Overview;
use crate::wire::{BrokerId, TopicPartition};

#[derive(Serialize, JsonSchema)]
struct Topic {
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
    state: &'static str,
    /// `classic` or `consumer`.
    protocol: &'static str,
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
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Position {
    pub topic: String,
    pub partition: i32,
    committed: Option<i64>,
    /// The high watermark less the committed offset. Null where either is unknown.
    pub lag: Option<i64>,
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/v1/topics", "Every topic, with its partitions", topics),
        Route::new(Method::GET, "/v1/topics/{topic}", "One topic", topic),
        Route::new(Method::GET, "/v1/groups", "Every group, with its members, offsets and lag", groups),
        Route::new(Method::GET, "/v1/groups/{group}", "One group", group),
    ]
}

async fn topics(nodes: Arc<Nodes>, _: Nothing, _: Nothing) -> Result<Vec<Topic>, ControlError> {
    let (image, mut topics) = (nodes.fabric.image(), Vec::new());
    for topic in Vec::from_iter(image.topics()) {
        topics.push(describe_topic(&nodes, topic).await);
    }
    Ok(topics)
}

async fn topic(nodes: Arc<Nodes>, path: TopicPath, _: Nothing) -> Result<Topic, ControlError> {
    let image = nodes.fabric.image();
    Ok(describe_topic(&nodes, image.topic(&path.topic).ok_or_else(|| ControlError::no_topic(&path.topic))?).await)
}

pub(super) async fn groups(nodes: Arc<Nodes>, _: Nothing, _: Nothing) -> Result<Vec<Group>, ControlError> {
    let mut groups = Vec::new();
    for (id, overview) in nodes.groups().await {
        groups.push(describe_group(&nodes, &id, overview).await);
    }
    Ok(groups)
}

async fn group(nodes: Arc<Nodes>, path: GroupPath, _: Nothing) -> Result<Group, ControlError> {
    let overview = nodes.group(&path.group).await.ok_or_else(|| ControlError::no_group(&path.group))?;
    Ok(describe_group(&nodes, &path.group, overview).await)
}

async fn describe_topic(nodes: &Nodes, topic: &controller::Topic) -> Topic {
    let ids = |brokers: &[BrokerId]| brokers.iter().map(|broker| broker.0).collect();
    let mut partitions = Vec::new();
    for (index, state) in (0..).zip(&topic.partitions) {
        let figures = nodes.leading_replica(&topic.name, index).await.map(|partition| {
            let replica = &partition.lock().replica;
            (replica.log_start_offset(), replica.high_watermark(), replica.size())
        });
        partitions.push(Partition {
            partition: index,
            leader: state.leader.map(|leader| leader.0),
            replicas: ids(&state.replicas),
            isr: ids(&state.isr),
            start_offset: figures.map(|(start, ..)| start),
            end_offset: figures.map(|(_, end, _)| end),
            bytes: figures.map(|(.., bytes)| bytes),
        });
    }
    let (name, internal) = (topic.name.to_string(), controller::is_internal(&topic.name));
    Topic { name, id: topic.id.to_string(), internal, configs: topic.configs.clone(), partitions }
}

async fn describe_group(nodes: &Nodes, id: &str, group: Overview) -> Group {
    let mut offsets = Vec::new();
    for (TopicPartition { topic, partition }, committed) in group.positions {
        let end = nodes.leading_replica(&topic, partition).await.map(|leader| leader.lock().replica.high_watermark());
        let lag = end.zip(committed).map(|(end, committed)| end.saturating_sub(committed));
        offsets.push(Position { topic: topic.to_string(), partition, committed, lag });
    }
    let members = group.members.into_iter().map(|member| {
        let mut assignment = BTreeMap::<_, Vec<_>>::new();
        member
            .partitions
            .iter()
            .for_each(|owned| assignment.entry(owned.topic.to_string()).or_default().push(owned.partition));
        Member { id: member.id.to_string(), client_id: member.client_id.to_string(), assignment }
    });
    Group { id: id.to_owned(), state: group.state, protocol: group.protocol, members: members.collect(), offsets }
}
