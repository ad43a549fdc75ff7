//! ConsumerGroupHeartbeat (KIP-848). Version 1 adds regex subscriptions, and member ids that the client generates.

use std::ops::RangeInclusive;

use kafka_protocol::messages::consumer_group_heartbeat_response::{self as response, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use super::{client, member_identity, require_consumer_protocol, run_with_linger, track_new_members};
use crate::api::convert::text;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource, evicted_members};
use crate::coordinator::group::{Assignment, ConsumerHeartbeatParams};
use crate::event::{Event, UnsupportedFeature, UnsupportedRequest};
use crate::fault::FaultFilter;
use crate::release::KafkaVersion;
use crate::release::switches::groups::OLD_COORDINATOR_IS_THE_DEFAULT;
use crate::wire::{ErrorCode, KafkaError, TopicId};

impl Handler for ConsumerGroupHeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group, FaultFilter::Topic];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Read, Resource::Group(&self.group_id));
        for topic in self.subscribed_topic_names.iter().flatten() {
            acls.require(AclOperation::Describe, Resource::Topic(topic));
        }
    }

    /// If the consumer protocol is disabled, UNSUPPORTED_VERSION replaces an authorization error, because Kafka checks
    /// the protocol first. Authorization cannot be skipped in that case, since the protocol may be enabled before the
    /// handler runs.
    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> ConsumerGroupHeartbeatResponse {
        let is_denial = matches!(error.code, ErrorCode::GroupAuthorizationFailed | ErrorCode::TopicAuthorizationFailed);
        let error = match require_consumer_protocol(context.broker) {
            Err(code) if is_denial => &KafkaError::from(code),
            _ => error,
        };
        ConsumerGroupHeartbeatResponse::default()
            .with_error_code(error.code.code())
            .with_error_message(error.wire_message())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<ConsumerGroupHeartbeatResponse, KafkaError> {
        context.track_member(&self.member_id);
        require_consumer_protocol(context.broker).inspect_err(|_| report_unsupported_protocol(context))?;
        let group_id = self.group_id.as_str();
        let heartbeat = heartbeat_params(self, context);
        heartbeat.validate(group_id, context.version >= 1, &context.broker.group_coordinator_config)?;
        evicted_members::on_heartbeat(context, group_id, &self.member_id, self.member_epoch)?;
        let result = run_with_linger(context.broker, group_id, |shard, operation| {
            shard
                .consumer_group_heartbeat(operation, group_id, heartbeat)
                .inspect(|_| track_new_members(context, operation))
        })
        .await?;
        let result = result.map_err(|error| evicted_members::after_reset(context, &self.member_id, error))?;
        evicted_members::on_assignment(context, group_id);
        Ok(ConsumerGroupHeartbeatResponse::default()
            .with_member_id(Some(text(&result.member_id)))
            .with_member_epoch(result.epoch)
            .with_heartbeat_interval_ms(result.heartbeat_interval_ms)
            .with_assignment(result.assignment.as_ref().map(assignment)))
    }

    fn error_codes(response: &ConsumerGroupHeartbeatResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}

/// Emits the event for a consumer that is refused because of the release, and not because of a config or a feature.
fn report_unsupported_protocol(context: &RequestContext<'_>) {
    if context.broker.group_coordinator_config.is_old_coordinator() {
        let available_in = KafkaVersion::ALL.into_iter().filter(|other| !other.has(OLD_COORDINATOR_IS_THE_DEFAULT));
        context.broker.services.events.emit(Event::RequestUnsupported(&UnsupportedRequest {
            client_id: context.client_id,
            feature: UnsupportedFeature::ConsumerProtocol,
            kafka_version: context.kafka_version(),
            available_in: available_in.collect(),
        }));
    }
}

fn heartbeat_params<'a>(
    request: &'a ConsumerGroupHeartbeatRequest,
    context: &RequestContext<'a>,
) -> ConsumerHeartbeatParams<'a> {
    let owned = request
        .topic_partitions
        .as_ref()
        .map(|topics| topics.iter().map(|topic| (TopicId(topic.topic_id), topic.partitions.clone())).collect());
    ConsumerHeartbeatParams {
        member: member_identity(&request.member_id, &request.instance_id),
        epoch: request.member_epoch,
        client: client(context),
        authorizer: context.session,
        rack_id: request.rack_id.as_deref(),
        rebalance_timeout_ms: (request.rebalance_timeout_ms != -1).then_some(request.rebalance_timeout_ms),
        topics: request
            .subscribed_topic_names
            .as_ref()
            .map(|names| names.iter().map(|name| name.as_str().into()).collect()),
        regex: request.subscribed_topic_regex.as_deref(),
        assignor: request.server_assignor.as_deref(),
        owned,
    }
}

fn assignment(assignment: &Assignment) -> response::Assignment {
    let topics = assignment.by_topic().into_iter();
    let topics =
        topics.map(|(id, partitions)| TopicPartitions::default().with_topic_id(id.0).with_partitions(partitions));
    response::Assignment::default().with_topic_partitions(topics.collect())
}
