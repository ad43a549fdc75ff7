//! FindCoordinator. Version 1 adds transactions, 4 asks for many keys at once, and 6 adds share groups.

use std::iter;
use std::ops::RangeInclusive;

use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use crate::api::context::Node;
use crate::api::convert::error_code_of;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource, events};
use crate::controller::{OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC};
use crate::coordinator::partition_for;
use crate::coordinator::share::SharePartitionKey;
use crate::fault::FaultFilter;
use crate::release::switches::groups::SHARE_COORDINATOR_IS_NEVER_AVAILABLE;
use crate::release::switches::share_groups::SHARE_KEYS_HAVE_THREE_PARTS;
use crate::wire::{ErrorCode, KafkaError};

/// The wire codes of the key types.
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

impl Handler for FindCoordinatorRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=6;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group];
    const IS_BOOTSTRAP_API: bool = true;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        let keys = if acls.version < 4 { std::slice::from_ref(&self.key) } else { &self.coordinator_keys };
        match self.key_type {
            GROUP | TRANSACTION => {
                keys.iter().for_each(|key| acls.require_for_items(AclOperation::Describe, resource(self.key_type, key)))
            }
            SHARE
                if acls.version >= 6
                    && acls.session.broker.services.kafka_version.has(SHARE_COORDINATOR_IS_NEVER_AVAILABLE) =>
            {
                acls.require_for_items(AclOperation::ClusterAction, Resource::Cluster)
            }
            SHARE if acls.version >= 6 => acls.require(AclOperation::ClusterAction, Resource::Cluster),
            _ => {}
        }
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> FindCoordinatorResponse {
        let mut response = respond(self, context.version, |_| Err(error.code));
        let message = KafkaError::with_default_message(error.code).wire_message();
        response.coordinators.iter_mut().for_each(|coordinator| coordinator.error_message = message.clone());
        response
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<FindCoordinatorResponse, KafkaError> {
        if !matches!(self.key_type, GROUP | TRANSACTION | SHARE) {
            return Err(ErrorCode::InvalidRequest.into());
        }
        Ok(respond(self, context.version, |key| {
            find(context, self.key_type, key).inspect(|_| events::address_advertised(context))
        }))
    }

    fn error_codes(response: &FindCoordinatorResponse) -> impl IntoIterator<Item = i16> {
        iter::once(response.error_code).chain(response.coordinators.iter().map(|coordinator| coordinator.error_code))
    }
}

fn resource(key_type: i8, key: &str) -> Resource<'_> {
    if key_type == TRANSACTION { Resource::TransactionalId(key) } else { Resource::Group(key) }
}

/// Returns the leader of the internal topic's partition that `key` maps to. Creates the topic on first use.
fn find(context: &RequestContext<'_>, key_type: i8, key: &str) -> Result<Node, ErrorCode> {
    let share_key;
    let (name, key) = match key_type {
        GROUP => context.authorize(resource(key_type, key)).map(|()| (OFFSETS_TOPIC, key))?,
        TRANSACTION => context.authorize(resource(key_type, key)).map(|()| (TRANSACTIONS_TOPIC, key))?,
        SHARE if context.version >= 6 && context.kafka_version().has(SHARE_COORDINATOR_IS_NEVER_AVAILABLE) => {
            context.authorize(Resource::Cluster)?;
            return Err(ErrorCode::CoordinatorNotAvailable);
        }
        SHARE if context.version >= 6 => {
            let allows_colons = !context.kafka_version().has(SHARE_KEYS_HAVE_THREE_PARTS);
            let parsed = SharePartitionKey::parse(key).filter(|key| allows_colons || !key.group_id.contains(':'));
            share_key = parsed.ok_or(ErrorCode::InvalidRequest)?.to_string();
            (SHARE_STATE_TOPIC, &*share_key)
        }
        _ => return Err(ErrorCode::InvalidRequest),
    };
    if let Err(error) = context.broker.auto_create_topic(name) {
        tracing::warn!("cannot create {name}: {error}");
    }
    let image = context.broker.image();
    let leader =
        image.topic(name).and_then(|topic| topic.partition(partition_for(key, topic.partitions.len()))?.leader);
    leader.and_then(|leader| context.live_node(&image, leader)).ok_or(ErrorCode::CoordinatorNotAvailable)
}

fn respond(
    request: &FindCoordinatorRequest,
    version: i16,
    find: impl Fn(&str) -> Result<Node, ErrorCode>,
) -> FindCoordinatorResponse {
    let coordinator = |key: &StrBytes| {
        let found = find(key);
        let coordinator = Coordinator::default().with_key(key.clone()).with_error_code(error_code_of(&found));
        match found {
            Ok(node) => coordinator.with_node_id(node.id).with_host(node.host).with_port(node.port),
            Err(_) => coordinator.with_node_id((-1).into()).with_port(-1),
        }
    };
    if version >= 4 {
        return FindCoordinatorResponse::default()
            .with_coordinators(request.coordinator_keys.iter().map(coordinator).collect());
    }
    let coordinator = coordinator(&request.key);
    let message = ErrorCode::try_from_code(coordinator.error_code)
        .map_or(Some("NONE".into()), |code| KafkaError::with_default_message(code).wire_message());
    FindCoordinatorResponse::default()
        .with_error_code(coordinator.error_code)
        .with_error_message(message)
        .with_node_id(coordinator.node_id)
        .with_host(coordinator.host)
        .with_port(coordinator.port)
}
