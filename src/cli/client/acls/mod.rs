//! `kafka-acls`.

mod flags;
mod plan;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};

pub(in crate::cli) use self::flags::Flags;
use self::plan::{Plan, Target};
use super::error::{check_with, require};
use super::net::{Session, To, text};
use super::output::{joined, warn};
use super::{Error, Output, Result, java};
use crate::security::acl::{ANY, Acl, Entry, Operation, Pattern, PatternType, Permission, ResourceType};

pub(super) fn run(flags: &Flags, output: &mut Output) -> Result<()> {
    if !flags.authorizer_properties.is_empty() {
        warn("--authorizer-properties has no effect: the ACLs are those of the broker that is asked");
    }
    let session = &mut flags.shared.admin()?;
    let outcome = match flags {
        Flags { add: true, .. } => add(&plan::of(flags)?, session, output),
        Flags { remove: true, .. } => remove(&plan::of(flags)?, flags.force, session, output),
        _ => list(flags, session, output),
    };
    match outcome {
        Err(Error::Refused(error)) if !output.json => {
            // Whether or not anyone reads the line, the command has failed.
            let _ = output.line(format_args!("Error while executing ACL command: {}", java::exception(&error)));
            Err(Error::Exit(1))
        }
        outcome => outcome,
    }
}

fn add(plan: &Plan, session: &mut Session, output: &mut Output) -> Result<()> {
    let mut added = Vec::new();
    for (target, entries) in plan {
        let pattern = target.pattern()?;
        require(!entries.is_empty(), "--add needs --allow-principal or --deny-principal")?;
        if !output.json {
            output.line(format_args!("Adding ACLs for resource `{target}`: \n {}\n", lines(entries)))?;
        }
        let acls: Vec<_> = entries.iter().map(|entry| Acl { pattern: pattern.clone(), entry: entry.clone() }).collect();
        let request = CreateAclsRequest::default().with_creations(acls.iter().map(creation).collect());
        session.ask(To::Any, &request, |response| {
            response.results.iter().try_for_each(|result| check_with(result.error_code, &result.error_message))
        })?;
        added.extend(acls);
    }
    output.report(&added, "")
}

fn remove(plan: &Plan, force: bool, session: &mut Session, output: &mut Output) -> Result<()> {
    let mut removed = BTreeSet::new();
    for (target, entries) in plan {
        let (question, filters) = if entries.is_empty() {
            (format!("delete all ACLs for resource filter `{target}`"), vec![filter(Some(target), None)])
        } else {
            let filters = entries.iter().map(|entry| filter(Some(target), Some(entry)));
            (format!("remove ACLs: \n {}\n from resource filter `{target}`", lines(entries)), filters.collect())
        };
        if force || confirm(&question, output)? {
            removed.extend(delete(filters, session)?);
        }
    }
    output.report(&removed, "")
}

fn confirm(question: &str, output: &mut Output) -> Result<bool> {
    require(io::stdin().is_terminal(), "there is no terminal to confirm the removal on: add --force")?;
    output.remark(format_args!("Are you sure you want to {question}? (y/n)"))?;
    output.flush()?;
    let answer = io::stdin().lines().next().transpose().map_err(Error::invalid)?;
    Ok(answer.is_some_and(|answer| answer.trim().eq_ignore_ascii_case("y")))
}

fn list(flags: &Flags, session: &mut Session, output: &mut Output) -> Result<()> {
    let targets = plan::targets(flags);
    let mut acls = if targets.is_empty() { describe(None, session)? } else { BTreeSet::new() };
    for target in &targets {
        acls.extend(describe(Some(target), session)?);
    }
    let principals = BTreeSet::from_iter(&flags.principal);
    if principals.is_empty() {
        return output.report(&acls, listing(acls.iter()));
    }
    acls.retain(|acl| principals.contains(&acl.entry.principal));
    let sections = principals.iter().map(|&principal| {
        let own = acls.iter().filter(|acl| acl.entry.principal == *principal);
        format!("ACLs for principal `{principal}`\n{}", listing(own))
    });
    output.report(&acls, sections.collect::<String>())
}

/// `acls` are in order.
fn listing<'a>(acls: impl Iterator<Item = &'a Acl>) -> String {
    let section = |acls: &[&Acl]| {
        let entries = lines(acls.iter().map(|acl| &acl.entry));
        format!("Current ACLs for resource `{}`:\n{entries}\n\n", Target::from(&acls[0].pattern))
    };
    Vec::from_iter(acls).chunk_by(|one, next| one.pattern == next.pattern).map(section).collect()
}

fn lines<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> String {
    let line = |Entry { principal, host, operation, permission }: &Entry| {
        format!("\t(principal={principal}, host={host}, operation={operation}, permissionType={permission})")
    };
    joined(entries.into_iter().map(line), "\n")
}

fn describe(target: Option<&Target>, session: &mut Session) -> Result<BTreeSet<Acl>> {
    let filter = filter(target, None);
    let request = DescribeAclsRequest::default()
        .with_resource_type_filter(filter.resource_type_filter)
        .with_resource_name_filter(filter.resource_name_filter)
        .with_pattern_type_filter(filter.pattern_type_filter)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY);
    session.ask(To::Any, &request, |response| {
        check_with(response.error_code, &response.error_message)?;
        let acls = response.resources.iter().flat_map(|on| {
            on.acls.iter().map(|it| {
                let codes = [on.resource_type, on.pattern_type, it.operation, it.permission_type];
                acl(codes, [&on.resource_name, &it.principal, &it.host])
            })
        });
        acls.collect()
    })
}

fn delete(filters: Vec<DeleteAclsFilter>, session: &mut Session) -> Result<Vec<Acl>> {
    session.ask(To::Any, &DeleteAclsRequest::default().with_filters(filters), |response| {
        let results = &response.filter_results;
        results.iter().try_for_each(|result| check_with(result.error_code, &result.error_message))?;
        let acls = results.iter().flat_map(|result| &result.matching_acls).map(|it| {
            check_with(it.error_code, &it.error_message)?;
            let codes = [it.resource_type, it.pattern_type, it.operation, it.permission_type];
            acl(codes, [&it.resource_name, &it.principal, &it.host])
        });
        acls.collect()
    })
}

/// What is not given matches all.
fn filter(target: Option<&Target>, entry: Option<&Entry>) -> DeleteAclsFilter {
    DeleteAclsFilter::default()
        .with_resource_type_filter(target.map_or(ANY, |target| target.resource_type as i8))
        .with_resource_name_filter(target.map(|target| text(&target.name)))
        .with_pattern_type_filter(target.map_or(ANY, |target| target.matching as i8))
        .with_principal_filter(entry.map(|entry| text(&entry.principal)))
        .with_host_filter(entry.map(|entry| text(&entry.host)))
        .with_operation(entry.map_or(ANY, |entry| entry.operation as i8))
        .with_permission_type(entry.map_or(ANY, |entry| entry.permission as i8))
}

fn creation(Acl { pattern, entry }: &Acl) -> AclCreation {
    AclCreation::default()
        .with_resource_type(pattern.resource_type as i8)
        .with_resource_name(text(&pattern.name))
        .with_resource_pattern_type(pattern.pattern_type as i8)
        .with_principal(text(&entry.principal))
        .with_host(text(&entry.host))
        .with_operation(entry.operation as i8)
        .with_permission_type(entry.permission as i8)
}

fn acl([resource_type, pattern_type, operation, permission]: [i8; 4], texts: [&str; 3]) -> Result<Acl> {
    let [name, principal, host] = texts.map(str::to_owned);
    let known = || {
        let (resource_type, pattern_type) =
            (ResourceType::from_code(resource_type)?, PatternType::from_code(pattern_type)?);
        let (operation, permission) = (Operation::from_code(operation)?, Permission::from_code(permission)?);
        Some(Acl {
            pattern: Pattern { resource_type, name, pattern_type },
            entry: Entry { principal, host, operation, permission },
        })
    };
    known().ok_or_else(|| Error::Invalid(format!("an ACL on {:?} is of a kind that Kafka 4.1 does not have", texts[0])))
}
