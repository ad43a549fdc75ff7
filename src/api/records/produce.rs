//! Produce. Version 3 adds the transactional id, 7 allows zstd, 8 adds error messages, 10 leader hints, and 11 TRANSACTION_ABORTABLE. From 12 a
//! write adds its partition to the transaction (KIP-890), and 13 names topics by id.
//!
//! This file authorizes and converts. The rules are in [`crate::broker::Broker::handle_produce_append`].

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::messages::produce_request::PartitionProduceData;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, TopicName};
use uuid::Uuid;

use super::LeaderHints;
use crate::api::context::ResponseAction;
use crate::api::convert::error_code_of;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource, events};
use crate::broker::{ProduceCallbacks, ProduceEntry, ProduceError, ProduceParams, ProducedBatch};
use crate::controller::{MetadataImage, TopicImage};
use crate::fault::FaultFilter;
use crate::replica;
use crate::wire::messages::Extended;
use crate::wire::{ErrorCode, KafkaError, TopicId};

impl Handler for Extended<ProduceRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=13;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Topic, FaultFilter::Partition];
    const HAS_BYTE_FIELDS: bool = true;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        if let (Some(id), Ok(true)) = (&self.transactional_id, has_transactional_records(self)) {
            acls.require(AclOperation::Write, Resource::TransactionalId(id));
        }
        for topic in &self.topic_data {
            let Some(name) = acls.resolve_topic_name(&topic.name, topic.topic_id) else { continue };
            acls.require_for_partitions(AclOperation::Write, &name, topic.partition_data.iter().map(|data| data.index));
        }
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        let response = build_response(&partitions_by_topic(self), std::iter::repeat(failure(error)));
        if self.acks == 0 {
            context.response_action = response_action_for_acks_zero(&response);
        }
        Extended(response)
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        let broker = context.broker;
        let image = broker.image();
        let params = ProduceParams {
            version: context.version,
            acks: self.acks,
            client_id: context.client_id,
            transactional_id: self.transactional_id.as_ref().map(|id| id.as_str()),
            deadline: context.deadline(self.timeout_ms),
        };
        if has_transactional_records(self)? && self.transactional_id.is_none() {
            return Err(ErrorCode::TransactionalIdAuthorizationFailed.into());
        }
        let topics = partitions_by_topic(self);
        let entries = authorized_entries(context, &image, &topics);

        let partitions = vec![PartitionProduceResponse::default(); entries.len()];
        let mut results = PartitionResults { context, acks: self.acks, partitions };
        broker.handle_produce_append(&params, &entries, &mut results).await?;

        let mut response = build_response(&topics, results.partitions);
        if context.version >= 10 {
            add_leader_hints(context, &image, &mut response);
        }
        context.record_produced_bytes();
        if self.acks == 0 {
            context.response_action = response_action_for_acks_zero(&response);
            context.throttle.exempt_from_request_quota();
        }
        Ok(Extended(response))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        let partitions = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        partitions.map(|partition| partition.error_code)
    }

    fn expects_response(&self) -> bool {
        self.acks != 0
    }
}

/// A request's partitions by the name and id of their topic, each list sorted by partition index.
type PartitionsByTopic<'a> = BTreeMap<(&'a TopicName, Uuid), Vec<&'a PartitionProduceData>>;

/// Merges the topics that a request lists more than once, and drops those without partitions.
fn partitions_by_topic(request: &ProduceRequest) -> PartitionsByTopic<'_> {
    let mut topics = PartitionsByTopic::new();
    for topic in request.topic_data.iter().filter(|topic| !topic.partition_data.is_empty()) {
        topics.entry((&topic.name, topic.topic_id)).or_default().extend(&topic.partition_data);
    }
    // The sort is stable, so a partition's duplicates stay in the order of the request.
    topics.values_mut().for_each(|partitions| partitions.sort_by_key(|data| data.index));
    topics
}

fn is_same_partition(left: &&PartitionProduceData, right: &&PartitionProduceData) -> bool {
    left.index == right.index
}

fn records_of(data: &PartitionProduceData) -> &Bytes {
    static EMPTY: Bytes = Bytes::new();
    data.records.as_ref().unwrap_or(&EMPTY)
}

/// Whether the first batch of any partition is transactional. It stops at the first such partition, and fails if it
/// meets a corrupt batch before that.
fn has_transactional_records(request: &ProduceRequest) -> Result<bool, KafkaError> {
    for data in request.topic_data.iter().flat_map(|topic| &topic.partition_data) {
        if replica::is_transactional(records_of(data))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns one entry for each distinct partition, with its topic resolved and authorized.
fn authorized_entries<'a>(
    context: &RequestContext<'_>,
    image: &'a MetadataImage,
    topics: &PartitionsByTopic<'a>,
) -> Vec<ProduceEntry<'a>> {
    let mut entries = Vec::with_capacity(topics.values().map(Vec::len).sum());
    for (&(name, id), partitions) in topics {
        let resolved = resolve_topic(context, image, name, id);
        for duplicates in partitions.chunk_by(is_same_partition) {
            let index = duplicates[0].index;
            let authorized = match resolved {
                Ok(topic) => context.authorize_partition(&topic.name, index),
                // Only a client that may write to the topic learns that it does not exist.
                Err(ErrorCode::UnknownTopicOrPartition) => context.authorize_partition(name, index),
                Err(error) => Err(error),
            };
            let record_sets = duplicates.iter().copied().map(records_of).collect();
            entries.push(ProduceEntry { topic: authorized.and(resolved), index, record_sets });
        }
    }
    entries
}

fn resolve_topic<'a>(
    context: &RequestContext<'_>,
    image: &'a MetadataImage,
    name: &str,
    id: Uuid,
) -> Result<&'a TopicImage, ErrorCode> {
    let name = match context.version {
        13.. => &*image.topic_by_id(TopicId(id)).ok_or(ErrorCode::UnknownTopicId)?.name,
        _ => name,
    };
    image.topic(name).ok_or(ErrorCode::UnknownTopicOrPartition)
}

/// Collects the response for each [`ProduceEntry`], and reports appends and acknowledgements to the observers.
struct PartitionResults<'a, 'request> {
    context: &'a mut RequestContext<'request>,
    acks: i16,
    partitions: Vec<PartitionProduceResponse>,
}

impl ProduceCallbacks for PartitionResults<'_, '_> {
    fn on_append(&mut self, batch: &ProducedBatch<'_>) {
        if self.acks != 0 {
            events::batch_appended(self.context, &batch.partition, batch.records, &batch.written);
        }
    }

    fn on_error(&mut self, position: usize, error: ProduceError) {
        let record_errors = error.record_errors.into_iter().map(|(index, message)| {
            BatchIndexAndErrorMessage::default()
                .with_batch_index(index)
                .with_batch_index_error_message(message.map(Into::into))
        });
        let mut partition = failure(&error.error)
            .with_log_start_offset(error.log_start_offset.unwrap_or(-1))
            .with_record_errors(record_errors.collect());
        // A few compressed bytes can hold a hundred thousand invalid records.
        if !partition.record_errors.is_empty() && self.context.reserve_response_memory(&partition).is_err() {
            partition.record_errors = Vec::new();
        }
        self.partitions[position] = partition;
    }

    fn on_empty(&mut self, position: usize) {
        self.partitions[position] = PartitionProduceResponse::default().with_base_offset(-1);
    }

    fn on_complete(&mut self, position: usize, batch: &ProducedBatch<'_>, replicated: Result<(), ErrorCode>) {
        let written = &batch.written;
        if replicated.is_ok() {
            events::batch_acknowledged(self.context, self.acks, batch.topic, &batch.partition, written);
        }
        self.partitions[position] = PartitionProduceResponse::default()
            .with_error_code(error_code_of(&replicated))
            .with_base_offset(written.appended.base_offset)
            .with_log_append_time_ms(written.appended.log_append_time.unwrap_or(-1))
            .with_log_start_offset(written.log_start_offset);
    }
}

fn failure(error: &KafkaError) -> PartitionProduceResponse {
    PartitionProduceResponse::default()
        .with_error_code(error.code.code())
        .with_error_message(error.wire_message())
        .with_base_offset(-1)
}

/// Builds the response from one result for each distinct partition of `topics`, in that order.
fn build_response(
    topics: &PartitionsByTopic<'_>,
    results: impl IntoIterator<Item = PartitionProduceResponse>,
) -> ProduceResponse {
    let mut results = results.into_iter();
    let topics = topics.iter().map(|(&(name, id), partitions)| {
        let mut responses = Vec::with_capacity(partitions.len());
        let indexes = partitions.chunk_by(is_same_partition).map(|duplicates| duplicates[0].index);
        responses.extend(indexes.zip(&mut results).map(|(index, result)| result.with_index(index)));
        TopicProduceResponse::default().with_name(name.clone()).with_topic_id(id).with_partition_responses(responses)
    });
    ProduceResponse::default().with_responses(topics.collect())
}

/// Adds the current leader to each partition that failed with NOT_LEADER_OR_FOLLOWER (KIP-951).
fn add_leader_hints(context: &RequestContext<'_>, image: &MetadataImage, response: &mut ProduceResponse) {
    let mut hints = LeaderHints::default();
    for topic in &mut response.responses {
        for partition in &mut topic.partition_responses {
            if partition.error_code == ErrorCode::NotLeaderOrFollower.code()
                && let Ok(resolved) = resolve_topic(context, image, &topic.name, topic.topic_id)
            {
                let (leader, epoch) = hints.hint(context, &context.broker.image(), resolved, partition.index);
                partition.current_leader = LeaderIdAndEpoch::default().with_leader_id(leader).with_leader_epoch(epoch);
            }
        }
    }
    response.node_endpoints.extend(hints.nodes.into_iter().map(|node| {
        NodeEndpoint::default().with_node_id(node.id).with_host(node.host).with_port(node.port).with_rack(node.rack)
    }));
}

/// With `acks=0` no response is sent, so Kafka signals a failure by closing the connection.
fn response_action_for_acks_zero(response: &ProduceResponse) -> ResponseAction {
    let mut partitions = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    match partitions.find_map(|partition| ErrorCode::try_from_code(partition.error_code)) {
        Some(error) => ResponseAction::Close(format!("a write with acks=0 failed with {error}")),
        None => ResponseAction::NoResponse,
    }
}
