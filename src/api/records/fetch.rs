//! Fetch. Version 7 adds sessions, 9 leader epochs, 11 fetching from followers, 12 the diverging epoch, and 13 topic
//! ids. Version 15 moves the replica id into `replica_state`, and 16 adds leader hints.

use std::iter;
use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint, PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse, TopicName};
use kafka_protocol::protocol::Encodable;
use uuid::Uuid;

use super::{LeaderHints, down_conversion, isolation};
use crate::api::convert::{topic_name, wire_broker_id};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource, events, evicted_members};
use crate::controller::MetadataImage;
use crate::fault::FaultFilter;
use crate::replica::FetchIsolation;
use crate::replica_manager::{
    FetchContext, FetchParams, FetchPartition, FetchedPartition, Fetcher, SessionRequest, TopicRef,
};
use crate::wire::messages::Extended;
use crate::wire::{BrokerId, ErrorCode, KafkaError, LeaderEpoch, ProducerId, SIZE_PREFIX, TopicId};

/// The memory that one fetched partition takes, from the request to the response.
const MEMORY_PER_PARTITION: usize = 768;

impl Handler for Extended<FetchRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=18;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Topic, FaultFilter::Partition];
    /// A second run would advance the fetch session again.
    const CAN_RUN_TWICE: bool = false;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        if replica_id(self).is_some() {
            return acls.require_for_items(AclOperation::ClusterAction, Resource::Cluster);
        }
        // An incremental fetch also reads the partitions that are cached in its session.
        let remembered = acls.session.broker.fetch_sessions.partitions_of(self.session_id, self.session_epoch);
        remembered.iter().for_each(|(topic, index)| acls.require_for_partitions(AclOperation::Read, topic, [*index]));
        for topic in &self.topics {
            let Some(name) = acls.resolve_topic_name(&topic.topic, topic.topic_id) else { continue };
            acls.require_for_partitions(
                AclOperation::Read,
                &name,
                topic.partitions.iter().map(|requested| requested.partition),
            );
        }
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        let mut response = FetchResponse::default().with_error_code(error.code.code()).with_session_id(self.session_id);
        for requested in session_request(self, context).partitions.iter().filter(|_| context.version < 13) {
            push_partition(&mut response, requested, error_partition(error.code));
        }
        Extended(response)
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        let broker = context.broker;
        let params = params(self, context)?;
        let session = match broker.fetch_sessions.begin(session_request(self, context), &broker.host) {
            Ok(session) => session,
            Err(error) => return Ok(Extended(FetchResponse::default().with_error_code(error.code()))),
        };
        // Unauthorized and unknown partitions go last in the response, unknown topic ids first among them. They do not
        // end the wait for the other partitions.
        let mut readable = Vec::with_capacity(session.partitions.len());
        let mut unreadable = Vec::new();
        let image = broker.image();
        for requested in &session.partitions {
            match authorize_partition(self, context, requested).and_then(|()| check_readable(&image, requested)) {
                Ok(()) => readable.push(requested),
                Err(error) => unreadable.push((requested, Err(error))),
            }
        }
        drop(image);
        unreadable.sort_by_key(|(_, outcome)| !matches!(outcome, Err(ErrorCode::UnknownTopicId)));
        events::fetch_started(context, &readable);
        let mut outcomes: Vec<_> =
            readable.iter().copied().zip(broker.replica_manager.fetch(&params, &readable).await).collect();
        evicted_members::withhold_records(context, &mut outcomes, params.deadline).await;
        let version = context.version;
        if replica_id(self).is_some() {
            context.throttle.exempt_from_request_quota();
        } else if context.is_fetch_throttled(|| response_size(version, &session, outcomes.iter().chain(&unreadable))) {
            return Ok(Extended(FetchResponse::default().with_session_id(broker.fetch_sessions.abandon(&session))));
        }
        if params.isolation == FetchIsolation::TxnCommitted {
            events::fetched_read_committed(context, &outcomes);
        }
        broker.fetch_sessions.finish(&session, &mut outcomes);
        broker.fetch_sessions.finish(&session, &mut unreadable);
        if let Some(magic) = down_conversion::old_format(context.version) {
            Box::pin(down_conversion::convert_all(context, params.fetcher, magic, &mut outcomes)).await;
        }

        let mut response = FetchResponse::default().with_session_id(session.id);
        let mut hints = LeaderHints::default();
        for (requested, outcome) in outcomes {
            let data = match (down_conversion::check_version(context, params.fetcher, requested), outcome) {
                (Err(error), _) | (_, Err(error @ ErrorCode::UnsupportedCompressionType)) => version_refusal(error),
                (Ok(()), Ok(fetched)) => success(context, fetched),
                (Ok(()), Err(error)) => failure(context, requested, error, &mut hints),
            };
            push_partition(&mut response, requested, data);
        }
        for (requested, error) in
            unreadable.into_iter().filter_map(|(requested, outcome)| Some((requested, outcome.err()?)))
        {
            let refusal = down_conversion::check_version(context, params.fetcher, requested).err();
            let data = refusal.map_or_else(|| error_partition(error), version_refusal);
            push_partition(&mut response, requested, data);
        }
        response.node_endpoints.extend(hints.nodes.into_iter().map(|node| {
            NodeEndpoint::default().with_node_id(node.id).with_host(node.host).with_port(node.port).with_rack(node.rack)
        }));
        Ok(Extended(response))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
        iter::once(response.error_code).chain(partitions.map(|partition| partition.error_code))
    }

    /// A fetch may name very many partitions, each with several fields, so the default charge would reject valid ones.
    fn memory_per_field(version: i16) -> usize {
        let fields_per_partition = if version < 12 { 3 } else { 6 };
        MEMORY_PER_PARTITION / fields_per_partition
    }
}

/// Returns the request's replica id, or None for a consumer.
fn replica_id(request: &FetchRequest) -> Option<BrokerId> {
    Some(BrokerId(request.replica_id.0.max(request.replica_state.replica_id.0))).filter(|id| id.0 >= 0)
}

fn params<'a>(request: &'a FetchRequest, context: &RequestContext<'_>) -> Result<FetchParams<'a>, KafkaError> {
    let (fetcher, isolation) = match replica_id(request) {
        Some(id) => (Fetcher::Replica(id), FetchIsolation::LogEnd),
        None if context.version < 11 => (Fetcher::ConsumerWithoutRack, isolation(request.isolation_level)?),
        None => (Fetcher::Consumer { rack: &request.rack_id }, isolation(request.isolation_level)?),
    };
    let within_quota = if replica_id(request).is_some() { usize::MAX } else { context.max_fetch_bytes() };
    let max_bytes = size(request.max_bytes).min(context.broker.fetch_max_bytes).min(within_quota);
    let min_bytes = size(request.min_bytes).min(max_bytes);
    let deadline = context.deadline(request.max_wait_ms);
    Ok(FetchParams { fetcher, isolation, min_bytes, max_bytes, hard_max_bytes_limit: context.version < 3, deadline })
}

fn session_request(request: &FetchRequest, context: &RequestContext<'_>) -> SessionRequest {
    let uses_topic_ids = context.version >= 13;
    let image = context.broker.image();
    let topic_ref = |name: &TopicName, id: Uuid| match uses_topic_ids {
        true => TopicRef::Id(TopicId(id)),
        false => TopicRef::Name(name.as_str().into()),
    };
    let requested = request.topics.iter().flat_map(|topic| {
        let reference = topic_ref(&topic.topic, topic.topic_id);
        let known_as = match &reference {
            TopicRef::Name(name) => Some(name.clone()),
            TopicRef::Id(id) => image.topic_by_id(*id).map(|topic| topic.name.clone()),
        };
        topic.partitions.iter().map(move |partition| FetchPartition {
            topic_name: known_as.clone(),
            topic: reference.clone(),
            index: partition.partition,
            offset: partition.fetch_offset,
            max_bytes: size(partition.partition_max_bytes),
            leader_epoch: Some(LeaderEpoch(partition.current_leader_epoch)).filter(|epoch| epoch.0 >= 0),
            last_fetched_epoch: Some(LeaderEpoch(partition.last_fetched_epoch)).filter(|epoch| epoch.0 >= 0),
        })
    });
    let forgotten = request.forgotten_topics_data.iter().flat_map(|topic| {
        let reference = topic_ref(&topic.topic, topic.topic_id);
        topic.partitions.iter().map(move |index| (reference.clone(), *index))
    });
    SessionRequest {
        id: request.session_id,
        epoch: request.session_epoch,
        uses_topic_ids,
        partitions: requested.collect(),
        forgotten: forgotten.collect(),
    }
}

fn size(bytes: i32) -> usize {
    bytes.max(0) as usize
}

/// Returns the size that the response would have, for the quota. It leaves out the lists of aborted transactions, and
/// the partitions of an incremental fetch that have only new offsets to report.
fn response_size<'a>(
    version: i16,
    session: &FetchContext,
    outcomes: impl Iterator<Item = &'a (&'a FetchPartition, Result<FetchedPartition, ErrorCode>)>,
) -> usize {
    let mut without_records = FetchResponse::default();
    let mut size = SIZE_PREFIX;
    for (requested, outcome) in outcomes {
        let records = outcome.as_ref().map_or(0, FetchedPartition::size);
        if records > 0 || outcome.is_err() || !session.incremental {
            push_partition(&mut without_records, requested, PartitionData::default());
        }
        // From version 12 the length of the records is a varint, of which one byte has been counted.
        size += records + if version >= 12 { (records + 1).ilog2() as usize / 7 } else { 0 };
    }
    size + Extended(without_records).compute_size(version).unwrap_or(0)
}

fn authorize_partition(
    request: &FetchRequest,
    context: &RequestContext<'_>,
    requested: &FetchPartition,
) -> Result<(), ErrorCode> {
    let name = requested.topic_name.as_deref().ok_or(ErrorCode::UnknownTopicId);
    match replica_id(request).map(|_| context.authorize(Resource::Cluster)) {
        None => context.authorize_partition(name?, requested.index),
        Some(Err(ErrorCode::ClusterAuthorizationFailed)) => Err(ErrorCode::TopicAuthorizationFailed),
        Some(authorized) => authorized.and(name.map(drop)),
    }
}

fn check_readable(image: &MetadataImage, requested: &FetchPartition) -> Result<(), ErrorCode> {
    match requested.resolve(image) {
        // Kafka detects an inconsistent topic id only when it reads the log.
        Ok(_) | Err(ErrorCode::InconsistentTopicId) => Ok(()),
        Err(error) => Err(error),
    }
}

fn success(context: &mut RequestContext<'_>, fetched: FetchedPartition) -> PartitionData {
    let aborted = |(producer, first_offset): (ProducerId, _)| {
        AbortedTransaction::default().with_producer_id(producer.0.into()).with_first_offset(first_offset)
    };
    let divergence = fetched
        .diverging_epoch
        .map(|at| EpochEndOffset::default().with_epoch(at.epoch.0).with_end_offset(at.end_offset));
    let records = fetched.records.map(|records| context.attachments.register(records));
    PartitionData::default()
        .with_high_watermark(fetched.high_watermark)
        .with_last_stable_offset(fetched.last_stable_offset)
        .with_log_start_offset(fetched.log_start_offset)
        .with_diverging_epoch(divergence.unwrap_or_default())
        .with_aborted_transactions(fetched.aborted.map(|all| all.into_iter().map(aborted).collect()))
        .with_preferred_read_replica(wire_broker_id(fetched.preferred_replica))
        .with_records(Some(records.unwrap_or_default()))
}

/// Builds the response for a partition whose read failed, with a leader hint where the version has one.
fn failure(
    context: &RequestContext<'_>,
    requested: &FetchPartition,
    error: ErrorCode,
    hints: &mut LeaderHints,
) -> PartitionData {
    let lacks_storage_error = error == ErrorCode::KafkaStorageError && context.version <= 5;
    let mut data = error_partition(if lacks_storage_error { ErrorCode::NotLeaderOrFollower } else { error })
        .with_aborted_transactions(None);
    let image = context.broker.image();
    if context.version >= 16
        && matches!(error, ErrorCode::NotLeaderOrFollower | ErrorCode::FencedLeaderEpoch)
        && let Ok(topic) = requested.topic.resolve(&image)
    {
        let (leader, epoch) = hints.hint(context, &image, topic, requested.index);
        data.current_leader = LeaderIdAndEpoch::default().with_leader_id(leader).with_leader_epoch(epoch);
    }
    data
}

/// Builds a partition's error response. Its record set is empty, because librdkafka treats null as a protocol error.
fn error_partition(error: ErrorCode) -> PartitionData {
    PartitionData::default().with_error_code(error.code()).with_high_watermark(-1).with_records(Some(Bytes::new()))
}

/// Builds the response for a partition that this version of Fetch cannot read. Only here does Kafka send null records.
fn version_refusal(error: ErrorCode) -> PartitionData {
    error_partition(error).with_records(None)
}

/// Adds a partition to the response. Consecutive partitions of one topic share a topic entry.
fn push_partition(response: &mut FetchResponse, requested: &FetchPartition, data: PartitionData) {
    let data = data.with_partition_index(requested.index);
    match (response.responses.last_mut(), &requested.topic) {
        (Some(last), TopicRef::Name(name)) if last.topic.as_str() == &**name => last.partitions.push(data),
        (Some(last), TopicRef::Id(id)) if last.topic_id == id.0 => last.partitions.push(data),
        (_, topic) => {
            let entry = FetchableTopicResponse::default().with_partitions(vec![data]);
            response.responses.push(match topic {
                TopicRef::Name(name) => entry.with_topic(topic_name(name)),
                TopicRef::Id(id) => entry.with_topic_id(id.0),
            });
        }
    }
}
