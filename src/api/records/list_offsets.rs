//! ListOffsets. Version 0 lists the offsets at which segments start. Version 2 adds the isolation level and 4 leader
//! epochs. Versions 7, 8, 9 and 11 add the special timestamps for the max timestamp, the earliest local offset, the
//! latest tiered offset and the earliest offset that waits to be tiered.

use std::ops::RangeInclusive;

use super::isolation;
use crate::api::convert::{count_occurrences, error_code_of, group_by_topic};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, events, evicted_members};
use crate::fault::FaultFilter;
use crate::release::switches::partitions::LIST_OFFSETS_ANSWERS_EVERY_ENTRY;
use crate::replica::{FetchIsolation, TimestampAndOffset};
use crate::replica_manager::{OffsetQuery, RequiredRole};
use crate::wire::messages::list_offsets::{
    ListOffsetsPartition, ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use crate::wire::messages::{ListOffsetsRequest, ListOffsetsResponse, TopicName};
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch, Offset};

const CONSUMER_REPLICA_ID: i32 = -1;
/// The replica id of a debugging tool, which any replica serves, not only the leader.
const DEBUGGING_REPLICA_ID: i32 = -2;

const LATEST_TIMESTAMP: i64 = -1;
const EARLIEST_TIMESTAMP: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL_TIMESTAMP: i64 = -4;
const LATEST_TIERED_TIMESTAMP: i64 = -5;
const EARLIEST_PENDING_UPLOAD_TIMESTAMP: i64 = -6;

type OffsetResult = Result<Option<TimestampAndOffset>, ErrorCode>;

impl Handler for ListOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=11;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Topic, FaultFilter::Partition];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        for topic in &self.topics {
            acls.require_for_partitions(
                AclOperation::Describe,
                &topic.name,
                topic.partitions.iter().map(|item| item.partition_index),
            );
        }
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> ListOffsetsResponse {
        respond(self, context, |_, _| Err(error.code))
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<ListOffsetsResponse, KafkaError> {
        let consumer_isolation = isolation(self.isolation_level)?;
        let isolation =
            if self.replica_id == CONSUMER_REPLICA_ID { consumer_isolation } else { FetchIsolation::LogEnd };
        if context.version == 0 {
            return Ok(respond_with_segments(self, context, isolation));
        }
        let occurrences = count_occurrences(items(self).map(|(topic, index, _)| (topic.as_str(), index)));
        let image = context.broker.image();
        Ok(respond(self, context, |topic, requested| {
            context.authorize_partition(topic, requested.partition_index)?;
            if occurrences[&(topic, requested.partition_index)] > 1 {
                return Err(ErrorCode::InvalidRequest);
            }
            let query = query(requested.timestamp, context.version)?;
            let partition = context.broker.replica_manager.find_by_name(&image, topic, requested.partition_index)?;
            let current_leader_epoch = LeaderEpoch::from_wire(requested.current_leader_epoch);
            let found = partition.find_offset(query, isolation, current_leader_epoch, required_role(self))?;
            let found = found.map(|found| evicted_members::adjust_listed_offset(context, &partition, query, found));
            Ok(found.inspect(|found| events::offset_listed(context, &partition, query, found.offset)))
        }))
    }

    fn error_codes(response: &ListOffsetsResponse) -> impl IntoIterator<Item = i16> {
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        partitions.map(|partition| partition.error_code)
    }
}

fn items(request: &ListOffsetsRequest) -> impl Iterator<Item = (&TopicName, i32, &ListOffsetsPartition)> {
    request
        .topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|requested| (&topic.name, requested.partition_index, requested)))
}

fn required_role(request: &ListOffsetsRequest) -> RequiredRole {
    if request.replica_id == DEBUGGING_REPLICA_ID { RequiredRole::AnyReplica } else { RequiredRole::Leader }
}

fn query(timestamp: i64, version: i16) -> Result<OffsetQuery, ErrorCode> {
    match (timestamp, version) {
        (0.., _) => Ok(OffsetQuery::Time(timestamp)),
        (LATEST_TIMESTAMP, _) => Ok(OffsetQuery::Latest),
        // All of the log is local, so the earliest local offset is the earliest.
        (EARLIEST_TIMESTAMP, _) | (EARLIEST_LOCAL_TIMESTAMP, 8..) => Ok(OffsetQuery::Earliest),
        (MAX_TIMESTAMP, 7..) => Ok(OffsetQuery::MaxTimestamp),
        (LATEST_TIERED_TIMESTAMP, 9..) | (EARLIEST_PENDING_UPLOAD_TIMESTAMP, 11..) => Ok(OffsetQuery::LatestTiered),
        _ => Err(ErrorCode::UnsupportedVersion),
    }
}

fn respond<'a>(
    request: &'a ListOffsetsRequest,
    context: &RequestContext<'_>,
    look_up: impl Fn(&'a str, &ListOffsetsPartition) -> OffsetResult,
) -> ListOffsetsResponse {
    let version = context.version;
    let topics: Vec<(_, Vec<_>)> = if context.kafka_version().has(LIST_OFFSETS_ANSWERS_EVERY_ENTRY) {
        let topics = request.topics.iter();
        topics
            .map(|topic| (&topic.name, topic.partitions.iter().map(|it| (it.partition_index, it)).collect()))
            .collect()
    } else {
        group_by_topic(items(request)).into_iter().map(|(name, items)| (name, Vec::from_iter(items))).collect()
    };
    let topics = topics.into_iter().map(|(name, partitions)| {
        let partitions = partitions.into_iter().map(|(partition_index, requested)| ListOffsetsPartitionResponse {
            partition_index,
            ..partition_response(look_up(name, requested), version)
        });
        ListOffsetsTopicResponse { name: name.clone(), partitions: partitions.collect() }
    });
    ListOffsetsResponse { topics: topics.collect(), ..Default::default() }
}

fn partition_response(outcome: OffsetResult, version: i16) -> ListOffsetsPartitionResponse {
    let response = ListOffsetsPartitionResponse::default();
    match outcome {
        Ok(Some(TimestampAndOffset { offset, timestamp, leader_epoch })) => ListOffsetsPartitionResponse {
            offset,
            timestamp,
            leader_epoch: LeaderEpoch::to_wire(leader_epoch),
            ..response
        },
        Err(ErrorCode::OffsetNotAvailable) if version < 5 => {
            ListOffsetsPartitionResponse { error_code: ErrorCode::LeaderNotAvailable.code(), ..response }
        }
        other => ListOffsetsPartitionResponse { error_code: error_code_of(&other), ..response },
    }
}

/// Serves version 0, which answers each entry of the request, even if it is a duplicate.
fn respond_with_segments(
    request: &ListOffsetsRequest,
    context: &RequestContext<'_>,
    isolation: FetchIsolation,
) -> ListOffsetsResponse {
    let image = context.broker.image();
    let look_up = |topic: &str, requested: &ListOffsetsPartition| -> Result<Vec<Offset>, ErrorCode> {
        context.authorize_partition(topic, requested.partition_index)?;
        let query = query(requested.timestamp, context.version)?;
        let partition = context.broker.replica_manager.find_by_name(&image, topic, requested.partition_index)?;
        let mut offsets =
            partition.find_segment_offsets(query, requested.max_num_offsets, isolation, required_role(request))?;
        context.reserve_response_bytes(size_of_val(&offsets[..])).map_err(|error| error.code)?;
        if let Some(first) = offsets.first_mut() {
            let found = TimestampAndOffset { offset: *first, timestamp: -1, leader_epoch: None };
            *first = evicted_members::adjust_listed_offset(context, &partition, query, found).offset;
            events::offset_listed(context, &partition, query, *first);
        }
        Ok(offsets)
    };
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|requested| {
            let outcome = look_up(&topic.name, requested);
            ListOffsetsPartitionResponse {
                partition_index: requested.partition_index,
                error_code: error_code_of(&outcome),
                old_style_offsets: outcome.unwrap_or_default(),
                ..Default::default()
            }
        });
        ListOffsetsTopicResponse { name: topic.name.clone(), partitions: partitions.collect() }
    });
    ListOffsetsResponse { topics: topics.collect(), ..Default::default() }
}
