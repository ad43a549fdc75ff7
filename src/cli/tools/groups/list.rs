//! `--list`.

use std::collections::BTreeSet;

use kafka_protocol::messages::ListGroupsRequest;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use serde_json::json;

use super::Flags;
use crate::cli::command_error::CommandResult;
use crate::cli::command_output::Output;
use crate::cli::tools::table::{row, widest};
use crate::client::{CONSUMER_PROTOCOL, ClientError, Destination, NetworkClient, Result, check_error};
use crate::controller::OFFSETS_TOPIC;
use crate::coordinator::group::GroupState;
use crate::java::hash_map_order;
use crate::wire::ErrorCode;

const TYPES: &[&str] = &["Classic", "Consumer"];

pub(super) fn list(flags: &Flags, client: &mut NetworkClient, output: &mut Output) -> CommandResult<()> {
    let states = selected("--state", &flags.state, &state_names())?;
    let types = selected("--type", &flags.kind, TYPES)?;
    let groups = list_groups(client, |group| {
        let [_, kind, state] = cells(group);
        let allows = |selected: &[&str], value: &str| selected.is_empty() || selected.contains(&value);
        has_consumers(group) && allows(&types, kind) && allows(&states, state)
    })?;
    let rows = Vec::from_iter(groups.iter().map(cells));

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

/// Returns true for a group of consumers, and false for one of Kafka Connect or another protocol type.
pub(super) fn has_consumers(group: &ListedGroup) -> bool {
    ["", CONSUMER_PROTOCOL].contains(&group.protocol_type.as_str())
}

/// Lists the groups on all brokers for which `is_wanted` holds, in the order in which Kafka's tools print them.
pub(in crate::cli::tools) fn list_groups(
    client: &mut NetworkClient,
    is_wanted: impl Fn(&ListedGroup) -> bool,
) -> Result<Vec<ListedGroup>> {
    let mut groups = client.with_retries(|client| {
        let mut groups = Vec::new();
        for broker in client.broker_metadata()?.brokers {
            let response = match client.call(Destination::Broker(broker.node_id.0), &ListGroupsRequest::default()) {
                // A crashed broker stays in the metadata for some seconds. Skip it if its groups have already moved.
                Err(ClientError::Unavailable(_)) if coordinates_nothing(client, broker.node_id.0)? => continue,
                response => response?,
            };
            check_error(response.error_code)?;
            groups.extend(response.groups);
        }
        Ok(groups)
    })?;
    // A group is listed twice if its coordinator moved between the requests.
    let mut seen = BTreeSet::new();
    groups.retain(|group| is_wanted(group) && seen.insert(group.group_id.clone()));
    Ok(hash_map_order::sorted(groups, |group| &group.group_id))
}

/// Returns true if the broker leads no partition of `__consumer_offsets`. Returns false if the client is not authorized
/// to describe that topic.
fn coordinates_nothing(client: &mut NetworkClient, broker: i32) -> Result<bool> {
    let topics = client.topic_metadata(&[OFFSETS_TOPIC])?.topics;
    Ok(topics.iter().all(|topic| {
        let is_visible = [0, ErrorCode::UnknownTopicOrPartition.code()].contains(&topic.error_code);
        is_visible && topic.partitions.iter().all(|partition| partition.leader_id.0 != broker)
    }))
}

fn state_names() -> [&'static str; GroupState::OF_CONSUMER_GROUPS.len()] {
    GroupState::OF_CONSUMER_GROUPS.map(GroupState::name)
}

fn cells(group: &ListedGroup) -> [&str; 3] {
    [&group.group_id, canonical_name(&group.group_type, TYPES), canonical_name(&group.group_state, &state_names())]
}

fn selected(flag: &str, list: &Option<String>, known: &[&'static str]) -> Result<Vec<&'static str>> {
    let find = |word: &str| match canonical_name(word.trim(), known) {
        "Unknown" => Err(ClientError::Invalid(format!("{flag} cannot be {word:?}: choose from {}", known.join(", ")))),
        canonical_name => Ok(canonical_name),
    };
    list.as_deref().unwrap_or_default().split_terminator(',').map(find).collect()
}

fn canonical_name(word: &str, known: &[&'static str]) -> &'static str {
    known.iter().find(|known| known.eq_ignore_ascii_case(word)).unwrap_or(&"Unknown")
}
