//! CreatePartitions.

use std::ops::RangeInclusive;

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::{duplicate_topic_error, enforcement};
use crate::api::convert::{broker_ids, count_occurrences, error_code_and_message};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::controller::MetadataTransaction;
use crate::fault::FaultFilter;
use crate::wire::KafkaError;

/// The first version that can be refused for `controller_mutation_rate`.
const STRICT_QUOTA_VERSION: i16 = 3;

impl Handler for CreatePartitionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=3;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Topic];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require_for_topics(AclOperation::Alter, self.topics.iter().map(|topic| topic.name.as_str()));
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> CreatePartitionsResponse {
        let results = self.topics.iter().map(|topic| result(topic, &Err(error.clone())));
        CreatePartitionsResponse::default().with_results(results.collect())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<CreatePartitionsResponse, KafkaError> {
        let mut occurrences = count_occurrences(self.topics.iter().map(|topic| &topic.name));
        let results = context.change_metadata(self.validate_only, |transaction| {
            let results = self.topics.iter().filter_map(|topic| {
                let outcome = if occurrences.remove(&topic.name)? > 1 {
                    Err(duplicate_topic_error())
                } else {
                    add_partitions(context, transaction, topic)
                };
                Some(result(topic, &outcome))
            });
            results.collect()
        })?;
        Ok(CreatePartitionsResponse::default().with_results(results))
    }

    fn error_codes(response: &CreatePartitionsResponse) -> impl IntoIterator<Item = i16> {
        response.results.iter().map(|result| result.error_code)
    }
}

fn add_partitions(
    context: &RequestContext<'_>,
    transaction: &mut MetadataTransaction<'_>,
    topic: &CreatePartitionsTopic,
) -> Result<(), KafkaError> {
    context.authorize(Resource::Topic(&topic.name))?;
    let assignments = topic.assignments.as_ref().map(|all| all.iter().map(|one| broker_ids(&one.broker_ids)).collect());
    let before = transaction.image.topic(&topic.name).map_or(0, |known| known.partitions.len());
    transaction.all_or_nothing(|transaction| {
        transaction.add_partitions(&topic.name, topic.count, assignments)?;
        let added = topic.count as usize - before;
        Ok(context.record_mutations(transaction.image, added, enforcement(context, STRICT_QUOTA_VERSION))?)
    })
}

fn result(topic: &CreatePartitionsTopic, outcome: &Result<(), KafkaError>) -> CreatePartitionsTopicResult {
    let (code, message) = error_code_and_message(outcome);
    CreatePartitionsTopicResult::default()
        .with_name(topic.name.clone())
        .with_error_code(code)
        .with_error_message(message)
}
