//! OffsetFetch. Version 0 is for offsets in ZooKeeper, and fails. Version 2 adds a group-level error and requests for all
//! topics, 5 leader epochs, 7 `require_stable`, 8 several groups at once, 9 the member's id and epoch, and 10 topic ids.
//!
//! A request before version 8 is served as a batch of one group.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use kafka_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions, OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};
use uuid::Uuid;

use super::TopicKey;
use crate::api::convert::{error_code_of, group_by_topic, text, topic_name};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource, events, evicted_members};
use crate::coordinator::group::{GroupCoordinatorShard, GroupOffsets, OffsetAndMetadata};
use crate::fault::FaultFilter;
use crate::wire::messages::Extended;
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch, TopicId, TopicPartition};

const FIRST_BATCH_VERSION: i16 = 8;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;
/// The size of one partition in the response, without its metadata string.
const PARTITION_BYTES: usize = 20;

impl Handler for Extended<OffsetFetchRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=10;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group, FaultFilter::Topic, FaultFilter::Partition];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        let single = (acls.version < FIRST_BATCH_VERSION).then(|| as_group(self));
        for group in self.groups.iter().chain(&single) {
            acls.require_for_items(AclOperation::Describe, Resource::Group(&group.group_id));
            for topic in group.topics.iter().flatten() {
                let key = TopicKey::new(&topic.name, topic.topic_id, acls.version >= FIRST_VERSION_WITH_TOPIC_IDS);
                key.require(acls, AclOperation::Describe, topic.partition_indexes.iter().copied());
            }
        }
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        if context.version < FIRST_BATCH_VERSION {
            return unbatch(group_failure(&as_group(self), error.code, context.version));
        }
        let groups = self.groups.iter().map(|group| group_failure(group, error.code, context.version));
        Extended(OffsetFetchResponse::default().with_groups(groups.collect()))
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        if context.version < FIRST_BATCH_VERSION {
            return Ok(unbatch(fetch_group_offsets(context, &as_group(self), self.require_stable).await?));
        }
        let mut groups = Vec::new();
        for group in &self.groups {
            groups.push(fetch_group_offsets(context, &with_topic_names(context, group), self.require_stable).await?);
        }
        Ok(Extended(OffsetFetchResponse::default().with_groups(groups)))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        let unbatched = response.topics.iter().flat_map(|topic| &topic.partitions);
        let batched = response.groups.iter().flat_map(|group| &group.topics).flat_map(|topic| &topic.partitions);
        unbatched
            .map(|partition| partition.error_code)
            .chain([response.error_code])
            .chain(batched.map(|partition| partition.error_code))
            .chain(response.groups.iter().map(|group| group.error_code))
    }
}

/// Fills in the names of the topics that a group's request gives by id. The name of an unknown id stays empty.
fn with_topic_names<'a>(
    context: &RequestContext<'_>,
    group: &'a OffsetFetchRequestGroup,
) -> Cow<'a, OffsetFetchRequestGroup> {
    let mut group = Cow::Borrowed(group);
    if context.version >= FIRST_VERSION_WITH_TOPIC_IDS {
        let image = context.broker.image();
        for topic in group.to_mut().topics.iter_mut().flatten() {
            topic.name = image.topic_by_id(TopicId(topic.topic_id)).map(|it| topic_name(&it.name)).unwrap_or_default();
        }
    }
    group
}

/// Fetches one group's offsets. The group's own errors go in the result. `Err` means that the response would be too
/// large.
async fn fetch_group_offsets(
    context: &RequestContext<'_>,
    group: &OffsetFetchRequestGroup,
    require_stable: bool,
) -> Result<OffsetFetchResponseGroup, KafkaError> {
    if let Err(code) = context.authorize(Resource::Group(&group.group_id)) {
        return Ok(group_failure(group, code, context.version));
    }
    if context.version == 0 {
        return Ok(group_failure(group, ErrorCode::UnsupportedVersion, context.version));
    }
    let read = |shard: &GroupCoordinatorShard| {
        let offsets = shard.fetch_offsets(&group.group_id, group.member_id.as_deref(), group.member_epoch)?;
        Ok(context.reserve_response_bytes(response_size(offsets, group)).map(|()| match &group.topics {
            Some(topics) => topics.iter().map(|topic| read_topic(context, offsets, topic, require_stable)).collect(),
            None => read_all(context, offsets, require_stable),
        }))
    };
    let topics = if require_stable {
        // As in Kafka, `require_stable` reads the latest state, so the response waits until that is committed. A
        // timeout is reported as NOT_COORDINATOR, because some clients do not retry on COORDINATOR_NOT_AVAILABLE.
        let stable = context.broker.group_coordinator.write(&group.group_id, |shard, _| read(shard)).await;
        stable.map_err(|code| if code == ErrorCode::CoordinatorNotAvailable { ErrorCode::NotCoordinator } else { code })
    } else {
        context.broker.group_coordinator.read(&group.group_id, |view| read(view.committed)).await
    };
    let mut topics: Vec<OffsetFetchResponseTopics> = match topics.flatten() {
        Ok(topics) => topics?,
        Err(code) => return Ok(group_failure(group, code, context.version)),
    };
    if context.broker.group_coordinator_config.is_old_coordinator() {
        topics = without_repetitions(topics);
    }
    evicted_members::fill_missing_offsets(context, &group.group_id, &mut topics);
    events::offsets_fetched(context, &group.group_id, &topics);
    // Kafka puts the topics that did not reach the coordinator last.
    let early_errors = [ErrorCode::TopicAuthorizationFailed.code(), ErrorCode::UnknownTopicId.code()];
    topics.sort_by_key(|topic| topic.partitions.first().is_some_and(|first| early_errors.contains(&first.error_code)));
    Ok(OffsetFetchResponseGroup::default().with_group_id(group.group_id.clone()).with_topics(topics))
}

/// Keeps one entry for each partition, and one for each topic that has any.
fn without_repetitions(topics: Vec<OffsetFetchResponseTopics>) -> Vec<OffsetFetchResponseTopics> {
    let mut merged = BTreeMap::<_, BTreeMap<_, _>>::new();
    for topic in topics.into_iter().filter(|topic| !topic.partitions.is_empty()) {
        merged.entry(topic.name).or_default().extend(topic.partitions.into_iter().map(|it| (it.partition_index, it)));
    }
    let topics = merged.into_iter().map(|(name, partitions)| {
        OffsetFetchResponseTopics::default().with_name(name).with_partitions(partitions.into_values().collect())
    });
    topics.collect()
}

fn response_size(offsets: &GroupOffsets, group: &OffsetFetchRequestGroup) -> usize {
    let size = |name: &TopicPartition| {
        PARTITION_BYTES + offsets.get(name, false).ok().flatten().map_or(0, |position| position.metadata.len())
    };
    let Some(topics) = &group.topics else { return offsets.partitions().map(size).sum() };
    let size_of_topic = |topic: &OffsetFetchRequestTopics| {
        let name = Arc::<str>::from(topic.name.as_str());
        topic.partition_indexes.iter().map(|&index| size(&TopicPartition::new(name.clone(), index))).sum::<usize>()
    };
    topics.iter().map(size_of_topic).sum()
}

fn read_topic(
    context: &RequestContext<'_>,
    offsets: &GroupOffsets,
    topic: &OffsetFetchRequestTopics,
    require_stable: bool,
) -> OffsetFetchResponseTopics {
    if context.version >= FIRST_VERSION_WITH_TOPIC_IDS && topic.name.is_empty() {
        return topic_response(topic, |_| Err(ErrorCode::UnknownTopicId));
    }
    let mut name = TopicPartition::new(topic.name.as_str(), 0);
    topic_response(topic, |index| {
        name.partition = index;
        context.authorize_partition(&topic.name, index).and_then(|()| offsets.get(&name, require_stable))
    })
}

/// Reads all of a group's committed offsets, except for the topics that the client may not describe.
fn read_all(
    context: &RequestContext<'_>,
    offsets: &GroupOffsets,
    require_stable: bool,
) -> Vec<OffsetFetchResponseTopics> {
    let positions = offsets.partitions().map(|name| (&*name.topic, name.partition, offsets.get(name, require_stable)));
    let topics = group_by_topic(positions).into_iter();
    let visible =
        topics.filter(|(name, _)| context.session.authorize(AclOperation::Describe, Resource::Topic(name)).is_ok());
    let image = context.broker.image();
    let responses = visible.filter_map(|(name, partitions)| {
        // A topic that has just been deleted has no id to be named by.
        let id = if context.version >= FIRST_VERSION_WITH_TOPIC_IDS { image.topic(name)?.id.0 } else { Uuid::nil() };
        let partitions = partitions.into_iter().map(|(index, outcome)| partition_response(index, outcome));
        let topic = OffsetFetchResponseTopics::default().with_name(topic_name(name)).with_topic_id(id);
        Some(topic.with_partitions(partitions.collect()))
    });
    responses.collect()
}

/// Builds one group's error response. Before version 2 there is no group-level error code, so the error goes on each
/// partition.
fn group_failure(group: &OffsetFetchRequestGroup, code: ErrorCode, version: i16) -> OffsetFetchResponseGroup {
    let response = OffsetFetchResponseGroup::default().with_group_id(group.group_id.clone());
    if version >= 2 {
        return response.with_error_code(code.code());
    }
    let topics = group.topics.iter().flatten().map(|topic| topic_response(topic, |_| Err(code))).collect();
    response.with_topics(if version == 0 { without_repetitions(topics) } else { topics })
}

fn topic_response<'a>(
    topic: &OffsetFetchRequestTopics,
    mut outcome_of: impl FnMut(i32) -> Result<Option<&'a OffsetAndMetadata>, ErrorCode>,
) -> OffsetFetchResponseTopics {
    let partitions = topic.partition_indexes.iter().map(|&index| partition_response(index, outcome_of(index)));
    OffsetFetchResponseTopics::default()
        .with_name(topic.name.clone())
        .with_topic_id(topic.topic_id)
        .with_partitions(partitions.collect())
}

fn partition_response(
    index: i32,
    outcome: Result<Option<&OffsetAndMetadata>, ErrorCode>,
) -> OffsetFetchResponsePartitions {
    let position = outcome.ok().flatten();
    OffsetFetchResponsePartitions::default()
        .with_partition_index(index)
        .with_error_code(error_code_of(&outcome))
        .with_committed_offset(position.map_or(-1, |position| position.offset))
        .with_committed_leader_epoch(LeaderEpoch::to_wire(position.and_then(|position| position.leader_epoch)))
        .with_metadata(Some(text(position.map_or("", |position| &position.metadata))))
}

/// Converts a request before version 8 to one group of a batch.
fn as_group(request: &OffsetFetchRequest) -> OffsetFetchRequestGroup {
    let topics = request.topics.as_ref().map(|topics| {
        let converted = topics.iter().cloned().map(|topic| {
            OffsetFetchRequestTopics::default().with_name(topic.name).with_partition_indexes(topic.partition_indexes)
        });
        converted.collect()
    });
    OffsetFetchRequestGroup::default().with_group_id(request.group_id.clone()).with_topics(topics)
}

/// Converts one group's result to a response before version 8.
fn unbatch(group: OffsetFetchResponseGroup) -> Extended<OffsetFetchResponse> {
    let topics = group.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|partition| {
            OffsetFetchResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(partition.error_code)
                .with_committed_offset(partition.committed_offset)
                .with_committed_leader_epoch(partition.committed_leader_epoch)
                .with_metadata(partition.metadata)
        });
        OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions.collect())
    });
    Extended(OffsetFetchResponse::default().with_error_code(group.error_code).with_topics(topics.collect()))
}
