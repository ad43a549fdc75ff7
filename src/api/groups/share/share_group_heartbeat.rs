//! ShareGroupHeartbeat. Version 0 was only in Kafka 4.0's early access.

use std::ops::RangeInclusive;

use kafka_protocol::messages::share_group_heartbeat_response::{self as response, TopicPartitions};
use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};

use super::{first_error, require_share_groups};
use crate::api::groups::{client, run_with_linger};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource, events, evicted_members};
use crate::coordinator::group::{Assignment, ShareHeartbeatParams, ShareHeartbeatResult};
use crate::event::DisabledFeature;
use crate::fault::FaultFilter;
use crate::release::switches::share_groups::SHARE_MEMBER_IDS_ARE_CHECKED;
use crate::wire::{ErrorCode, KafkaError};

/// The length of a UUID with dashes.
const MAX_MEMBER_ID_LENGTH: usize = 36;

impl Handler for ShareGroupHeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=1;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group, FaultFilter::Topic];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Read, Resource::Group(&self.group_id));
        for topic in self.subscribed_topic_names.iter().flatten() {
            acls.require(AclOperation::Describe, Resource::Topic(topic));
        }
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> ShareGroupHeartbeatResponse {
        let error = first_error(context.broker, error);
        let error = match check_member_id(context, &self.member_id) {
            Err(code) if error.code == ErrorCode::TopicAuthorizationFailed => code.into(),
            _ => error,
        };
        ShareGroupHeartbeatResponse::default()
            .with_error_code(error.code.code())
            .with_error_message(error.wire_message())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<ShareGroupHeartbeatResponse, KafkaError> {
        let broker = context.broker;
        require_share_groups(broker)
            .inspect_err(|_| events::feature_disabled(context, DisabledFeature::ShareGroups))?;
        check_member_id(context, &self.member_id)?;
        context.track_member(&self.member_id);
        let group_id = self.group_id.as_str();
        let heartbeat = ShareHeartbeatParams {
            member_id: &self.member_id,
            epoch: self.member_epoch,
            client: client(context),
            rack_id: self.rack_id.as_deref(),
            topics: self
                .subscribed_topic_names
                .as_ref()
                .map(|names| names.iter().map(|name| name.as_str().into()).collect()),
        };
        heartbeat.validate(group_id)?;
        // Waits for a reset in progress, which may be restoring the group's state.
        drop(broker.reset.lock.read().await);
        let result = run_with_linger(broker, group_id, |shard, operation| {
            shard.share_group_heartbeat(operation, group_id, heartbeat)
        });
        let ShareHeartbeatResult { epoch, heartbeat_interval_ms, assignment, initialization } =
            result.await?.map_err(|error| evicted_members::after_reset(context, &self.member_id, error))?;
        if let Some(change) = initialization {
            context.session.broker.start_share_initialization(group_id, change);
        }
        Ok(ShareGroupHeartbeatResponse::default()
            .with_member_id(Some(self.member_id.clone()))
            .with_member_epoch(epoch)
            .with_heartbeat_interval_ms(heartbeat_interval_ms)
            .with_assignment(assignment.as_ref().map(to_response)))
    }

    fn error_codes(response: &ShareGroupHeartbeatResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}

fn check_member_id(context: &RequestContext<'_>, member_id: &str) -> Result<(), ErrorCode> {
    let is_valid = (1..=MAX_MEMBER_ID_LENGTH).contains(&member_id.encode_utf16().count());
    if is_valid || !context.kafka_version().has(SHARE_MEMBER_IDS_ARE_CHECKED) {
        Ok(())
    } else {
        Err(ErrorCode::InvalidRequest)
    }
}

fn to_response(assignment: &Assignment) -> response::Assignment {
    let topics = assignment.by_topic().into_iter();
    let topics =
        topics.map(|(id, partitions)| TopicPartitions::default().with_topic_id(id.0).with_partitions(partitions));
    response::Assignment::default().with_topic_partitions(topics.collect())
}
