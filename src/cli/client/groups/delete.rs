//! `--delete` and `--delete-offsets`.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use kafka_protocol::messages::{DeleteGroupsRequest, OffsetDeleteRequest};
use serde_json::json;

use super::{Flags, Report, cell, partitions_of};
use crate::cli::client::error::{Error, Result, check};
use crate::cli::client::java;
use crate::cli::client::net::{BATCH_SIZE, Session, To, by_topic, text};
use crate::cli::client::output::{joined, row, widest};
use crate::wire::{ErrorCode, KafkaError, TopicPartition};

pub(super) fn delete_groups(flags: &Flags, session: &mut Session, report: &mut Report) -> Result<()> {
    let (mut deleted, mut failed) = (Vec::new(), Vec::new());
    for group in java::by_name(flags.group_ids(session)?, |group| group) {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![text(&group)]);
        let outcome = session
            .ask(To::Coordinator(&group), &request, |it| it.results.iter().try_for_each(|it| check(it.error_code)));
        match refusal(outcome)? {
            Ok(()) => deleted.push(group),
            Err(error) => failed.push((group, error)),
        }
    }
    let quoted = joined(deleted.iter().map(|group| format!("'{group}'")), ", ");
    let mut text = String::new();
    if failed.is_empty() {
        text += &format!("Deletion of requested consumer groups ({quoted}) was successful.\n");
    } else {
        report.failure("Deletion of some consumer groups failed:")?;
        let line = |(group, error): &(String, _)| {
            format!("* Group '{group}' could not be deleted due to: {}\n", java::exception(error))
        };
        text.extend(failed.iter().map(line));
        text.extend(
            (!deleted.is_empty()).then(|| format!("\nThese consumer groups were deleted successfully: {quoted}\n")),
        );
    }
    let failed = BTreeMap::from_iter(failed.iter().map(|(group, error)| (group, error.to_string())));
    report.output.report(&json!({"deleted": deleted, "failed": failed}), text)
}

pub(super) fn delete_offsets(flags: &Flags, session: &mut Session, report: &mut Report) -> Result<()> {
    let [group] = &flags.group[..] else { return Err(Error::invalid("--delete-offsets takes one --group")) };
    let (mut partitions, mut results) = (BTreeSet::new(), Vec::new());
    for topic in &flags.topic {
        match refusal(partitions_of(session, topic))? {
            Ok(found) => partitions.extend(found),
            Err(error) => results.push((TopicPartition::new(topic.as_str(), -1), Some(error))),
        }
    }
    match refusal(request_deletion(session, group, &partitions))? {
        Err(error) => {
            report.failure(&error)?;
            results.extend(partitions.into_iter().map(|partition| (partition, Some(error.clone()))));
        }
        Ok(answers) => {
            if answers.iter().any(|(_, error)| error.is_some()) {
                report.failure("Encountered some partition-level error, see the follow-up details.")?;
            } else if !report.output.json {
                report.output.line(format_args!("Request succeeded for deleting offsets from group {group}."))?;
            }
            results.extend(answers);
        }
    }
    report.has_failed |= results.iter().any(|(_, error)| error.is_some());
    results.sort_by_cached_key(|(it, _)| format!("{}{}", it.topic, it.partition));

    let widths = [widest(15, results.iter().map(|(it, _)| &*it.topic)), 10, 15];
    let mut text = format!("\n{}", row(&widths, &["TOPIC", "PARTITION", "STATUS"]));
    let mut json = Vec::new();
    for (TopicPartition { topic, partition }, error) in &results {
        let partition = Some(partition).filter(|number| **number >= 0);
        let status =
            error.as_ref().map_or("Successful".to_owned(), |error| format!("Error: {}", java::exception(error)));
        text += &row(&widths, &[topic.to_string(), cell(partition), status]);
        json.push(json!({"topic": topic, "partition": partition, "error": error.as_ref().map(KafkaError::to_string)}));
    }
    report.output.report(&json, text)
}

fn request_deletion(
    session: &mut Session,
    group: &str,
    partitions: &BTreeSet<TopicPartition>,
) -> Result<Vec<(TopicPartition, Option<KafkaError>)>> {
    let partitions = Vec::from_iter(partitions);
    let mut batches = partitions.chunks(BATCH_SIZE);
    // With no partitions the request is still sent, since its answer says whether the group exists.
    let mut answers = delete_batch(session, group, batches.next().unwrap_or_default())?;
    for batch in batches {
        answers.extend(delete_batch(session, group, batch)?);
    }
    Ok(answers)
}

fn delete_batch(
    session: &mut Session,
    group: &str,
    partitions: &[&TopicPartition],
) -> Result<Vec<(TopicPartition, Option<KafkaError>)>> {
    let partitions =
        partitions.iter().map(|it| (*it, OffsetDeleteRequestPartition::default().with_partition_index(it.partition)));
    let topics =
        by_topic(partitions, |name, it| OffsetDeleteRequestTopic::default().with_name(name).with_partitions(it));
    let request = OffsetDeleteRequest::default().with_group_id(text(group)).with_topics(topics);
    session.ask(To::Coordinator(group), &request, |response| {
        check(response.error_code)?;
        let answers = response.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| {
                let error = ErrorCode::try_from_code(it.error_code).map(KafkaError::standard);
                (TopicPartition::new(topic.name.as_str(), it.partition_index), error)
            })
        });
        Ok(answers.collect())
    })
}

/// Sets a broker's refusal, which is reported beside the other results, apart from what ends the command.
fn refusal<T>(outcome: Result<T>) -> Result<Result<T, KafkaError>> {
    match outcome {
        Err(Error::Refused(error)) => Ok(Err(error)),
        outcome => outcome.map(Ok),
    }
}
