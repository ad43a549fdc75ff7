//! `--create`, `--alter` and `--delete`.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic};
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest};
use serde_json::json;

use super::{Flags, existing, name};
use crate::cli::client::error::{Error, Result, check_with, require};
use crate::cli::client::net::{Session, To, in_batches, milliseconds, text};
use crate::cli::client::output::{Output, joined};
use crate::wire::ErrorCode;

const COLLISION_WARNING: &str = "WARNING: Due to limitations in metric names, topics with a period ('.') or \
    underscore ('_') could collide. To avoid issues it is best to use either, but not both.";

pub(super) fn create(flags: &Flags, session: &mut Session, output: &mut Output) -> Result<()> {
    let name = flags.topic.as_deref().unwrap_or_default();
    let assignments = assignments(flags)?.into_iter().zip(0..).map(|(brokers, partition)| {
        CreatableReplicaAssignment::default().with_partition_index(partition).with_broker_ids(brokers)
    });
    let configs = configs(flags)?;
    if name.contains(['.', '_']) {
        output.remark(COLLISION_WARNING)?;
    }
    let is_in_range = flags.replication_factor.is_none_or(|factor| (1..=i16::MAX.into()).contains(&factor));
    require(is_in_range, "The replication factor must be between 1 and 32767 inclusive")?;
    require(flags.partitions.is_none_or(|count| count > 0), "The partitions must be greater than 0")?;

    let topic = CreatableTopic::default()
        .with_name(text(name))
        .with_num_partitions(flags.partitions.unwrap_or(-1))
        .with_replication_factor(flags.replication_factor.map_or(-1, |factor| factor as i16))
        .with_assignments(assignments.collect())
        .with_configs(configs);
    let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(timeout(session));
    let outcome = session.ask(To::Controller, &request, |response| {
        response.topics.iter().try_for_each(|topic| check_with(topic.error_code, &topic.error_message))
    });
    match outcome {
        Ok(()) => output.report(&json!({"created": [name]}), format!("Created topic {name}.\n")),
        Err(error) if flags.if_not_exists && error.code() == Some(ErrorCode::TopicAlreadyExists) => {
            output.report(&json!({"created": []}), "")
        }
        Err(error) => Err(error),
    }
}

pub(super) fn grow(flags: &Flags, session: &mut Session, output: &mut Output) -> Result<()> {
    let assignments = assignments(flags)?;
    let topics = existing(flags, session)?;
    let growth = |topic: &MetadataResponseTopic| {
        // The list covers the partitions that exist as well.
        let added = assignments.iter().skip(topic.partitions.len());
        let added = added.map(|brokers| CreatePartitionsAssignment::default().with_broker_ids(brokers.clone()));
        CreatePartitionsTopic::default()
            .with_name(text(name(topic)))
            .with_count(flags.partitions.unwrap_or_default())
            .with_assignments((!assignments.is_empty()).then(|| added.collect()))
    };
    in_batches(&topics, |batch| {
        let growths = batch.iter().map(growth).collect();
        let request = CreatePartitionsRequest::default().with_topics(growths).with_timeout_ms(timeout(session));
        session.ask(To::Controller, &request, |response| {
            response.results.iter().try_for_each(|topic| check_with(topic.error_code, &topic.error_message))
        })
    })?;
    output.report(&json!({"altered": Vec::from_iter(topics.iter().map(name))}), "")
}

pub(super) fn delete(flags: &Flags, session: &mut Session, output: &mut Output) -> Result<()> {
    let topics = existing(flags, session)?;
    let names: Vec<&str> = topics.iter().map(name).collect();
    in_batches(&names, |batch| {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(batch.iter().copied().map(text).collect())
            .with_timeout_ms(timeout(session));
        session.ask(To::Controller, &request, |response| {
            response.responses.iter().try_for_each(|topic| check_with(topic.error_code, &topic.error_message))
        })
    })?;
    output.report(&json!({"deleted": names}), "")
}

fn timeout(session: &Session) -> i32 {
    milliseconds(session.settings.request_timeout)
}

/// The last value of a name wins.
fn configs(flags: &Flags) -> Result<Vec<CreatableTopicConfig>> {
    let mut configs = BTreeMap::new();
    for config in &flags.config {
        let [name, value] = config.trim_end_matches(['=', ' ']).split('=').collect::<Vec<_>>()[..] else {
            return Err(Error::invalid(
                "requirement failed: Invalid topic config: all configs to be added must be in the format \"key=val\".",
            ));
        };
        configs.insert(name.trim(), value.trim());
    }
    let config = |(name, value)| CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)));
    Ok(configs.into_iter().map(config).collect())
}

/// The brokers of each partition, or nothing if the cluster is to choose.
fn assignments(flags: &Flags) -> Result<Vec<Vec<BrokerId>>> {
    let mut partitions: Vec<Vec<i32>> = Vec::new();
    for entry in flags.replica_assignment.as_deref().unwrap_or_default().split_terminator(',') {
        let parse = |id: &str| id.parse().map_err(|_| Error::Invalid(format!("For input string: \"{id}\"")));
        let brokers: Vec<i32> = entry.split(':').map(str::trim).map(parse).collect::<Result<_>>()?;
        let mut seen = BTreeSet::new();
        let repeated = joined(BTreeSet::from_iter(brokers.iter().filter(|id| !seen.insert(**id))), ",");
        require(
            repeated.is_empty(),
            format_args!("Partition replica lists may not contain duplicate entries: {repeated}"),
        )?;
        require(
            partitions.first().is_none_or(|first| first.len() == brokers.len()),
            format_args!("Partition {} has different replication factor: {brokers:?}", partitions.len()),
        )?;
        partitions.push(brokers);
    }
    Ok(partitions.into_iter().map(|brokers| brokers.into_iter().map(BrokerId).collect()).collect())
}
