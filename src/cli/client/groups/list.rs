//! `--list`.

use kafka_protocol::messages::ListGroupsRequest;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use serde_json::json;

use super::Flags;
use crate::cli::client::error::{Error, Result, check};
use crate::cli::client::java;
use crate::cli::client::net::{CONSUMER_PROTOCOL, Session, To};
use crate::cli::client::output::{Output, row, widest};

const STATES: &[&str] =
    &["PreparingRebalance", "CompletingRebalance", "Stable", "Dead", "Empty", "Assigning", "Reconciling"];
const TYPES: &[&str] = &["Classic", "Consumer"];

pub(super) fn list(flags: &Flags, session: &mut Session, output: &mut Output) -> Result<()> {
    let (states, types) = (chosen("--state", &flags.state, STATES)?, chosen("--type", &flags.kind, TYPES)?);
    let groups = consumer_groups(session)?;
    let rows = groups
        .iter()
        .map(|it| [it.group_id.as_str(), spelling(&it.group_type, TYPES), spelling(&it.group_state, STATES)]);
    let allows = |chosen: &[&str], value: &str| chosen.is_empty() || chosen.contains(&value);
    let rows = Vec::from_iter(rows.filter(|[_, kind, state]| allows(&types, kind) && allows(&states, state)));

    let text: String = if flags.kind.is_none() && flags.state.is_none() {
        rows.iter().map(|[group, ..]| format!("{group}\n")).collect()
    } else {
        let widths = [widest(15, rows.iter().map(|[group, ..]| group)) + 10, 20, 20];
        let line = |&[group, kind, state]: &[&str; 3]| {
            let cells = [Some(group), flags.kind.as_ref().map(|_| kind), flags.state.as_ref().map(|_| state)];
            row(&widths, &Vec::from_iter(cells.into_iter().flatten()))
        };
        [["GROUP", "TYPE", "STATE"]].iter().chain(&rows).map(line).collect()
    };
    let json = rows.iter().map(|[group, kind, state]| json!({"group": group, "type": kind, "state": state}));
    output.report(&Vec::from_iter(json), text)
}

/// Leaves out the groups of Connect and the like.
pub(super) fn consumer_groups(session: &mut Session) -> Result<Vec<ListedGroup>> {
    let mut groups = listings(session)?;
    groups.retain(|group| ["", CONSUMER_PROTOCOL].contains(&group.protocol_type.as_str()));
    Ok(groups)
}

/// The groups of all brokers, in the order of Kafka's tools.
pub(in crate::cli::client) fn listings(session: &mut Session) -> Result<Vec<ListedGroup>> {
    let mut groups = session.retrying(|session| {
        let mut groups = Vec::new();
        for broker in session.metadata(Some(&[]), false)?.brokers {
            let response = session.call(To::Broker(broker.node_id.0), &ListGroupsRequest::default())?;
            check(response.error_code)?;
            groups.extend(response.groups);
        }
        Ok(groups)
    })?;
    groups = java::by_name(groups, |group| &group.group_id);
    // A group whose coordinator moved meanwhile has been listed twice.
    let mut seen = std::collections::BTreeSet::new();
    groups.retain(|group| seen.insert(group.group_id.clone()));
    Ok(groups)
}

fn chosen(flag: &str, list: &Option<String>, known: &[&'static str]) -> Result<Vec<&'static str>> {
    let find = |word: &str| match spelling(word.trim(), known) {
        "Unknown" => Err(Error::Invalid(format!("{flag} cannot be {word:?}: choose from {}", known.join(", ")))),
        spelling => Ok(spelling),
    };
    list.as_deref().unwrap_or_default().split_terminator(',').map(find).collect()
}

fn spelling(word: &str, known: &[&'static str]) -> &'static str {
    known.iter().find(|known| known.eq_ignore_ascii_case(word)).unwrap_or(&"Unknown")
}
