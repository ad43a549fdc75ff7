//! What the ACLs allow a connection's client to do. Without an authorizer, everything is allowed.
//!
//! A handler declares most checks as [`RequiredAcls`], and the pipeline turns those into [`Denials`]. The methods here
//! are for the rest: filtering a listing, and checks that depend on what the handler finds. Kafka's counterpart is
//! `AuthHelper`.

mod denials;
mod required_acls;
#[cfg(test)]
mod tests;

pub(super) use self::denials::Denials;
pub(super) use self::required_acls::{RequiredAcl, RequiredAcls, Scope};
use super::{AclOperation, ClientSession, RequestContext, Resource};
use crate::coordinator::group::TopicAuthorizer;
use crate::release::switches::configs::GROUPS_HAVE_CONFIGS;
use crate::release::switches::security::ACL_HOSTS_MAY_BE_RANGES;
use crate::security::acl::{AclCache, StandardAuthorizer, host_address};
use crate::wire::ErrorCode;

/// The value of `authorized_operations` when the client did not ask for it.
const AUTHORIZED_OPERATIONS_OMITTED: i32 = i32::MIN;

impl ClientSession {
    /// Checks an operation that the client asked for. A denial is logged, and returned as the resource's error code.
    pub(super) fn authorize(&self, operation: AclOperation, resource: Resource<'_>) -> Result<(), ErrorCode> {
        let decide = |authorizer: StandardAuthorizer<'_>| {
            authorizer.authorize(operation, resource).map_err(|why| {
                let (resource_type, name) = resource.type_and_name();
                let host = host_address(self.client_address.ip());
                tracing::warn!(
                    "{:?} from {host} is denied {operation} on {resource_type} {name:?}: {why}",
                    self.principal
                );
                resource.authorization_error()
            })
        };
        self.with_authorizer(decide).unwrap_or(Ok(()))
    }

    /// Checks an operation without logging a denial. Use it where denials are routine, as when filtering a listing.
    pub(super) fn is_authorized(&self, operation: AclOperation, resource: Resource<'_>) -> bool {
        self.with_authorizer(|authorizer| authorizer.authorize(operation, resource).is_ok()).unwrap_or(true)
    }

    pub(super) fn can_write_to_any_topic(&self) -> bool {
        self.with_authorizer(|authorizer| authorizer.may_write_to_some_topic()).unwrap_or(true)
    }

    fn with_authorizer<T>(&self, query: impl FnOnce(StandardAuthorizer<'_>) -> T) -> Option<T> {
        self.broker.services.authorizer.as_ref()?;
        let acls = self.broker.image().acls.clone();
        self.authorizer(&acls).map(query)
    }

    /// Returns the authorizer that decides for this client by `acls`, or None if the cluster has none.
    pub(super) fn authorizer<'a>(&'a self, acls: &'a AclCache) -> Option<StandardAuthorizer<'a>> {
        Some(StandardAuthorizer {
            settings: self.broker.services.authorizer.as_ref()?,
            acls,
            principal: &self.principal,
            address: self.client_address.ip(),
            matches_ranges: self.broker.services.kafka_version.has(ACL_HOSTS_MAY_BE_RANGES),
        })
    }
}

impl TopicAuthorizer for ClientSession {
    fn may_describe(&self, topic: &str) -> bool {
        self.is_authorized(AclOperation::Describe, Resource::Topic(topic))
    }
}

impl RequestContext<'_> {
    /// Returns the bit field of the operations that the client may perform on a resource (KIP-430). For the cluster it
    /// is 0 unless the client has the Describe permission.
    pub fn authorized_operations(&self, is_requested: bool, resource: Resource<'_>) -> i32 {
        if !is_requested {
            return AUTHORIZED_OPERATIONS_OMITTED;
        }
        if resource == Resource::Cluster && self.session.authorize(AclOperation::Describe, resource).is_err() {
            return 0;
        }
        let operations = resource.type_and_name().0.operations().iter();
        let has_configs = !matches!(resource, Resource::Group(_)) || self.kafka_version().has(GROUPS_HAVE_CONFIGS);
        operations
            .filter(|operation| {
                has_configs || !matches!(operation, AclOperation::DescribeConfigs | AclOperation::AlterConfigs)
            })
            .filter(|operation| self.session.is_authorized(**operation, resource))
            .map(|operation| 1 << *operation as i32)
            .sum()
    }
}
