//! The quotas of users, clients and addresses.

use std::collections::BTreeMap;

use kafka_protocol::messages::alter_client_quotas_request::{self as alteration, OpData};
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData};
use kafka_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};
use serde_json::{Value, json};

use super::{Change, Kind, Part, credentials};
use crate::cli::client::error::{Error, Result, check_with};
use crate::cli::client::java;
use crate::cli::client::net::{Session, To, text};
use crate::cli::client::output::{Output, joined};
use crate::wire::java_hash;

/// How a filter matches a name.
const EXACTLY: i8 = 0;
const THE_DEFAULT: i8 = 1;
const ANY: i8 = 2;

/// Each type of entity on the wire and in print, in the order of print.
const TYPES: [(&str, &str); 3] = [("user", "user-principal"), ("client-id", "client-id"), ("ip", "ip")];

pub(super) fn describe(session: &mut Session, entity: &[Part], output: &mut Output) -> Result<()> {
    let entries = matching(session, entity)?;
    let room = entries.len();
    let mut reports = Vec::from_iter(java::in_map_order(entries, room, entity_hash).iter().map(report));
    if let [Part { kind: Kind::Users, name }] = entity
        && *name != Some("")
    {
        reports.extend(credentials::describe(session, *name)?);
    }
    let (json, text): (Vec<Value>, String) = reports.into_iter().unzip();
    output.report(&json, text)
}

pub(super) fn alter(session: &mut Session, entity: &[Part], change: &Change) -> Result<()> {
    let current = matching(session, entity)?;
    change.check_deletions(|name| current.iter().flat_map(|entry| &entry.values).any(|quota| quota.key == *name))?;

    let additions = change.added.iter().map(|(name, value)| match value.parse() {
        Ok(value) => Ok(OpData::default().with_key(text(name)).with_value(value)),
        Err(_) => Err(Error::Invalid(format!("Cannot parse quota configuration value for {name}: {value}"))),
    });
    let deletions = change.deleted.iter().map(|name| Ok(OpData::default().with_key(text(name)).with_remove(true)));
    let parts = entity.iter().map(|part| {
        alteration::EntityData::default()
            .with_entity_type(text(part.wire_type()))
            .with_entity_name(part.own_name().map(text))
    });
    let entry = alteration::EntryData::default()
        .with_entity(parts.collect())
        .with_ops(additions.chain(deletions).collect::<Result<_>>()?);
    session.ask(To::Any, &AlterClientQuotasRequest::default().with_entries(vec![entry]), |response| {
        response.entries.iter().try_for_each(|entry| check_with(entry.error_code, &entry.error_message))
    })
}

fn matching(session: &mut Session, entity: &[Part]) -> Result<Vec<EntryData>> {
    let components = entity.iter().map(|part| {
        let rule = match part.name {
            None => ANY,
            Some("") => THE_DEFAULT,
            Some(_) => EXACTLY,
        };
        ComponentData::default()
            .with_entity_type(text(part.wire_type()))
            .with_match_type(rule)
            .with_match(part.own_name().map(text))
    });
    let request = DescribeClientQuotasRequest::default().with_components(components.collect()).with_strict(true);
    session.ask(To::Any, &request, |it| {
        check_with(it.error_code, &it.error_message).map(|()| it.entries.unwrap_or_default())
    })
}

fn report(entry: &EntryData) -> (Value, String) {
    let parts = TYPES.iter().filter_map(|(wire, printed)| {
        Some(match &entry.entity.iter().find(|part| part.entity_type == **wire)?.entity_name {
            Some(name) => format!("{printed} '{name}'"),
            None => format!("the default {printed}"),
        })
    });
    let quotas = java::in_map_order(&entry.values, entry.values.len(), |quota| java_hash(&quota.key));
    let quotas = joined(quotas.iter().map(|quota| format!("{}={}", quota.key, java::decimal(quota.value))), ", ");
    let json = json!({
        "entity": BTreeMap::from_iter(entry.entity.iter().map(|part| (part.entity_type.as_str(), part.entity_name.as_deref()))),
        "quotas": BTreeMap::from_iter(entry.values.iter().map(|quota| (quota.key.as_str(), quota.value))),
    });
    (json, format!("Quota configs for {} are {quotas}\n", joined(parts, ", ")))
}

fn entity_hash(entry: &EntryData) -> i32 {
    let hash = |part: &EntityData| java_hash(&part.entity_type) ^ part.entity_name.as_deref().map_or(0, java_hash);
    entry.entity.iter().map(hash).fold(31, i32::wrapping_add)
}

impl Part<'_> {
    fn wire_type(&self) -> &'static str {
        if self.kind == Kind::Clients { "client-id" } else { self.kind.singular() }
    }

    fn own_name(&self) -> Option<&str> {
        self.name.filter(|name| !name.is_empty())
    }
}
