//! The rules of Kafka's `StandardAuthorizer`.
//!
//! A super user may do everything. For the others, one ACL that denies outweighs all that allow.

use std::fmt;
use std::net::IpAddr;

use super::{Acl, Acls, Entry, Operation, PatternType, Permission, Resource, ResourceType, WILDCARD};
use crate::config::AuthorizerSettings;

const EVERY_USER: &str = "User:*";
/// Kafka asks about a topic of this name to learn whether a client may write to topics that no ACL mentions.
const SOME_TOPIC: &str = "hardcode";

/// Decides for one client.
pub(crate) struct Authorizer<'a> {
    pub settings: &'a AuthorizerSettings,
    pub acls: &'a Acls,
    pub principal: &'a str,
    pub address: IpAddr,
}

/// Why a client may not do something.
#[derive(Debug, PartialEq)]
pub(crate) enum Denial<'a> {
    By(&'a Acl),
    NothingAllows,
}

impl<'a> Authorizer<'a> {
    pub fn decide(&self, operation: Operation, resource: Resource<'_>) -> Result<(), Denial<'a>> {
        if self.settings.super_users.contains(self.principal) {
            return Ok(());
        }
        let (resource_type, name) = resource.type_and_name();
        let (mut is_unguarded, mut is_allowed) = (true, false);
        for acl in self.acls.on(resource_type, name) {
            is_unguarded = false;
            match acl.entry.permission {
                _ if !self.is_meant(&acl.entry) => {}
                Permission::Deny if names(acl.entry.operation, operation) => return Err(Denial::By(acl)),
                Permission::Deny => {}
                Permission::Allow => is_allowed |= implies(acl.entry.operation, operation),
            }
        }
        let is_open = is_unguarded && self.settings.allow_everyone_if_no_acl_found;
        (is_allowed || is_open).then_some(()).ok_or(Denial::NothingAllows)
    }

    /// Whether there could be a topic that the client may write to (KIP-679).
    pub fn may_write_to_some_topic(&self) -> bool {
        let is_relevant = |acl: &&Acl| self.is_meant(&acl.entry) && names(acl.entry.operation, Operation::Write);
        let is_outweighed = |allowed: &Acl| {
            let denials = self.acls.on(ResourceType::Topic, &allowed.pattern.name).filter(is_relevant);
            denials.filter(|acl| acl.entry.permission == Permission::Deny).any(|denied| swallows(denied, allowed))
        };
        let grants = self.acls.iter().filter(|acl| acl.pattern.resource_type == ResourceType::Topic);
        let mut grants = grants.filter(is_relevant).filter(|acl| acl.entry.permission == Permission::Allow);
        self.decide(Operation::Write, Resource::Topic(SOME_TOPIC)).is_ok() || grants.any(|acl| !is_outweighed(acl))
    }

    fn is_meant(&self, entry: &Entry) -> bool {
        (entry.principal == self.principal || entry.principal == EVERY_USER)
            && (entry.host == WILDCARD || entry.host == host_address(self.address))
    }
}

fn names(stated: Operation, wanted: Operation) -> bool {
    stated == wanted || stated == Operation::All
}

/// Only what is allowed implies anything: to deny reading is not to deny describing.
fn implies(allowed: Operation, wanted: Operation) -> bool {
    use Operation::*;
    names(allowed, wanted)
        || matches!((allowed, wanted), (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs))
}

/// Whether `denied`, which covers the name in `allowed`, covers all that `allowed` does.
fn swallows(denied: &Acl, allowed: &Acl) -> bool {
    let is_literal = |acl: &Acl| acl.pattern.pattern_type == PatternType::Literal;
    let is_wildcard = |acl: &Acl| is_literal(acl) && acl.pattern.name == WILDCARD;
    is_wildcard(denied) || (!is_wildcard(allowed) && (is_literal(allowed) || !is_literal(denied)))
}

/// An address as Java writes it, with every group of zeros. The host of an ACL is compared with this text.
pub(crate) fn host_address(address: IpAddr) -> String {
    match address.to_canonical() {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address.segments().map(|segment| format!("{segment:x}")).join(":"),
    }
}

impl fmt::Display for Denial<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::By(acl) => write!(formatter, "an ACL says {acl}"),
            Self::NothingAllows => formatter.write_str("no ACL allows it"),
        }
    }
}
