//! Creates the changelog and repartition topics of a Streams group, like Kafka's `AutoTopicCreationManager`.
//!
//! The member whose heartbeat finds them missing needs the ACLs to create them, and they count against its quota.
//! `auto.create.topics.enable` does not apply. After a failure, each heartbeat tries again.

use crate::api::{AclOperation, RequestContext, Resource};
use crate::controller::{MetadataTransaction, NewTopic, TopicLayout};
use crate::coordinator::group::streams::InternalTopic;
use crate::wire::{ErrorCode, KafkaError};

/// How many failures a status names.
const MAX_NAMED_FAILURES: usize = 3;

/// Creates the topics. The error is the sentence that Kafka adds to the heartbeat's status.
pub(super) fn create(context: &RequestContext<'_>, topics: &[InternalTopic]) -> Result<(), String> {
    let may_create = |resource| context.session.authorize(AclOperation::Create, resource).is_ok();
    if !context.session.is_authorized(AclOperation::Create, Resource::Cluster) {
        let denied =
            Vec::from_iter(topics.iter().map(|topic| &*topic.name).filter(|name| !may_create(Resource::Topic(name))));
        if !denied.is_empty() {
            return Err(format!("Unauthorized to CREATE on topics {}.", denied.join(", ")));
        }
    }
    let outcomes = context.change_metadata(false, |transaction| {
        transaction.check_request_size(topics.iter().map(|topic| topic.partitions as usize).sum())?;
        Ok(Vec::from_iter(topics.iter().map(|topic| create_one(context, transaction, topic))))
    });
    let outcomes = outcomes.flatten().unwrap_or_else(|error| vec![Err(error); topics.len()]);
    let failures =
        topics.iter().zip(outcomes).filter_map(|(topic, outcome)| Some(format!("{} ({})", topic.name, outcome.err()?)));
    match &Vec::from_iter(failures)[..] {
        [] => Ok(()),
        failures => match failures.split_at(failures.len().min(MAX_NAMED_FAILURES)) {
            (named, []) => Err(format!("Creation failed: {}.", named.join(", "))),
            (named, more) => Err(format!("Creation failed: {} and {} more.", named.join(", "), more.len())),
        },
    }
}

fn create_one(
    context: &RequestContext<'_>,
    transaction: &mut MetadataTransaction<'_>,
    topic: &InternalTopic,
) -> Result<(), KafkaError> {
    // Another member was first, or under `--strict` the topic has not reached this broker yet.
    if transaction.image.topic(&topic.name).is_some() {
        return Ok(());
    }
    let new_topic = NewTopic {
        name: topic.name.to_string(),
        layout: TopicLayout {
            partitions: Some(topic.partitions),
            replication_factor: Some(topic.replication_factor).filter(|count| !matches!(count, 0 | -1)),
            ..TopicLayout::default()
        },
        configs: topic.configs.iter().map(|(key, value)| (key.to_string(), Some(value.to_string()))).collect(),
    };
    transaction.all_or_nothing(|transaction| {
        let created = transaction.create_topic(&new_topic)?;
        if context.may_create_partitions(transaction.image, created.partitions.len()) {
            return Ok(());
        }
        Err(KafkaError::new(ErrorCode::ThrottlingQuotaExceeded, "The throttling quota has been exceeded."))
    })
}
