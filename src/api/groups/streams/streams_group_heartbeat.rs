//! StreamsGroupHeartbeat. Version 1 widens the acceptable recovery lag, and adds the status for missing client tags.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;

use super::{hashed_task_ids, internal_topics, require_streams_protocol, unsupported_before_denial, wire_endpoint};
use crate::api::convert::{text, topic_name};
use crate::api::groups::{client, member_identity, run_with_linger};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource, events, evicted_members};
use crate::config::{check_topic_name, invalid_request};
use crate::controller;
use crate::coordinator::group::embedded_protocol::NamedPartitions;
use crate::coordinator::group::streams::{
    CopartitionGroup, Endpoint, EndpointPartitions, InternalTopic, StatusCode, StreamsHeartbeatParams,
    StreamsHeartbeatResult, Subtopology, TaskId, TaskList, TaskRole, Topology, invalid_topology,
    is_refused_topology_update,
};
use crate::event::{DisabledFeature, Event};
use crate::fault::FaultFilter;
use crate::wire::KafkaError;
use crate::wire::messages::{
    StreamsGroupHeartbeatRequest, StreamsGroupHeartbeatResponse, TopicName, streams_group_heartbeat as wire,
};

impl Handler for StreamsGroupHeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group, FaultFilter::Topic];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Read, Resource::Group(&self.group_id));
        // Kafka rejects a topology with a forbidden name before it checks the ACLs of any topic.
        for topic in checked_topics(self).unwrap_or_default() {
            acls.require(AclOperation::Describe, Resource::Topic(topic));
        }
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> StreamsGroupHeartbeatResponse {
        let error = unsupported_before_denial(context.broker, error);
        StreamsGroupHeartbeatResponse {
            error_code: error.code.code(),
            error_message: error.wire_message(),
            ..Default::default()
        }
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<StreamsGroupHeartbeatResponse, KafkaError> {
        context.track_member(&self.member_id);
        require_streams_protocol(context.broker)
            .inspect_err(|_| events::feature_disabled(context, DisabledFeature::StreamsGroups))?;
        checked_topics(self)?;
        if subtopologies(self).any(|subtopology| !subtopology.source_topic_regex.is_empty()) {
            return Err(invalid_request("Regular expressions for source topics are not supported yet."));
        }
        let group_id = self.group_id.as_str();
        let heartbeat = heartbeat_params(self, context);
        heartbeat.validate(group_id)?;
        evicted_members::on_heartbeat(context, group_id, &self.member_id, self.member_epoch)?;
        let result = run_with_linger(context.broker, group_id, |shard, operation| {
            shard.streams_group_heartbeat(operation, group_id, &heartbeat)
        });
        let result = result.await?.inspect_err(|error| report_refused_topology(context, group_id, error));
        let mut result = result.map_err(|error| evicted_members::after_reset(context, &self.member_id, error))?;
        evicted_members::on_assignment(context, group_id);
        if let Some(reason) = create_missing_topics(context, group_id, &mut result) {
            let coordinator = &context.broker.group_coordinator;
            // This is only for Ottla's own controls, so the heartbeat succeeds even if the coordinator has moved.
            _ = coordinator.write(group_id, |shard, _| shard.note_internal_topic_failure(group_id, &reason)).await;
        }
        let response = build_response(self, context.version, result);
        context.reserve_response_memory(&response)?;
        Ok(response)
    }

    fn error_codes(response: &StreamsGroupHeartbeatResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}

fn subtopologies(request: &StreamsGroupHeartbeatRequest) -> impl Iterator<Item = &wire::Subtopology> {
    request.topology.iter().flat_map(|topology| &topology.subtopologies)
}

/// Returns the distinct topics of the request's topology. Fails if one is internal to Kafka, or has an invalid name.
fn checked_topics(request: &StreamsGroupHeartbeatRequest) -> Result<Vec<&str>, KafkaError> {
    let names = subtopologies(request).flat_map(|it| {
        let internal = it.repartition_source_topics.iter().chain(&it.state_changelog_topics).map(|topic| &topic.name);
        it.source_topics.iter().chain(&it.repartition_sink_topics).chain(internal)
    });
    let mut seen = BTreeSet::new();
    let topics = Vec::from_iter(names.map(|name| name.as_str()).filter(|name| seen.insert(*name)));
    let matching = |is_match: fn(&str) -> bool| {
        let found = Vec::from_iter(topics.iter().copied().filter(|name| is_match(name)));
        (!found.is_empty()).then(|| abbreviate(found.join(",")))
    };
    if let Some(names) = matching(controller::is_internal) {
        return Err(invalid_topology(format!(
            "Use of Kafka internal topics {names} in a Kafka Streams topology is prohibited."
        )));
    }
    if let Some(names) = matching(|name| check_topic_name(name).is_err()) {
        return Err(invalid_topology(format!("Topic names {names} are not valid topic names.")));
    }
    Ok(topics)
}

/// Shortens a text that would not fit in a string field together with a sentence.
fn abbreviate(mut text: String) -> String {
    const MAX_BYTES: usize = 30_000;
    text.truncate(text.floor_char_boundary(MAX_BYTES));
    text
}

fn report_refused_topology(context: &RequestContext<'_>, group_id: &str, error: &KafkaError) {
    if is_refused_topology_update(error) {
        context.broker.services.events.emit(Event::TopologyUpdateRefused { group_id, client_id: context.client_id });
    }
}

/// Creates the internal topics, which the member's next heartbeat then finds. A failure is added to the status, and
/// returned.
fn create_missing_topics(
    context: &RequestContext<'_>,
    group_id: &str,
    result: &mut StreamsHeartbeatResult,
) -> Option<String> {
    let status = result.statuses.iter_mut().find(|status| status.code == StatusCode::MissingInternalTopics)?;
    let reason = internal_topics::create(context, &result.missing_topics).err()?;
    let client_id = context.client_id;
    context.broker.services.events.emit(Event::InternalTopicsNotCreated { group_id, client_id, reason: &reason });
    status.detail = format!("{}; {reason}", status.detail);
    Some(reason)
}

fn heartbeat_params<'a>(
    request: &'a StreamsGroupHeartbeatRequest,
    context: &RequestContext<'a>,
) -> StreamsHeartbeatParams<'a> {
    let topology =
        request.topology.as_ref().map(|it| Topology::new(it.epoch, it.subtopologies.iter().map(subtopology).collect()));
    let user_endpoint =
        request.user_endpoint.as_ref().map(|it| Endpoint { host: it.host.as_str().into(), port: it.port });
    StreamsHeartbeatParams {
        member: member_identity(&request.member_id, &request.instance_id),
        epoch: request.member_epoch,
        endpoint_information_epoch: request.endpoint_information_epoch,
        client: client(context),
        rack_id: request.rack_id.as_deref(),
        rebalance_timeout_ms: (request.rebalance_timeout_ms != -1).then_some(request.rebalance_timeout_ms),
        topology: topology.map(Arc::new),
        owned: [&request.active_tasks, &request.standby_tasks, &request.warmup_tasks]
            .map(|it| it.as_deref().map(task_list)),
        process_id: request.process_id.as_deref(),
        user_endpoint,
        client_tags: request.client_tags.as_deref().map(pairs),
        task_offsets: request.task_offsets.as_deref().map(task_offsets),
        task_end_offsets: request.task_end_offsets.as_deref().map(task_offsets),
        shutdown_application: request.shutdown_application,
    }
}

fn subtopology(subtopology: &wire::Subtopology) -> Subtopology {
    let names = |names: &[TopicName]| names.iter().map(|name| name.as_str().into()).collect();
    let copartition_groups = subtopology.copartition_groups.iter().map(|group| CopartitionGroup {
        source_topics: group.source_topics.clone(),
        source_topic_regex: group.source_topic_regex.clone(),
        repartition_source_topics: group.repartition_source_topics.clone(),
    });
    Subtopology {
        id: subtopology.subtopology_id.as_str().into(),
        source_topics: names(&subtopology.source_topics),
        state_changelog_topics: subtopology.state_changelog_topics.iter().map(internal_topic).collect(),
        repartition_sink_topics: names(&subtopology.repartition_sink_topics),
        repartition_source_topics: subtopology.repartition_source_topics.iter().map(internal_topic).collect(),
        copartition_groups: copartition_groups.collect(),
    }
}

fn internal_topic(topic: &wire::TopicInfo) -> InternalTopic {
    InternalTopic {
        name: topic.name.as_str().into(),
        partitions: topic.partitions,
        replication_factor: topic.replication_factor,
        configs: pairs(&topic.topic_configs),
    }
}

fn pairs(pairs: &[wire::KeyValue]) -> Vec<(Arc<str>, Arc<str>)> {
    pairs.iter().map(|pair| (pair.key.as_str().into(), pair.value.as_str().into())).collect()
}

fn task_list(tasks: &[wire::TaskIds]) -> TaskList {
    tasks.iter().map(|ids| (ids.subtopology_id.as_str().into(), ids.partitions.clone())).collect()
}

fn task_offsets(offsets: &[wire::TaskOffset]) -> Vec<(TaskId, i64)> {
    let id =
        |it: &wire::TaskOffset| TaskId { subtopology_id: it.subtopology_id.as_str().into(), partition: it.partition };
    offsets.iter().map(|it| (id(it), it.offset)).collect()
}

fn build_response(
    request: &StreamsGroupHeartbeatRequest,
    version: i16,
    result: StreamsHeartbeatResult,
) -> StreamsGroupHeartbeatResponse {
    let statuses =
        result.statuses.into_iter().filter(|status| version >= 1 || status.code != StatusCode::MissingClientTags);
    let statuses = statuses.map(|status| wire::Status {
        status_code: status.code as i8,
        status_detail: StrBytes::from_string(abbreviate(status.detail)),
    });
    let tasks = |role| result.assignment.as_ref().map(|tasks| hashed_task_ids(tasks, role));
    let config = result.config.as_ref();
    StreamsGroupHeartbeatResponse {
        member_id: text(&request.member_id),
        member_epoch: result.epoch,
        heartbeat_interval_ms: config.map_or(0, |config| config.heartbeat_interval_ms),
        task_offset_interval_ms: config.map_or(0, |config| config.task_offset_interval_ms),
        acceptable_recovery_lag: config.map_or(-1, |config| config.acceptable_recovery_lag),
        status: Some(statuses.collect()),
        active_tasks: tasks(TaskRole::Active),
        standby_tasks: tasks(TaskRole::Standby),
        warmup_tasks: tasks(TaskRole::Warmup),
        endpoint_information_epoch: result.endpoint_information_epoch,
        partitions_by_user_endpoint: result.endpoints.map(|all| all.into_iter().map(endpoint_to_partitions).collect()),
        ..Default::default()
    }
}

fn endpoint_to_partitions(found: EndpointPartitions) -> wire::EndpointToPartitions {
    let topics = |topics: NamedPartitions| {
        topics
            .into_iter()
            .map(|(name, partitions)| wire::TopicPartition { topic: topic_name(&name), partitions })
            .collect()
    };
    wire::EndpointToPartitions {
        user_endpoint: wire_endpoint(&found.endpoint),
        active_partitions: topics(found.active),
        standby_partitions: topics(found.standby),
    }
}
