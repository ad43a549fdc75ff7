//! ShareFetch, which may acknowledge records too. Version 2 adds the acquire mode and the renewal of locks.

use std::collections::BTreeSet;
use std::iter;
use std::ops::RangeInclusive;

use super::acknowledgements::{AcknowledgeResults, Acknowledgements};
use super::{
    MEMORY_PER_FIELD, check_authorizable, check_partition, current_leader, node_endpoints, request_error_code,
    require_acls, session_key, session_partition,
};
use crate::api::convert::error_code_and_message;
use crate::api::records::LeaderHints;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, events};
use crate::broker::share_partitions::{
    AcquireMode, AcquireRequest, DeliveryConfig, FINAL_EPOCH, INITIAL_EPOCH, ShareFetchContext, ShareFetchParams,
    ShareFetchResults, ShareRecords, ShareSessionKey,
};
use crate::fault::FaultFilter;
use crate::release::switches::share_fetch::{
    FETCHES_EXPLAIN_FAILED_ACKNOWLEDGEMENTS, UNKNOWN_TOPICS_FAIL_THE_RESPONSE,
};
use crate::wire::messages::share_fetch::{AcquiredRecords, PartitionData, ShareFetchableTopicResponse};
use crate::wire::messages::{ShareFetchRequest, ShareFetchResponse};
use crate::wire::{ErrorCode, KafkaError, TopicId};

/// The bytes of a response without topics, and of each topic, partition and range of acquired records in it.
const RESPONSE_BYTES: usize = 18;
const TOPIC_BYTES: usize = 18;
const PARTITION_BYTES: usize = 22;
const ACQUIRED_RECORDS_BYTES: usize = 19;

impl Handler for ShareFetchRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=2;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group, FaultFilter::Topic, FaultFilter::Partition];
    /// A second run would advance the share session again.
    const CAN_RUN_TWICE: bool = false;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        require_acls(acls, self.group_id.as_deref(), &self.topics);
        // A fetch also reads the partitions that its session has.
        if let Some((group_id, member_id)) = self.group_id.as_deref().zip(self.member_id.as_deref())
            && self.share_session_epoch > INITIAL_EPOCH
        {
            for partition in
                acls.session.broker.share_partitions.session_partitions(ShareSessionKey { group_id, member_id })
            {
                let Some(topic) = partition.topic else { continue };
                acls.require_for_partitions(AclOperation::Read, &topic, [partition.key.1]);
            }
        }
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> ShareFetchResponse {
        ShareFetchResponse { error_code: request_error_code(context, error), ..Default::default() }
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<ShareFetchResponse, KafkaError> {
        let broker = context.broker;
        let key = session_key(context, &self.group_id, &self.member_id)?;
        if self.is_renew_ack && [self.max_bytes, self.min_bytes, self.max_records, self.max_wait_ms] != [0; 4] {
            return Err(ErrorCode::InvalidRequest.into());
        }
        let session = begin_session(self, context, key);
        if let Err(ErrorCode::ShareSessionLimitReached) = session {
            // The wait keeps the client from asking again at once.
            tokio::time::sleep_until(context.deadline(self.max_wait_ms).into()).await;
        }
        let session = session?;
        check_authorizable(context, &self.topics, &session.partitions)?;
        let unlistable_topics = unlistable_topics(context, &session);
        let config = broker.delivery_config(key.group_id);
        let acknowledgements = match has_acknowledgements(self) {
            true => Acknowledgements::start(context, key, &config, &self.topics, self.is_renew_ack),
            false => Acknowledgements::default(),
        };
        let (fetched, acknowledged) = tokio::join!(fetch(self, context, &session, &config), acknowledgements.wait());
        let mut fetched = fetched?;
        if session.epoch == FINAL_EPOCH {
            broker.close_share_session(key).await;
        }

        let mut error = None;
        if context.is_fetch_throttled(|| response_size(&session, &fetched)) {
            // As in Kafka, the records stay acquired by this member, although it does not get them.
            fetched.clear();
        } else {
            error = broker.share_partitions.finish_fetch(&session, &mut fetched).err();
        }
        if fetched.keys().any(|(topic_id, _)| unlistable_topics.contains(topic_id)) {
            return Err(ErrorCode::UnknownServerError.into());
        }
        Ok(ShareFetchResponse {
            error_code: error.map_or(0, |error| error.code()),
            acquisition_lock_timeout_ms: config.record_lock_duration.as_millis() as i32,
            ..response(context, fetched, acknowledged)
        })
    }

    fn error_codes(response: &ShareFetchResponse) -> impl IntoIterator<Item = i16> {
        let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
        iter::once(response.error_code).chain(partitions.flat_map(|it| [it.error_code, it.acknowledge_error_code]))
    }

    fn memory_per_field(_version: i16) -> usize {
        MEMORY_PER_FIELD
    }
}

fn has_acknowledgements(request: &ShareFetchRequest) -> bool {
    request.topics.iter().flat_map(|topic| &topic.partitions).any(|it| !it.acknowledgement_batches.is_empty())
}

fn begin_session<'a>(
    request: &ShareFetchRequest,
    context: &RequestContext<'_>,
    key: ShareSessionKey<'a>,
) -> Result<ShareFetchContext<'a>, ErrorCode> {
    let image = &*context.broker.image();
    let added = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(move |partition| session_partition(image, topic, partition.partition_index))
    });
    let added: Vec<_> = added.collect();
    let forgotten = request.forgotten_topics_data.iter();
    let forgotten = forgotten.flat_map(|topic| topic.partitions.iter().map(|index| (TopicId(topic.topic_id), *index)));
    match request.share_session_epoch {
        INITIAL_EPOCH if has_acknowledgements(request) => Err(ErrorCode::InvalidRequest),
        INITIAL_EPOCH => context.broker.open_share_session(key, context.session.share_connection(), &added),
        epoch => context.broker.share_partitions.update_session(key, epoch, &added, &Vec::from_iter(forgotten)),
    }
}

/// Returns the session's topics that fail the request if its response lists them.
fn unlistable_topics(context: &RequestContext<'_>, session: &ShareFetchContext<'_>) -> BTreeSet<TopicId> {
    if !context.kafka_version().has(UNKNOWN_TOPICS_FAIL_THE_RESPONSE) {
        return BTreeSet::new();
    }
    let image = context.broker.image();
    session.partitions.iter().map(|partition| partition.key.0).filter(|id| image.topic_by_id(*id).is_none()).collect()
}

async fn fetch(
    request: &ShareFetchRequest,
    context: &RequestContext<'_>,
    session: &ShareFetchContext<'_>,
    config: &DeliveryConfig,
) -> Result<ShareFetchResults, ErrorCode> {
    let mut results = ShareFetchResults::new();
    let mut readable = Vec::new();
    let image = context.broker.image();
    for partition in session.partitions.iter().filter(|_| !request.is_renew_ack) {
        match check_partition(context, &image, partition) {
            Ok(()) => readable.push(partition.key),
            Err(error) => {
                results.insert(partition.key, Err(error));
            }
        }
    }
    drop(image);
    let mode = match request.share_acquire_mode {
        _ if readable.is_empty() => return Ok(results),
        0 => AcquireMode::BatchOptimized,
        1 => AcquireMode::RecordLimit,
        _ => return Err(ErrorCode::UnknownServerError),
    };
    events::share_fetch_started(context, &session.partitions);
    let size = |bytes: i32| bytes.max(0) as usize;
    let max_bytes = size(request.max_bytes).min(context.broker.fetch_max_bytes).min(context.max_fetch_bytes());
    let acquire = AcquireRequest {
        member_id: session.key.member_id.into(),
        mode,
        max_records: request.max_records.into(),
        batch_size: request.batch_size.into(),
    };
    let (min_bytes, deadline) = (size(request.min_bytes).min(max_bytes), context.deadline(request.max_wait_ms));
    let params =
        ShareFetchParams { client_id: context.client_id, session, config, acquire, min_bytes, max_bytes, deadline };
    results.append(&mut context.session.broker.share_fetch(&params, readable).await);
    Ok(results)
}

/// Returns the size that the response would have without acknowledgements, for the quota.
fn response_size(session: &ShareFetchContext<'_>, fetched: &ShareFetchResults) -> usize {
    let listed = fetched.iter().filter(|(_, result)| session.epoch == INITIAL_EPOCH || !matches!(result, Ok(None)));
    let topics = BTreeSet::from_iter(listed.clone().map(|((topic_id, _), _)| topic_id)).len();
    let records = fetched.values().flatten().flatten().map(|ShareRecords { records, acquired }| {
        // The length of the records is a varint, of which one byte is counted with the partition.
        records.size() + (records.size() + 1).ilog2() as usize / 7 + acquired.len() * ACQUIRED_RECORDS_BYTES
    });
    RESPONSE_BYTES + topics * TOPIC_BYTES + listed.count() * PARTITION_BYTES + records.sum::<usize>()
}

fn response(
    context: &mut RequestContext<'_>,
    mut fetched: ShareFetchResults,
    acknowledged: AcknowledgeResults,
) -> ShareFetchResponse {
    acknowledged.keys().for_each(|key| _ = fetched.entry(*key).or_insert(Ok(None)));
    let has_messages = context.kafka_version().has(FETCHES_EXPLAIN_FAILED_ACKNOWLEDGEMENTS);
    let mut hints = LeaderHints::default();
    let mut responses = Vec::<ShareFetchableTopicResponse>::new();
    for (key @ (TopicId(topic_id), partition_index), result) in fetched {
        let error = result.as_ref().err().copied();
        let (acknowledge_error_code, acknowledge_error_message) =
            error_code_and_message(acknowledged.get(&key).unwrap_or(&Ok(())));
        let mut data = PartitionData {
            partition_index,
            error_code: error.map_or(0, |error| error.code()),
            acknowledge_error_code,
            acknowledge_error_message: acknowledge_error_message.filter(|_| has_messages),
            current_leader: current_leader(context, &mut hints, key, error),
            ..Default::default()
        };
        if let Ok(Some(ShareRecords { records, acquired })) = result {
            data.records = context.attachments.register(records);
            data.acquired_records.extend(acquired.into_iter().map(|it| AcquiredRecords {
                first_offset: it.first_offset,
                last_offset: it.last_offset,
                delivery_count: it.delivery_count,
            }));
        }
        match responses.last_mut().filter(|last| last.topic_id == topic_id) {
            Some(last) => last.partitions.push(data),
            None => responses.push(ShareFetchableTopicResponse { topic_id, partitions: vec![data] }),
        }
    }
    ShareFetchResponse { responses, node_endpoints: node_endpoints(hints), ..Default::default() }
}
