//! DeleteShareGroupOffsets, which deletes all that a group without members has stored about some topics.

use std::collections::BTreeMap;
use std::iter;
use std::ops::RangeInclusive;

use kafka_protocol::messages::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic as Topic;
use kafka_protocol::messages::{DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse};

use super::{first_error, require_share_groups, with_message};
use crate::api::convert::error_code_and_message;
use crate::api::groups::require_group_id;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::fault::FaultFilter;
use crate::release::switches::share_groups::DELETING_NO_OFFSETS_SKIPS_THE_GROUP;
use crate::wire::{ErrorCode, KafkaError, TopicId};

impl Handler for DeleteShareGroupOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group, FaultFilter::Topic];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Delete, Resource::Group(&self.group_id));
        acls.require_for_topics(AclOperation::Read, self.topics.iter().map(|topic| topic.topic_name.as_str()));
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> DeleteShareGroupOffsetsResponse {
        let error = with_message(first_error(context.broker, error));
        DeleteShareGroupOffsetsResponse::default()
            .with_error_code(error.code.code())
            .with_error_message(error.wire_message())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<DeleteShareGroupOffsetsResponse, KafkaError> {
        require_share_groups(context.broker)?;
        let found = Vec::from_iter(self.topics.iter().map(|topic| find_topic(context, &topic.topic_name)));
        let ids = found.iter().flatten().copied().collect();
        let is_all_denied = found.iter().all(|topic| *topic == Err(ErrorCode::TopicAuthorizationFailed));
        let outcomes = if is_all_denied && context.kafka_version().has(DELETING_NO_OFFSETS_SKIPS_THE_GROUP) {
            BTreeMap::new()
        } else {
            context.broker.delete_share_group_offsets(require_group_id(&self.group_id)?, &ids).await?
        };

        let responses = self.topics.iter().zip(found).map(|(requested, found)| {
            let attempted = found.ok().filter(|id| outcomes.contains_key(id));
            let outcome = found.map_err(KafkaError::with_default_message).and_then(|id| match outcomes.get(&id) {
                Some(outcome) => outcome.map_err(KafkaError::with_default_message),
                None => Err(KafkaError::new(
                    ErrorCode::UnknownTopicOrPartition,
                    "There is no offset information to delete.",
                )),
            });
            let (code, message) = error_code_and_message(&outcome);
            Topic::default()
                .with_topic_name(requested.topic_name.clone())
                .with_topic_id(attempted.map(|id| id.0).unwrap_or_default())
                .with_error_code(code)
                .with_error_message(message)
        });
        Ok(DeleteShareGroupOffsetsResponse::default().with_responses(responses.collect()))
    }

    fn error_codes(response: &DeleteShareGroupOffsetsResponse) -> impl IntoIterator<Item = i16> {
        iter::once(response.error_code).chain(response.responses.iter().map(|topic| topic.error_code))
    }
}

fn find_topic(context: &RequestContext<'_>, name: &str) -> Result<TopicId, ErrorCode> {
    context.authorize(Resource::Topic(name))?;
    context.broker.image().topic(name).map(|topic| topic.id).ok_or(ErrorCode::UnknownTopicOrPartition)
}
