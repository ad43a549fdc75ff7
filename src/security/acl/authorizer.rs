//! The rules of Kafka's `StandardAuthorizer`.
//!
//! A super user may do everything. For other users, one matching DENY overrides every ALLOW.

use std::fmt;
use std::net::IpAddr;

use super::{
    AccessControlEntry, AclBinding, AclCache, AclOperation, AclPermissionType, HostRange, PatternType, Resource,
    ResourceType, WILDCARD,
};
use crate::config::AuthorizerSettings;

const WILDCARD_PRINCIPAL: &str = "User:*";
/// The topic name that Kafka's `authorizeByResourceType` tries first, to learn whether a client may write to topics
/// that no ACL mentions.
const PLACEHOLDER_TOPIC: &str = "hardcode";

/// Authorizes the operations of one principal, connecting from one address.
pub(crate) struct StandardAuthorizer<'a> {
    pub settings: &'a AuthorizerSettings,
    pub acls: &'a AclCache,
    pub principal: &'a str,
    pub address: IpAddr,
    /// Whether a host in CIDR notation matches the addresses in its range.
    pub matches_ranges: bool,
}

/// Why an operation was denied, for the log.
#[derive(Debug, PartialEq)]
pub(crate) enum DenialReason<'a> {
    DenyAcl(&'a AclBinding),
    NoAllowAcl,
}

impl<'a> StandardAuthorizer<'a> {
    pub fn authorize(&self, operation: AclOperation, resource: Resource<'_>) -> Result<(), DenialReason<'a>> {
        if self.settings.super_users.contains(self.principal) {
            return Ok(());
        }
        let (resource_type, name) = resource.type_and_name();
        let mut has_no_acls = true;
        let mut is_allowed = false;
        for acl in self.acls.matching(resource_type, name) {
            has_no_acls = false;
            match acl.entry.permission {
                _ if !self.applies_to_client(&acl.entry) => {}
                AclPermissionType::Deny if matches_operation(acl.entry.operation, operation) => {
                    return Err(DenialReason::DenyAcl(acl));
                }
                AclPermissionType::Deny => {}
                AclPermissionType::Allow => is_allowed |= implies(acl.entry.operation, operation),
            }
        }
        let is_open = has_no_acls && self.settings.allow_everyone_if_no_acl_found;
        (is_allowed || is_open).then_some(()).ok_or(DenialReason::NoAllowAcl)
    }

    /// Returns true if some topic could exist that the client may write to. That also permits idempotent writes
    /// (KIP-679).
    pub fn may_write_to_some_topic(&self) -> bool {
        let is_relevant = |acl: &&AclBinding| {
            self.applies_to_client(&acl.entry) && matches_operation(acl.entry.operation, AclOperation::Write)
        };
        let is_overridden = |allowed: &AclBinding| {
            let denials = self.acls.matching(ResourceType::Topic, &allowed.pattern.name).filter(is_relevant);
            denials
                .filter(|acl| acl.entry.permission == AclPermissionType::Deny)
                .any(|denied| covers_whole_pattern(denied, allowed))
        };
        let grants = self.acls.iter().filter(|acl| acl.pattern.resource_type == ResourceType::Topic);
        let mut grants = grants.filter(is_relevant).filter(|acl| acl.entry.permission == AclPermissionType::Allow);
        self.authorize(AclOperation::Write, Resource::Topic(PLACEHOLDER_TOPIC)).is_ok()
            || grants.any(|acl| !is_overridden(acl))
    }

    fn applies_to_client(&self, entry: &AccessControlEntry) -> bool {
        let is_in_range = || {
            entry.host.contains('/') && HostRange::parse(&entry.host).is_ok_and(|range| range.contains(self.address))
        };
        (entry.principal == self.principal || entry.principal == WILDCARD_PRINCIPAL)
            && (entry.host == WILDCARD
                || entry.host == host_address(self.address)
                || (self.matches_ranges && is_in_range()))
    }
}

fn matches_operation(stated: AclOperation, wanted: AclOperation) -> bool {
    stated == wanted || stated == AclOperation::All
}

/// Returns true if allowing `allowed` also allows `wanted`. This holds only for ALLOW: denying READ does not deny
/// DESCRIBE.
fn implies(allowed: AclOperation, wanted: AclOperation) -> bool {
    use AclOperation::*;
    matches_operation(allowed, wanted)
        || matches!((allowed, wanted), (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs))
}

/// Returns true if the pattern of `denied` matches every name that the pattern of `allowed` does. `denied` must already
/// match the name in `allowed`.
fn covers_whole_pattern(denied: &AclBinding, allowed: &AclBinding) -> bool {
    let is_literal = |acl: &AclBinding| acl.pattern.pattern_type == PatternType::Literal;
    let is_wildcard = |acl: &AclBinding| is_literal(acl) && acl.pattern.name == WILDCARD;
    is_wildcard(denied) || (!is_wildcard(allowed) && (is_literal(allowed) || !is_literal(denied)))
}

/// Formats an address as Java's `getHostAddress` does, without shortening IPv6 zeros. An ACL's host is compared with
/// this text.
pub(crate) fn host_address(address: IpAddr) -> String {
    match address.to_canonical() {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address.segments().map(|segment| format!("{segment:x}")).join(":"),
    }
}

impl fmt::Display for DenialReason<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DenyAcl(acl) => write!(formatter, "an ACL says {acl}"),
            Self::NoAllowAcl => formatter.write_str("no ACL allows it"),
        }
    }
}
