//! Notices the requests that a broker serves from old metadata, while a change that bears on them is on its way.
//!
//! Changes wait only under `ottla.propagation.delay.ms`. Without it, nothing here finds one.

use std::collections::BTreeSet;

use kafka_protocol::messages::ApiKey;

use super::{ClientSession, RequestContext, RequiredAcls, Resource};
use crate::controller::{MetadataImage, PendingChange, TopicChange};
use crate::event::Event;
use crate::security::acl::ResourceType;

/// The most changes that are reported for one request.
const MAX_REPORTED: usize = 8;

/// What a request named, and how it ended.
pub(super) struct ServedRequest<'a> {
    pub api: ApiKey,
    pub acls: &'a RequiredAcls<'a>,
    pub has_errors: bool,
}

/// Emits an event for each of `changes` that would have altered the response to the request.
pub(super) fn check(context: &RequestContext<'_>, request: &ServedRequest<'_>, mut changes: Vec<PendingChange>) {
    let api = request.api;
    let named = BTreeSet::from_iter(request.acls.iter().map(|acl| (acl.key.resource_type, &*acl.key.name)));
    let is_authorized_otherwise = changes.contains(&PendingChange::Acls) && acls_matter(context.session, request.acls);
    changes.retain(|change| match change {
        PendingChange::Topic(name, change) => {
            let lists_all = api == ApiKey::DescribeTopicPartitions && named.is_empty();
            depends_on(api, *change) && (lists_all || named.contains(&(ResourceType::Topic, &**name)))
        }
        PendingChange::GroupConfigs(id) => {
            api == ApiKey::DescribeConfigs && named.contains(&(ResourceType::Group, &**id))
        }
        PendingChange::ClusterConfigs => {
            api == ApiKey::DescribeConfigs && named.contains(&Resource::Cluster.type_and_name())
        }
        PendingChange::Acls => api == ApiKey::DescribeAcls || is_authorized_otherwise,
        PendingChange::Users => {
            api == ApiKey::DescribeUserScramCredentials || (api == ApiKey::SaslAuthenticate && request.has_errors)
        }
        PendingChange::Quotas => api == ApiKey::DescribeClientQuotas,
    });
    emit(context, api, &changes);
}

/// Call this for a Metadata request for all topics, which names none.
pub(super) fn all_topics_listed(context: &RequestContext<'_>) {
    let mut changes = context.broker.metadata.pending_changes();
    changes.retain(|change| matches!(change, PendingChange::Topic(_, change) if depends_on(ApiKey::Metadata, *change)));
    emit(context, ApiKey::Metadata, &changes);
}

/// Whether a change to a topic alters what this API does with it. Errors that every client retries are left out.
fn depends_on(api: ApiKey, change: TopicChange) -> bool {
    use TopicChange::{Configs, Creation, Deletion, NewPartitions};
    match api {
        ApiKey::Metadata | ApiKey::DescribeTopicPartitions => change != Configs,
        ApiKey::DescribeConfigs => matches!(change, Creation | Deletion | Configs),
        ApiKey::Produce => matches!(change, Deletion | Configs),
        ApiKey::OffsetCommit => matches!(change, Creation | NewPartitions),
        _ => false,
    }
}

/// Whether the controller's ACLs decide one of the request's operations otherwise than the broker's do.
fn acls_matter(session: &ClientSession, required: &RequiredAcls<'_>) -> bool {
    let decisions = |image: &MetadataImage| {
        let authorizer = session.authorizer(&image.acls)?;
        Some(Vec::from_iter(required.iter().map(|acl| authorizer.authorize(acl.operation, acl.key.resource()).is_ok())))
    };
    !required.skips_authorization()
        && decisions(&session.broker.image()) != decisions(&session.broker.metadata.controller_image())
}

fn emit(context: &RequestContext<'_>, api: ApiKey, changes: &[PendingChange]) {
    for change in changes.iter().take(MAX_REPORTED) {
        let event = Event::StaleMetadataRead { client_id: context.client_id, api_key: api as i16, change };
        context.broker.services.events.emit(event);
    }
}
