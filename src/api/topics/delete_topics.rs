//! DeleteTopics. Version 5 adds error messages, and 6 may name topics by id.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use uuid::Uuid;

use super::{duplicate_topic_error, enforcement};
use crate::api::convert::{count_occurrences, error_code_and_message, topic_name};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::config::{broker_keys, invalid_request};
use crate::controller::{MetadataImage, MetadataTransaction, TopicImage};
use crate::fault::FaultFilter;
use crate::wire::messages::Extended;
use crate::wire::{ErrorCode, KafkaError, TopicId};

/// A topic's name and id, as the request gives them. A valid request has exactly one of the two.
type NameOrId<'a> = (Option<&'a str>, Uuid);

/// The first version that can be refused for `controller_mutation_rate`.
const STRICT_QUOTA_VERSION: i16 = 5;

impl Handler for Extended<DeleteTopicsRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=6;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Topic];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.skip_authorization_if(acls.session.is_authorized(AclOperation::Delete, Resource::Cluster));
        let names: Vec<_> =
            items(self).filter_map(|(name, id)| acls.resolve_topic_name(name.unwrap_or_default(), id)).collect();
        acls.require_for_topics(AclOperation::Delete, names.iter().map(|name| &**name));
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        let results = items(self).map(|name_or_id| result(name_or_id, Err(error.code.into())));
        Extended(DeleteTopicsResponse::default().with_responses(results.collect()))
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        if !context.broker.config().get(broker_keys::DELETE_TOPIC_ENABLE) {
            return Err(
                if context.version < 3 { ErrorCode::InvalidRequest } else { ErrorCode::TopicDeletionDisabled }.into()
            );
        }
        let results = context.broker.metadata.change(|transaction| delete(self, context, transaction))?;
        Ok(Extended(DeleteTopicsResponse::default().with_responses(results)))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        response.responses.iter().map(|result| result.error_code)
    }
}

fn items(request: &DeleteTopicsRequest) -> impl Iterator<Item = NameOrId<'_>> {
    let by_name = request.topic_names.iter().map(|name| (Some(name.as_str()), Uuid::nil()));
    by_name.chain(request.topics.iter().map(|topic| (topic.name.as_ref().map(|name| name.as_str()), topic.topic_id)))
}

fn delete(
    request: &DeleteTopicsRequest,
    context: &RequestContext<'_>,
    transaction: &mut MetadataTransaction<'_>,
) -> Vec<DeletableTopicResult> {
    let occurrences = count_occurrences(items(request));
    let mut results = Vec::new();
    let mut to_delete = BTreeMap::new();
    for (&name_or_id, &count) in &occurrences {
        match resolve_topic(context, transaction.image, name_or_id, count) {
            Ok(topic) => drop(to_delete.insert(topic.id, topic)),
            Err(error) => {
                let malformed = name_or_id.0.is_some() != name_or_id.1.is_nil();
                let denied = transaction.image.topic_by_id(TopicId(name_or_id.1)).filter(|topic| {
                    error.code == ErrorCode::TopicAuthorizationFailed
                        && authorize_describe(context, &topic.name).is_ok()
                });
                let name_or_id = denied.map_or(name_or_id, |topic| (Some(&topic.name), name_or_id.1));
                results.extend(vec![result(name_or_id, Err(error)); if malformed { count } else { 1 }]);
            }
        }
    }
    for (id, topic) in to_delete {
        let by_name_and_id = [(Some(&*topic.name), Uuid::nil()), (None, id.0)]
            .iter()
            .all(|name_or_id| occurrences.contains_key(name_or_id));
        let outcome = if by_name_and_id && occurrences[&(Some(&*topic.name), Uuid::nil())] == 1 {
            Err(invalid_request("The provided topic name maps to an ID that was already supplied."))
        } else {
            context
                .record_mutations(transaction.image, topic.partitions.len(), enforcement(context, STRICT_QUOTA_VERSION))
                .map(|()| transaction.delete_topic(id))
                .map_err(KafkaError::from)
        };
        results.push(result((Some(&topic.name), id.0), outcome));
    }
    results
}

/// Resolves and authorizes one topic, which the request lists `occurrences` times.
fn resolve_topic<'a>(
    context: &RequestContext<'_>,
    image: &'a MetadataImage,
    (name, id): NameOrId<'_>,
    occurrences: usize,
) -> Result<&'a TopicImage, KafkaError> {
    let standard = KafkaError::with_default_message;
    let name = match (name, id.is_nil()) {
        (None, true) => return Err(invalid_request("Neither topic name nor id were specified.")),
        (Some(_), false) => return Err(invalid_request("You may not specify both topic name and topic id.")),
        (Some(_), true) if occurrences > 1 => return Err(duplicate_topic_error()),
        (None, false) if occurrences > 1 => return Err(invalid_request("Duplicate topic id.")),
        (Some(name), true) => authorize_describe(context, name).map(|()| name).map_err(standard)?,
        (None, false) => &image.topic_by_id(TopicId(id)).ok_or_else(|| standard(ErrorCode::UnknownTopicId))?.name,
    };
    match (context.authorize(Resource::Topic(name)), image.topic(name)) {
        (Ok(()), Some(topic)) => Ok(topic),
        (Ok(()) | Err(ErrorCode::TopicAuthorizationFailed), None) => Err(standard(ErrorCode::UnknownTopicOrPartition)),
        (Err(error), _) => Err(standard(error)),
    }
}

/// Checks that the client may learn whether this topic exists.
fn authorize_describe(context: &RequestContext<'_>, name: &str) -> Result<(), ErrorCode> {
    if context.session.is_authorized(AclOperation::Delete, Resource::Cluster) {
        return Ok(());
    }
    context.session.authorize(AclOperation::Describe, Resource::Topic(name))
}

fn result((name, id): NameOrId<'_>, outcome: Result<(), KafkaError>) -> DeletableTopicResult {
    let (code, message) = error_code_and_message(&outcome);
    DeletableTopicResult::default()
        .with_name(name.map(topic_name))
        .with_topic_id(id)
        .with_error_code(code)
        .with_error_message(message)
}
