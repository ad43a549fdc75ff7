//! ACLs and authorization, as in Kafka's `StandardAuthorizer`.
//!
//! An [`AclBinding`] binds an access control entry to a resource pattern. The metadata image keeps them in an
//! [`AclCache`], an [`AclBindingFilter`] selects from it, and a [`StandardAuthorizer`] authorizes requests against it.

mod authorizer;
mod cache;
mod filter;
mod host_range;
#[cfg(test)]
mod tests;
mod types;

use std::fmt;

pub(crate) use authorizer::{StandardAuthorizer, host_address};
pub(crate) use cache::AclCache;
pub(crate) use filter::{AclBindingFilter, PatternTypeFilter};
pub(crate) use host_range::HostRange;
use serde::{Deserialize, Serialize};
pub(crate) use types::{
    ANY, AclOperation, AclPermissionType, CLUSTER_NAME, PatternType, Resource, ResourceType, WILDCARD,
};

/// One ACL. The metadata log stores it as JSON, so the names of the nested fields are part of the data format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct AclBinding {
    #[serde(flatten)]
    pub pattern: ResourcePattern,
    #[serde(flatten)]
    pub entry: AccessControlEntry,
}

/// The resources that an ACL applies to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ResourcePattern {
    pub resource_type: ResourceType,
    pub name: String,
    pub pattern_type: PatternType,
}

/// Allows or denies one operation to a principal that connects from a host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct AccessControlEntry {
    pub principal: String,
    pub host: String,
    pub operation: AclOperation,
    pub permission: AclPermissionType,
}

impl ResourcePattern {
    fn matches(&self, name: &str) -> bool {
        match self.pattern_type {
            PatternType::Literal => self.name == name || self.name == WILDCARD,
            PatternType::Prefixed => name.starts_with(&self.name),
        }
    }
}

/// Formats an ACL for the log, with the text that users supplied in quotes.
impl fmt::Display for AclBinding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ResourcePattern { resource_type, name, pattern_type } = &self.pattern;
        let AccessControlEntry { principal, host, operation, permission } = &self.entry;
        write!(
            formatter,
            "{permission} {principal:?} from {host:?} {operation} on {pattern_type} {resource_type} {name:?}"
        )
    }
}
