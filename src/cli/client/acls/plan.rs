//! From the flags to the resources that they name, and the entries for each.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::flags::{self, Flags, Matching};
use crate::cli::client::error::{Error, Result, require};
use crate::security::acl::{CLUSTER_NAME, Entry, Operation, Pattern, PatternType, Permission, ResourceType, WILDCARD};

pub(super) type Plan = BTreeMap<Target, BTreeSet<Entry>>;

/// A pattern, or a filter for patterns.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target {
    pub resource_type: ResourceType,
    pub name: String,
    pub matching: Matching,
}

/// What `--add` or `--remove` is to work on.
pub(super) fn of(flags: &Flags) -> Result<Plan> {
    let is_for_producers = flags.cluster || !flags.transactional_id.is_empty();
    let has_strays = flags.consumer && !flags.producer && is_for_producers;
    require(!has_strays, "--consumer takes --topic and --group, and no --cluster or --transactional-id")?;
    let mut targets = targets(flags);
    targets.extend(flags.idempotent.then(Target::cluster));
    require(
        !targets.is_empty(),
        "name a resource: --topic, --group, --transactional-id or --cluster, which is literal",
    )?;

    let mut plan = Plan::new();
    for target in targets {
        let (operations, supported) = (operations(flags, target.resource_type), target.resource_type.operations());
        let is_supported = |operation: &Operation| *operation == Operation::All || supported.contains(operation);
        let entries = entries(flags, &operations);
        require(
            entries.iter().all(|entry| is_supported(&entry.operation)),
            format_args!("a {} has only the operations All, {}", target.resource_type, flags::names(supported)),
        )?;
        if !operations.is_empty() {
            plan.insert(target, entries);
        }
    }
    Ok(plan)
}

pub(super) fn targets(flags: &Flags) -> BTreeSet<Target> {
    let matching = flags.resource_pattern_type;
    let named = [
        (ResourceType::Topic, &flags.topic),
        (ResourceType::Group, &flags.group),
        (ResourceType::TransactionalId, &flags.transactional_id),
        (ResourceType::DelegationToken, &flags.delegation_token),
        (ResourceType::User, &flags.user_principal),
    ];
    let named = named.into_iter().flat_map(|(resource_type, names)| {
        names.iter().map(move |name| {
            // Kafka's tool keeps the spaces around these alone.
            let name = if resource_type == ResourceType::TransactionalId { name } else { name.trim() };
            Target { resource_type, name: name.to_owned(), matching }
        })
    });
    named.chain((flags.cluster && matching == Matching::Literal).then(Target::cluster)).collect()
}

/// None where the roles that were given have no use for such a resource.
fn operations(flags: &Flags, resource_type: ResourceType) -> Vec<Operation> {
    use Operation::{Create, Describe, IdempotentWrite, Read, Write};
    let roles: [(bool, ResourceType, &[Operation]); 6] = [
        (!flags.producer && !flags.consumer, resource_type, &flags.operation),
        (flags.producer, ResourceType::Topic, &[Write, Describe, Create]),
        (flags.producer, ResourceType::TransactionalId, &[Write, Describe]),
        (flags.idempotent, ResourceType::Cluster, &[IdempotentWrite]),
        (flags.consumer, ResourceType::Topic, &[Read, Describe]),
        (flags.consumer, ResourceType::Group, &[Read]),
    ];
    let given = roles.into_iter().filter(|(is_given, on, _)| *is_given && *on == resource_type);
    given.flat_map(|(.., operations)| operations).copied().collect()
}

fn entries(flags: &Flags, operations: &[Operation]) -> BTreeSet<Entry> {
    let mut entries = BTreeSet::new();
    for (permission, principals, hosts) in [
        (Permission::Allow, &flags.allow_principal, &flags.allow_host),
        (Permission::Deny, &flags.deny_principal, &flags.deny_host),
    ] {
        for host in hosts.iter().map(|host| host.trim()).chain(hosts.is_empty().then_some(WILDCARD)) {
            for principal in principals {
                let entry =
                    |&operation| Entry { principal: principal.clone(), host: host.into(), operation, permission };
                entries.extend(operations.iter().map(entry));
            }
        }
    }
    entries
}

impl Target {
    fn cluster() -> Self {
        Self { resource_type: ResourceType::Cluster, name: CLUSTER_NAME.to_owned(), matching: Matching::Literal }
    }

    pub fn pattern(&self) -> Result<Pattern> {
        let pattern_type = PatternType::from_code(self.matching as i8)
            .ok_or_else(|| Error::invalid("--add needs a --resource-pattern-type of literal or prefixed"))?;
        Ok(Pattern { resource_type: self.resource_type, name: self.name.clone(), pattern_type })
    }
}

impl From<&Pattern> for Target {
    fn from(pattern: &Pattern) -> Self {
        let matching = match pattern.pattern_type {
            PatternType::Literal => Matching::Literal,
            PatternType::Prefixed => Matching::Prefixed,
        };
        Self { resource_type: pattern.resource_type, name: pattern.name.clone(), matching }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource_type, name, matching } = self;
        let pattern_type = format!("{matching:?}").to_uppercase();
        write!(formatter, "ResourcePattern(resourceType={resource_type}, name={name}, patternType={pattern_type})")
    }
}
