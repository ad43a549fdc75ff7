//! DescribeShareGroupOffsets. Version 1 adds the lag.
//!
//! Any broker describes the partitions that a request names. Only the group's coordinator knows all that a group has.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::require_share_groups;
use crate::api::convert::topic_name;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::broker::SharePartitionOffsets;
use crate::coordinator::share::{SharePartitionKey, UNINITIALIZED_START_OFFSET};
use crate::fault::FaultFilter;
use crate::wire::messages::describe_share_group_offsets_request::{
    DescribeShareGroupOffsetsRequestGroup as RequestedGroup, DescribeShareGroupOffsetsRequestTopic as RequestedTopic,
};
use crate::wire::messages::share_group_offsets::{
    DescribeShareGroupOffsetsResponseGroup as Group, DescribeShareGroupOffsetsResponsePartition as Partition,
    DescribeShareGroupOffsetsResponseTopic as Topic,
};
use crate::wire::messages::{DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse, Extended};
use crate::wire::{ErrorCode, KafkaError, TopicId};

impl Handler for Extended<DescribeShareGroupOffsetsRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group, FaultFilter::Topic];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        for group in &self.groups {
            acls.require_for_items(AclOperation::Describe, Resource::Group(&group.group_id));
            acls.require_for_topics(
                AclOperation::Describe,
                group.topics.iter().flatten().map(|it| it.topic_name.as_str()),
            );
        }
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> DescribeShareGroupOffsetsResponse {
        let groups = self.groups.iter().map(|group| to_group(group, Err(KafkaError::with_default_message(error.code))));
        DescribeShareGroupOffsetsResponse { groups: groups.collect(), ..Default::default() }
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<DescribeShareGroupOffsetsResponse, KafkaError> {
        let mut groups = Vec::new();
        for group in &self.groups {
            let topics = describe_group(context, group).await;
            let partitions = topics.iter().flatten().map(|topic| topic.partitions.len() * size_of::<Partition>());
            context.reserve_response_bytes(partitions.sum())?;
            groups.push(to_group(group, topics));
        }
        Ok(DescribeShareGroupOffsetsResponse { groups, ..Default::default() })
    }

    fn error_codes(response: &DescribeShareGroupOffsetsResponse) -> impl IntoIterator<Item = i16> {
        response.groups.iter().flat_map(|group| {
            let partitions = group.topics.iter().flat_map(|topic| &topic.partitions);
            iter::once(group.error_code).chain(partitions.map(|partition| partition.error_code))
        })
    }
}

async fn describe_group(context: &RequestContext<'_>, group: &RequestedGroup) -> Result<Vec<Topic>, KafkaError> {
    require_share_groups(context.broker)?;
    context.authorize(Resource::Group(&group.group_id))?;
    let (partitions, other_topics) = match &group.topics {
        Some(topics) => resolve(context, topics),
        None => (all_partitions(context, &group.group_id).await.map_err(KafkaError::with_default_message)?, Vec::new()),
    };
    let group_id = Arc::<str>::from(group.group_id.as_str());
    let mut topics = Vec::new();
    for ((name, id), indexes) in partitions {
        let mut partitions = Vec::new();
        for index in indexes {
            let key = SharePartitionKey::new(group_id.clone(), id, index);
            partitions.push(to_partition(index, context.broker.share_partition_offsets(&key).await));
        }
        topics.push(Topic { topic_name: topic_name(&name), topic_id: id.0, partitions });
    }
    Ok(topics.into_iter().chain(other_topics).collect())
}

type PartitionsByTopic = BTreeMap<(Arc<str>, TopicId), BTreeSet<i32>>;

/// Returns the partitions to look up, and the responses for the topics that are denied or do not exist.
fn resolve(context: &RequestContext<'_>, topics: &[RequestedTopic]) -> (PartitionsByTopic, Vec<Topic>) {
    let image = context.broker.image();
    let (mut found, mut others) = (PartitionsByTopic::new(), Vec::new());
    for requested in topics {
        let allowed = context.authorize(Resource::Topic(&requested.topic_name));
        if let Some(topic) = image.topic(&requested.topic_name).filter(|_| allowed.is_ok()) {
            found.entry((topic.name.clone(), topic.id)).or_default().extend(&requested.partitions);
            continue;
        }
        let partitions = requested.partitions.iter().map(|&partition_index| Partition {
            start_offset: UNINITIALIZED_START_OFFSET,
            ..allowed.map_or_else(
                |code| to_partition(partition_index, Err(code)),
                |()| Partition { partition_index, ..Default::default() },
            )
        });
        others.push(Topic {
            topic_name: requested.topic_name.clone(),
            partitions: partitions.collect(),
            ..Default::default()
        });
    }
    found.retain(|_, indexes| !indexes.is_empty());
    (found, others)
}

/// Returns the partitions that the group has state for, in the topics that the client may describe.
async fn all_partitions(context: &RequestContext<'_>, group_id: &str) -> Result<PartitionsByTopic, ErrorCode> {
    let coordinator = &context.broker.group_coordinator;
    let topics =
        coordinator.read(group_id, |view| view.committed.initialized_share_partitions(group_id).by_topic()).await?;
    let image = context.broker.image();
    let named = topics
        .into_iter()
        .filter_map(|(id, indexes)| Some(((image.topic_by_id(id)?.name.clone(), id), BTreeSet::from_iter(indexes))));
    Ok(named
        .filter(|((name, _), _)| context.session.is_authorized(AclOperation::Describe, Resource::Topic(name)))
        .collect())
}

fn to_group(requested: &RequestedGroup, topics: Result<Vec<Topic>, KafkaError>) -> Group {
    let group = Group { group_id: requested.group_id.clone(), ..Default::default() };
    match topics {
        Ok(topics) => Group { topics, ..group },
        Err(error) => Group { error_code: error.code.code(), error_message: error.wire_message(), ..group },
    }
}

fn to_partition(partition_index: i32, offsets: Result<SharePartitionOffsets, ErrorCode>) -> Partition {
    let partition = Partition { partition_index, ..Default::default() };
    match offsets {
        Ok(SharePartitionOffsets { start_offset, leader_epoch, lag }) => {
            Partition { start_offset, leader_epoch, lag: lag.unwrap_or(-1), ..partition }
        }
        Err(code) => Partition {
            error_code: code.code(),
            error_message: KafkaError::with_default_message(code).wire_message(),
            ..partition
        },
    }
}
