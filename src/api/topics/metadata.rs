//! Metadata. In version 0 an empty list requests every topic. Version 4 can forbid auto-creation, 7 adds leader epochs,
//! 8 authorized operations, 10 topic ids, and 12 lookup by id.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};

use super::log_too_few_brokers;
use crate::api::context::ResponseAction;
use crate::api::convert::{text, topic_name, wire_broker_id, wire_broker_ids};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource, events, evicted_members, stale_reads};
use crate::config;
use crate::config::broker_keys;
use crate::controller::{self, MetadataImage, NewTopic, PartitionRegistration, TopicImage};
use crate::fault::FaultFilter;
use crate::wire::{BrokerId, ErrorCode, KafkaError, TopicId};

impl Handler for MetadataRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=13;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Topic];
    const IS_BOOTSTRAP_API: bool = true;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        for topic in self.topics.iter().flatten() {
            acls.require_for_topics(
                AclOperation::Describe,
                acls.resolve_topic_name(name_of(topic), topic.topic_id).as_deref(),
            );
        }
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> MetadataResponse {
        let topics = self.topics.iter().flatten().map(|topic| {
            topic_failure(name_of(topic), error.code).with_topic_id(topic.topic_id).with_is_internal(false)
        });
        MetadataResponse::default().with_error_code(error.code.code()).with_topics(topics.collect())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<MetadataResponse, KafkaError> {
        let _reset_guard = context.broker.reset.lock.read().await;
        let mut topics = match self.topics.as_deref() {
            None if context.version == 0 => {
                context.response_action = ResponseAction::Close("the list of topics is null".to_owned());
                Vec::new()
            }
            None => describe_all(context),
            Some([]) if context.version == 0 => describe_all(context),
            Some(requested) if requested.iter().all(|topic| topic.name.is_some() && topic.topic_id.is_nil()) => {
                describe_by_name(context, requested, self.allow_auto_topic_creation)
            }
            Some(requested) if context.version >= 12 => describe_by_id(context, requested)?,
            Some(_) => return Err(ErrorCode::InvalidRequest.into()),
        };
        if self.topics.as_ref().is_some_and(|requested| !requested.is_empty())
            && topics.iter().any(|it| it.error_code == 0)
        {
            events::address_advertised(context);
        }
        // Java's admin client may share a consumer's client id. It never allows auto-creation, which tells them apart.
        if self.allow_auto_topic_creation {
            evicted_members::report_topics_as_recreated(context, &mut topics);
        }
        for topic in &mut topics {
            if let Some(name) = &topic.name
                && topic.error_code != ErrorCode::TopicAuthorizationFailed.code()
            {
                topic.topic_authorized_operations =
                    context.authorized_operations(self.include_topic_authorized_operations, Resource::Topic(name));
            }
        }
        let image = context.broker.image();
        let listed = context.broker.metadata.listed_brokers(&image);
        let brokers = listed.filter_map(|broker| context.node(&image, broker)).map(|node| {
            MetadataResponseBroker::default()
                .with_node_id(node.id)
                .with_host(node.host)
                .with_port(node.port)
                .with_rack(node.rack)
        });
        let operations = context.authorized_operations(self.include_cluster_authorized_operations, Resource::Cluster);
        Ok(MetadataResponse::default()
            .with_brokers(brokers.collect())
            .with_cluster_id(Some(text(&image.cluster_id)))
            .with_controller_id(wire_broker_id(context.broker.metadata.controller_id(&image)))
            .with_cluster_authorized_operations(operations)
            .with_topics(topics))
    }

    fn error_codes(response: &MetadataResponse) -> impl IntoIterator<Item = i16> {
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        let topic_codes = response.topics.iter().map(|topic| topic.error_code);
        topic_codes.chain(partitions.map(|partition| partition.error_code)).chain([response.error_code])
    }
}

fn name_of(topic: &MetadataRequestTopic) -> &str {
    topic.name.as_ref().map_or("", |name| name)
}

fn describe_all(context: &RequestContext<'_>) -> Vec<MetadataResponseTopic> {
    stale_reads::all_topics_listed(context);
    let image = context.broker.image();
    let visible = image
        .topics()
        .filter(|topic| context.session.is_authorized(AclOperation::Describe, Resource::Topic(&topic.name)));
    visible.map(|topic| describe(context, &image, topic)).collect()
}

fn describe_by_name(
    context: &RequestContext<'_>,
    requested: &[MetadataRequestTopic],
    may_create: bool,
) -> Vec<MetadataResponseTopic> {
    let may_create = may_create && context.broker.config().get(broker_keys::AUTO_CREATE_TOPICS_ENABLE);
    // One request auto-creates a limited number of topics. The client retries for the rest.
    let mut creations = 0..context.broker.image().max_auto_created_topics_per_request();
    let mut look_up = |name| {
        let may_create = may_create && context.broker.image().topic(name).is_none();
        if may_create {
            authorize_creation(context, name)?;
        }
        config::check_topic_name(name).map_err(|error| error.code)?;
        if may_create && creations.next().is_some() {
            auto_create(context, name)?;
            // Kafka never waits for the creation, so only a later request finds the topic.
            return Err(ErrorCode::UnknownTopicOrPartition);
        }
        let image = context.broker.image();
        image.topic(name).map(|topic| describe(context, &image, topic)).ok_or(ErrorCode::UnknownTopicOrPartition)
    };
    let names: BTreeSet<_> = requested.iter().map(name_of).collect();
    let describe_one = |name| match context.authorize(Resource::Topic(name)) {
        Ok(()) => look_up(name).unwrap_or_else(|error| topic_failure(name, error)),
        Err(error) => topic_failure(name, error).with_is_internal(false),
    };
    names.into_iter().map(describe_one).collect()
}

/// Checks that the client may auto-create a topic, which requires the same ACLs as CreateTopics.
fn authorize_creation(context: &RequestContext<'_>, name: &str) -> Result<(), ErrorCode> {
    if context.session.is_authorized(AclOperation::Create, Resource::Cluster) {
        return Ok(());
    }
    context.session.authorize(AclOperation::Create, Resource::Topic(name))
}

/// Auto-creates a topic. A failure is logged, and is returned only if a limit caused it, since the client would
/// otherwise wait for a topic that never appears.
fn auto_create(context: &RequestContext<'_>, name: &str) -> Result<(), ErrorCode> {
    if !controller::is_internal(name) && !context.may_auto_create(name) {
        tracing::warn!("not creating the topic {name:?}: {:?} is over its controller_mutation_rate", context.client_id);
        return Ok(());
    }
    let Err(error) = context.broker.auto_create_topic(name) else { return Ok(()) };
    tracing::warn!("cannot create the topic {name:?} that {:?} asked for: {error}", context.client_id);
    let image = context.broker.image();
    log_too_few_brokers(&image, &NewTopic::for_auto_creation(name, &image), &error);
    if error.code == ErrorCode::PolicyViolation { Err(error.code) } else { Ok(()) }
}

/// Describes topics by id. If a request has any topic id, Kafka ignores its topic names.
fn describe_by_id(
    context: &RequestContext<'_>,
    requested: &[MetadataRequestTopic],
) -> Result<Vec<MetadataResponseTopic>, ErrorCode> {
    let ids: BTreeSet<_> = requested.iter().map(|topic| topic.topic_id).filter(|id| !id.is_nil()).collect();
    if ids.is_empty() {
        return Err(ErrorCode::UnknownServerError);
    }
    let image = context.broker.image();
    let look_up = |id| {
        let topic = image.topic_by_id(TopicId(id)).ok_or(ErrorCode::UnknownTopicId)?;
        context.authorize(Resource::Topic(&topic.name)).map(|()| describe(context, &image, topic))
    };
    let nameless = |id, error| topic_failure("", error).with_name(None).with_topic_id(id);
    Ok(ids.into_iter().map(|id| look_up(id).unwrap_or_else(|error| nameless(id, error))).collect())
}

fn topic_failure(name: &str, error: ErrorCode) -> MetadataResponseTopic {
    MetadataResponseTopic::default()
        .with_error_code(error.code())
        .with_name(Some(topic_name(name)))
        .with_is_internal(controller::is_internal(name))
}

fn describe(context: &RequestContext<'_>, image: &MetadataImage, topic: &TopicImage) -> MetadataResponseTopic {
    let partitions = topic
        .indexed_partitions()
        .map(|(index, state)| describe_partition(context, image, state).with_partition_index(index));
    MetadataResponseTopic::default()
        .with_name(Some(topic_name(&topic.name)))
        .with_topic_id(topic.id.0)
        .with_is_internal(controller::is_internal(&topic.name))
        .with_partitions(partitions.collect())
}

fn describe_partition(
    context: &RequestContext<'_>,
    image: &MetadataImage,
    state: &PartitionRegistration,
) -> MetadataResponsePartition {
    let is_alive = |broker: BrokerId| context.broker.metadata.is_listed(image, broker);
    // Version 0 must not list a replica that is missing from the response's live brokers.
    let listed = |broker: &&BrokerId| context.version > 0 || is_alive(**broker);
    let replicas = wire_broker_ids(state.replicas.iter().filter(listed));
    let error = match state.leader {
        None => ErrorCode::LeaderNotAvailable.code(),
        Some(_) if replicas.len() < state.replicas.len() => ErrorCode::ReplicaNotAvailable.code(),
        Some(_) => 0,
    };
    MetadataResponsePartition::default()
        .with_error_code(error)
        .with_leader_id(wire_broker_id(state.leader))
        .with_leader_epoch(state.leader_epoch.0)
        .with_replica_nodes(replicas)
        .with_isr_nodes(wire_broker_ids(state.isr.iter().filter(listed)))
        .with_offline_replicas(wire_broker_ids(state.replicas.iter().filter(|broker| !is_alive(**broker))))
}
