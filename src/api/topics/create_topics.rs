//! CreateTopics. Version 1 adds `validate_only` and error messages, 5 returns the new topic's configs, and 7 its id.

use std::ops::RangeInclusive;

use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::{duplicate_topic_error, enforcement, log_too_few_brokers};
use crate::api::convert::{broker_ids, count_occurrences, topic_name};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::config::{ConfigEntry, TopicConfig};
use crate::controller::{self, MetadataTransaction, NewTopic, TopicImage, TopicLayout};
use crate::fault::FaultFilter;
use crate::wire::messages::Extended;
use crate::wire::{ErrorCode, KafkaError};

/// The first version that can be refused for `controller_mutation_rate`.
const STRICT_QUOTA_VERSION: i16 = 6;

impl Handler for Extended<CreateTopicsRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=7;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Topic];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.skip_authorization_if(acls.session.is_authorized(AclOperation::Create, Resource::Cluster));
        acls.require_for_topics(AclOperation::Create, self.topics.iter().map(|topic| topic.name.as_str()));
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        let results = self.topics.iter().map(|topic| failure(&topic.name, error));
        Extended(CreateTopicsResponse::default().with_topics(results.collect()))
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        let occurrences = count_occurrences(self.topics.iter().map(|topic| topic.name.as_str()));
        let topics: Vec<_> =
            self.topics.iter().filter(|topic| occurrences[topic.name.as_str()] == 1).map(new_topic).collect();
        let mut results = context.change_metadata(self.validate_only, |transaction| {
            let authorized = topics.iter().filter(|topic| authorize_creation(context, &topic.name).is_ok());
            transaction
                .check_request_size(authorized.map(|topic| topic.layout.partition_count(transaction.image)).sum())?;
            Ok::<Vec<_>, KafkaError>(topics.iter().map(|topic| create(context, transaction, topic)).collect())
        })??;
        results.extend(
            occurrences
                .iter()
                .filter(|(_, count)| **count > 1)
                .map(|(name, _)| failure(name, &duplicate_topic_error())),
        );
        Ok(Extended(CreateTopicsResponse::default().with_topics(results)))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        response.topics.iter().map(|topic| topic.error_code)
    }
}

fn new_topic(topic: &CreatableTopic) -> NewTopic {
    let assignments =
        topic.assignments.iter().map(|assignment| (assignment.partition_index, broker_ids(&assignment.broker_ids)));
    let configs =
        topic.configs.iter().map(|config| (config.name.to_string(), config.value.as_deref().map(str::to_owned)));
    NewTopic {
        name: topic.name.to_string(),
        layout: TopicLayout {
            partitions: Some(topic.num_partitions).filter(|count| *count != -1),
            replication_factor: Some(topic.replication_factor).filter(|count| *count != -1),
            assignments: assignments.collect(),
        },
        configs: configs.collect(),
    }
}

fn create(
    context: &RequestContext<'_>,
    transaction: &mut MetadataTransaction<'_>,
    topic: &NewTopic,
) -> CreatableTopicResult {
    let created = transaction.all_or_nothing(|transaction| {
        authorize_creation(context, &topic.name)?;
        let created = transaction.create_topic(topic)?;
        context.record_mutations(
            transaction.image,
            created.partitions.len(),
            enforcement(context, STRICT_QUOTA_VERSION),
        )?;
        Ok::<_, KafkaError>(created)
    });
    match created {
        Ok(created) if context.session.is_authorized(AclOperation::DescribeConfigs, Resource::Topic(&topic.name)) => {
            success(
                &created,
                TopicConfig::resolve(&transaction.image.broker_defaults, &created.configs).describe_created(),
            )
        }
        Ok(created) => {
            success_without_configs(&created).with_topic_config_error_code(ErrorCode::TopicAuthorizationFailed.code())
        }
        Err(error) => {
            log_too_few_brokers(transaction.image, topic, &error);
            failure(&topic.name, &error)
        }
    }
}

fn authorize_creation(context: &RequestContext<'_>, name: &str) -> Result<(), KafkaError> {
    match context.authorize(Resource::Topic(name)) {
        // Kafka rejects the metadata topic before it checks ACLs, so let the controller report that error.
        Err(ErrorCode::TopicAuthorizationFailed) if name == controller::METADATA_TOPIC => Ok(()),
        Err(code @ ErrorCode::TopicAuthorizationFailed) => Err(KafkaError::new(code, "Authorization failed.")),
        other => Ok(other?),
    }
}

fn success(topic: &TopicImage, configs: Vec<ConfigEntry>) -> CreatableTopicResult {
    let configs = configs.into_iter().map(|entry| {
        CreatableTopicConfigs::default()
            .with_name(entry.name.into())
            .with_value(entry.value.map(Into::into))
            .with_read_only(entry.read_only)
            .with_config_source(entry.source.code())
            .with_is_sensitive(entry.sensitive)
    });
    success_without_configs(topic)
        .with_num_partitions(topic.partitions.len() as i32)
        .with_replication_factor(topic.partitions[0].replicas.len() as i16)
        .with_configs(Some(configs.collect()))
}

fn success_without_configs(topic: &TopicImage) -> CreatableTopicResult {
    CreatableTopicResult::default()
        .with_name(topic_name(&topic.name))
        .with_topic_id(topic.id.0)
        .with_error_message(None)
}

fn failure(name: &str, error: &KafkaError) -> CreatableTopicResult {
    CreatableTopicResult::default()
        .with_name(topic_name(name))
        .with_error_code(error.code.code())
        .with_error_message(error.wire_message())
}
