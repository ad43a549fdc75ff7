//! `ottla fault ...`

use std::process::ExitCode;

use clap::{ArgGroup, Args, Subcommand};
use serde::Serialize;

use super::{ControlFlags, Failure, HttpClient, table};
use crate::config::printable;
use crate::fault::{AddedFault, Fault, HumanDuration};

const ROUTE: &str = "/v1/faults";

#[derive(Subcommand)]
pub(in crate::cli) enum Command {
    /// Put a fault in force, and print its id
    Add(Box<Flags>),
    /// Show the faults, with how often each has fired
    List,
    /// Remove one fault, or all
    Clear { id: Option<u64> },
}

/// Serializes as a [`Fault`].
#[derive(Args, Serialize)]
#[command(about = None, long_about = None)]
#[command(group(ArgGroup::new("action").required(true)), group(ArgGroup::new("count")))]
pub(in crate::cli) struct Flags {
    /// Only this API, such as Produce; for the registry, SchemaRegistry, RegisterSchema, LookUpSchema or GetSchema
    #[arg(long, value_name = "NAME", help_heading = "Match")]
    api: Option<String>,
    /// Only this topic; an error leaves the request's other topics alone
    #[arg(long, value_name = "T", help_heading = "Match")]
    topic: Option<String>,
    /// Only this partition
    #[arg(long, value_name = "N", help_heading = "Match")]
    partition: Option<i32>,
    /// Only this consumer group
    #[arg(long, value_name = "G", help_heading = "Match")]
    group: Option<String>,
    /// Only clients with this client.id
    #[arg(long, value_name = "C", help_heading = "Match")]
    client_id: Option<String>,
    /// Only requests to this broker
    #[arg(long, value_name = "ID", help_heading = "Match")]
    broker: Option<i32>,

    /// Answer with this Kafka error, such as NOT_LEADER_OR_FOLLOWER, or the registry's, such as 50001; the request has no effect
    #[arg(long, value_name = "NAME", group = "action", help_heading = "Action")]
    error: Option<String>,
    /// With --error, let the request take effect all the same
    #[arg(long, help_heading = "Action")]
    applied: bool,
    /// Hold the request back, as for 250ms or 30s
    #[arg(long, value_name = "DURATION", group = "action", help_heading = "Action")]
    delay: Option<HumanDuration>,
    /// Close the connection before the request takes effect
    #[arg(long, group = "action", help_heading = "Action")]
    disconnect: bool,
    /// Let the request take effect, then close the connection
    #[arg(long, group = "action", help_heading = "Action")]
    lose_reply: bool,

    /// Fire on the next N requests that match [default: 1]
    #[arg(long, value_name = "N", group = "count", help_heading = "Count")]
    times: Option<u64>,
    /// Fire until it is cleared
    #[arg(long, group = "count", help_heading = "Count")]
    always: bool,
    /// Fire on this share of the requests that match, such as 0.1
    #[arg(long, value_name = "P", group = "count", help_heading = "Count")]
    probability: Option<f64>,
}

pub(super) fn run(command: Command, client: &HttpClient, common: &ControlFlags) -> Result<ExitCode, Failure> {
    match command {
        Command::Add(flags) => common.print(&client.post(ROUTE, &flags)?, |added: &AddedFault| added.id.to_string()),
        Command::List => common.print(&client.get(ROUTE)?, |faults: &Vec<AddedFault>| {
            table(
                ["ID", "FIRED", "FAULT"],
                faults.iter().map(|it| [it.id.to_string(), it.fired.to_string(), as_flags(&it.fault)]),
            )
        }),
        Command::Clear { id: Some(id) } => {
            common.print(&client.delete(&format!("{ROUTE}/{id}"))?, |_: &AddedFault| format!("cleared fault {id}"))
        }
        Command::Clear { id: None } => {
            common.print(&client.delete(ROUTE)?, |all: &Vec<AddedFault>| format!("cleared {} fault(s)", all.len()))
        }
    }
}

/// Formats a fault as the flags of `ottla fault add` that would create it.
fn as_flags(fault: &Fault) -> String {
    let fields = serde_json::to_value(fault).ok().and_then(|json| json.as_object().cloned()).unwrap_or_default();
    let flags = fields.into_iter().filter_map(|(name, value)| {
        let flag = format!("--{}", name.replace('_', "-"));
        match value {
            serde_json::Value::Null | serde_json::Value::Bool(false) => None,
            serde_json::Value::Bool(true) => Some(flag),
            serde_json::Value::String(text) => Some(format!("{flag} {}", printable(&text))),
            number => Some(format!("{flag} {number}")),
        }
    });
    flags.collect::<Vec<_>>().join(" ")
}
