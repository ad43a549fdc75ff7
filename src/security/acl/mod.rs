//! ACLs, and what Kafka's `StandardAuthorizer` makes of them.
//!
//! [`terms`] has the words, [`Acls`] is the set that the controller keeps, a [`Filter`] picks from it, and an
//! [`Authorizer`] decides with it.

mod authorizer;
mod filter;
mod set;
mod terms;
#[cfg(test)]
mod tests;

use std::fmt;

pub(crate) use authorizer::{Authorizer, host_address};
pub(crate) use filter::{Filter, PatternFilter};
use serde::{Deserialize, Serialize};
pub(crate) use set::Acls;
pub(crate) use terms::{ANY, CLUSTER_NAME, Operation, PatternType, Permission, Resource, ResourceType, WILDCARD};

/// The controller stores it as JSON, so these names are part of the data format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Acl {
    #[serde(flatten)]
    pub pattern: Pattern,
    #[serde(flatten)]
    pub entry: Entry,
}

/// The resources that an ACL is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Pattern {
    pub resource_type: ResourceType,
    pub name: String,
    pub pattern_type: PatternType,
}

/// Who may do what to them, or may not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub principal: String,
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

impl Pattern {
    fn covers(&self, name: &str) -> bool {
        match self.pattern_type {
            PatternType::Literal => self.name == name || self.name == WILDCARD,
            PatternType::Prefixed => name.starts_with(&self.name),
        }
    }
}

/// For the log, so what users wrote is quoted.
impl fmt::Display for Acl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Pattern { resource_type, name, pattern_type } = &self.pattern;
        let Entry { principal, host, operation, permission } = &self.entry;
        write!(
            formatter,
            "{permission} {principal:?} from {host:?} {operation} on {pattern_type} {resource_type} {name:?}"
        )
    }
}
