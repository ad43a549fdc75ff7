//! The APIs with which the members of a share group acquire and acknowledge records, at the partitions' leaders.

mod acknowledgements;
mod share_acknowledge;
#[allow(clippy::module_inception, reason = "each handler's file is named after its API")]
mod share_fetch;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kafka_protocol::protocol::StrBytes;

use super::records::LeaderHints;
use super::{AclOperation, RequestContext, RequiredAcls, Resource};
use crate::broker::share_partitions::{SessionPartition, ShareSessionKey};
use crate::controller::MetadataImage;
use crate::release::switches::share_fetch::MEMBER_IDS_ARE_UUIDS;
use crate::replica_manager::PartitionKey;
use crate::wire::messages::share_fetch::{AcknowledgeTopic, LeaderIdAndEpoch, NodeEndpoint};
use crate::wire::{ErrorCode, KafkaError, TopicId};

/// A request may have an acknowledgement type for each record, so the default charge would reject valid ones.
const MEMORY_PER_FIELD: usize = 256;
const MAX_MEMBER_ID_LENGTH: usize = 36;

fn require_acls(acls: &mut RequiredAcls<'_>, group_id: Option<&str>, topics: &[AcknowledgeTopic]) {
    if let Some(group_id) = group_id {
        acls.require(AclOperation::Read, Resource::Group(group_id));
    }
    for topic in topics {
        let Some(name) = acls.resolve_topic_name("", topic.topic_id) else { continue };
        acls.require_for_partitions(AclOperation::Read, &name, topic.partitions.iter().map(|it| it.partition_index));
    }
}

/// Returns the code for a request that fails as a whole. Kafka checks that share groups are enabled before any ACL.
fn request_error_code(context: &RequestContext<'_>, error: &KafkaError) -> i16 {
    match error.code {
        ErrorCode::GroupAuthorizationFailed if !context.broker.share_groups_are_enabled() => {
            ErrorCode::UnsupportedVersion.code()
        }
        code => code.code(),
    }
}

fn session_key<'a>(
    context: &RequestContext<'_>,
    group_id: &'a Option<StrBytes>,
    member_id: &'a Option<StrBytes>,
) -> Result<ShareSessionKey<'a>, ErrorCode> {
    if !context.broker.share_groups_are_enabled() {
        return Err(ErrorCode::UnsupportedVersion);
    }
    let member_id = member_id.as_deref().unwrap_or_default();
    if context.kafka_version().has(MEMBER_IDS_ARE_UUIDS) {
        let is_uuid =
            BASE64_URL_SAFE_NO_PAD.decode(member_id.trim_end_matches('=')).is_ok_and(|bytes| bytes.len() == 16);
        let group_id = group_id.as_deref().filter(|_| is_uuid).ok_or(ErrorCode::UnknownServerError)?;
        return Ok(ShareSessionKey { group_id, member_id });
    }
    let is_valid = (1..=MAX_MEMBER_ID_LENGTH).contains(&member_id.encode_utf16().count());
    let group_id = group_id.as_deref().filter(|_| is_valid).ok_or(ErrorCode::InvalidRequest)?;
    Ok(ShareSessionKey { group_id, member_id })
}

fn session_partition(image: &MetadataImage, topic: &AcknowledgeTopic, index: i32) -> SessionPartition {
    let id = TopicId(topic.topic_id);
    SessionPartition { key: (id, index), topic: image.topic_by_id(id).map(|topic| topic.name.clone()) }
}

/// Fails if the cluster has an authorizer, and the request names an unknown topic id or the session has one that was unknown
/// when it was added. Kafka cannot authorize a topic without a name, and has advanced the session by then.
fn check_authorizable(
    context: &RequestContext<'_>,
    requested: &[AcknowledgeTopic],
    in_session: &[SessionPartition],
) -> Result<(), ErrorCode> {
    let is_unknown = |topic: &AcknowledgeTopic| {
        !topic.partitions.is_empty() && context.broker.image().topic_by_id(TopicId(topic.topic_id)).is_none()
    };
    let has_nameless = || requested.iter().any(is_unknown) || in_session.iter().any(|it| it.topic.is_none());
    if context.broker.services.authorizer.is_some() && has_nameless() {
        Err(ErrorCode::UnknownServerError)
    } else {
        Ok(())
    }
}

fn check_partition(
    context: &RequestContext<'_>,
    image: &MetadataImage,
    partition: &SessionPartition,
) -> Result<(), ErrorCode> {
    let (topic_id, index) = partition.key;
    context.authorize_partition(partition.topic.as_deref().ok_or(ErrorCode::UnknownTopicId)?, index)?;
    let found = image.topic_by_id(topic_id).and_then(|topic| topic.partition(index));
    found.map(drop).ok_or(ErrorCode::UnknownTopicOrPartition)
}

/// Returns a partition's `current_leader`, which is filled in only for a client that came to the wrong broker.
fn current_leader(
    context: &RequestContext<'_>,
    hints: &mut LeaderHints,
    (topic_id, index): PartitionKey,
    error: Option<ErrorCode>,
) -> LeaderIdAndEpoch {
    if !matches!(error, Some(ErrorCode::NotLeaderOrFollower | ErrorCode::FencedLeaderEpoch)) {
        return LeaderIdAndEpoch::default();
    }
    let image = context.broker.image();
    let hint = image.topic_by_id(topic_id).map(|topic| hints.hint(context, &image, topic, index));
    let (leader_id, leader_epoch) = hint.map_or((-1, -1), |(leader, epoch)| (leader.0, epoch));
    LeaderIdAndEpoch { leader_id, leader_epoch }
}

fn node_endpoints(hints: LeaderHints) -> Vec<NodeEndpoint> {
    let nodes = hints.nodes.into_iter();
    nodes.map(|node| NodeEndpoint { node_id: node.id, host: node.host, port: node.port, rack: node.rack }).collect()
}
