//! Checks the ACLs that a request requires, before its handler runs. Kafka does this in each handler, with `AuthHelper`.

use std::collections::{BTreeMap, BTreeSet};

use super::decode::DecodedRequest;
use crate::api::authorization::{Denials, RequiredAcl, Scope};
use crate::api::{RequiredAcls, Resource};
use crate::fault::api_name;
use crate::release::switches::security::DENIALS_NAME_NO_OPERATION;
use crate::wire::KafkaError;

/// Returns the parts of the request that the authorizer denies. Without an authorizer, nothing is denied.
pub(super) fn authorize(request: &DecodedRequest<'_>) -> Denials {
    if request.session.broker.services.authorizer.is_none() {
        return Denials::default();
    }
    check_acls(request.required_acls(), request.api.key)
}

/// Asks the authorizer once for each operation on each resource. The ACLs of the whole request come first.
pub(in crate::api) fn check_acls(acls: &RequiredAcls<'_>, api_key: i16) -> Denials {
    if acls.skips_authorization() {
        return Denials::default();
    }
    let is_allowed = |acl: &RequiredAcl| acls.session.authorize(acl.operation, acl.key.resource()).is_ok();
    let mut for_request = acls.iter().filter(|acl| acl.scope == Scope::Request);
    if let Some(denied) = for_request.find(|acl| !is_allowed(acl)) {
        // Check the rest too, so that the log names every denied topic of a subscription and not only the first.
        for acl in for_request.filter(|acl| acl.key.resource_type == denied.key.resource_type) {
            is_allowed(acl);
        }
        return Denials { request_error: Some(authorization_error(acls, denied, api_key)), ..Denials::default() };
    }
    let mut checked = BTreeSet::new();
    let mut allowed = BTreeMap::new();
    for acl in acls.iter().filter(|acl| acl.scope == Scope::Item) {
        if checked.insert((acl.operation, acl.key.resource_type, &acl.key.name)) {
            *allowed.entry(acl.key.without_partition()).or_insert(true) &= is_allowed(acl);
        }
    }
    Denials { allowed: Some(allowed), ..Denials::default() }
}

/// Kafka gives a message only for the cluster. It prints the request as Java objects, where this has the API's name.
fn authorization_error(acls: &RequiredAcls<'_>, denied: &RequiredAcl, api_key: i16) -> KafkaError {
    let resource = denied.key.resource();
    let message = match acls.session.broker.services.kafka_version.has(DENIALS_NAME_NO_OPERATION) {
        true => format!("Request {} is not authorized.", api_name(api_key)),
        false => format!("Request {} needs {} permission.", api_name(api_key), denied.operation),
    };
    KafkaError { code: resource.authorization_error(), message: (resource == Resource::Cluster).then_some(message) }
}
