//! The commands that control a running Ottla. Each is a thin client of one HTTP route.

mod broker;
mod discovery;
mod fault;
mod http_client;
mod wait;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde::Serialize;

use self::discovery::ClusterTarget;
use self::http_client::{HttpClient, Url, encode_path_segment};
use super::command_output::print;
use super::{Failure, findings, schema_registry};
use crate::config::{ConfigError, printable};
use crate::fault::HumanDuration;
use crate::http::{DEFAULT_TIMEOUT, Expired, HEALTH, Health, Nothing, Reset, SNAPSHOT, Snapshot};

/// The timeout of operations whose duration grows with the data: clean, snapshot and reset.
const DATA_OPERATION_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// Makes the help list the common flags after a command's own.
const COMMON_FLAGS_DISPLAY_ORDER: usize = 100;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Control {
    /// Exit 0 if the cluster serves
    Health(ControlFlags),
    /// Wait for the cluster, a topic or a group, in place of a sleep
    Wait {
        #[command(flatten)]
        common: ControlFlags,
        /// Give up after this long, and say what was seen instead
        #[arg(long, value_name = "DURATION", global = true, default_value_t = DEFAULT_TIMEOUT)]
        timeout: HumanDuration,
        #[command(subcommand)]
        command: wait::Command,
    },
    /// List the brokers of a running cluster, or make one fail
    Broker {
        #[command(flatten)]
        common: ControlFlags,
        #[command(subcommand)]
        command: broker::Command,
    },
    /// Make requests fail, come late or lose their replies
    Fault {
        #[command(flatten)]
        common: ControlFlags,
        #[command(subcommand)]
        command: fault::Command,
    },
    /// Time out dead group members, or a transaction, now
    Expire {
        #[command(flatten)]
        common: ControlFlags,
        #[command(subcommand)]
        command: Expire,
    },
    /// Roll a topic's segments, and run retention and compaction now
    Clean {
        #[command(flatten)]
        common: ControlFlags,
        topic: String,
    },
    /// Write a consistent copy of everything, for --restore
    Snapshot {
        #[command(flatten)]
        common: ControlFlags,
        /// It must be missing or empty
        #[arg(value_name = "DIR")]
        directory: PathBuf,
    },
    /// Delete topics, groups, transactions, faults and findings, then apply --topic or --restore again
    Reset {
        #[command(flatten)]
        common: ControlFlags,
        /// Confirm it for a cluster that keeps its data across restarts
        #[arg(long)]
        yes: bool,
    },
    /// Show what the cluster has seen its clients do wrong, with the remedies
    Insights(ControlFlags),
}

#[derive(Subcommand)]
pub(super) enum Expire {
    /// Time out the members whose connections have closed
    Group { name: String },
    /// Time out a transactional id's open transaction
    Transaction { id: String },
}

#[derive(Args)]
pub(super) struct ControlFlags {
    /// The cluster's HTTP API [default: OTTLA_URL, then the Ottla running on ./.ottla, then (but for reset)
    /// http://127.0.0.1:9080 if that cluster is ephemeral or was started in this directory]
    #[arg(long, global = true, display_order = COMMON_FLAGS_DISPLAY_ORDER)]
    url: Option<Url>,

    /// Print JSON
    #[arg(long, global = true, display_order = COMMON_FLAGS_DISPLAY_ORDER)]
    json: bool,
}

pub(super) fn control(command: Control) -> Result<ExitCode, Failure> {
    match command {
        Control::Health(common) if common.url.is_none() && schema_registry::replaces_broker(false)? => {
            let url = schema_registry::check_health()?;
            common.print(&Nothing {}, |_| format!("{url} is serving"))
        }
        Control::Health(common) => {
            let client = common.target()?.unchecked();
            common.print(&client.get::<Health>(HEALTH)?, |_| format!("{} is serving", client.url))
        }
        Control::Wait { common, timeout, command } => wait::run(command, timeout, &common),
        Control::Broker { common, command } => broker::run(command, &common.client()?, &common),
        Control::Fault { common, command } => fault::run(command, &common.client()?, &common),
        Control::Expire { common, command } => expire(command, &common),
        Control::Clean { common, topic } => {
            let route = format!("/v1/topics/{}/clean", encode_path_segment(&topic));
            let response: Nothing =
                common.client()?.with_operation_timeout(DATA_OPERATION_TIMEOUT).post(&route, &Nothing {})?;
            common.print(&response, |_| format!("cleaned {topic}"))
        }
        Control::Snapshot { common, directory } => {
            let directory =
                std::path::absolute(directory).map_err(|error| ConfigError::new(format!("DIR: {error}")))?;
            let response = common
                .client()?
                .with_operation_timeout(DATA_OPERATION_TIMEOUT)
                .post(SNAPSHOT, &Snapshot { directory })?;
            common.print(&response, |written: &Snapshot| printable(&format!("wrote {}", written.directory.display())))
        }
        Control::Reset { common, yes } => reset(yes, &common),
        Control::Insights(common) => {
            common.print(&common.client()?.get("/v1/insights")?, |found: &Vec<_>| findings::describe(found))
        }
    }
}

fn expire(command: Expire, common: &ControlFlags) -> Result<ExitCode, Failure> {
    let (route, what) = match command {
        Expire::Group { name } => (format!("/v1/groups/{}/expire", encode_path_segment(&name)), "member(s)"),
        Expire::Transaction { id } => {
            (format!("/v1/transactions/{}/expire", encode_path_segment(&id)), "transaction(s)")
        }
    };
    common.print(&common.client()?.post(&route, &Nothing {})?, |response: &Expired| {
        format!("{} {what} timed out", response.expired)
    })
}

/// Resets the cluster. Never falls back to the default address: even an ephemeral cluster there may be another
/// project's, in the middle of a test.
fn reset(yes: bool, common: &ControlFlags) -> Result<ExitCode, Failure> {
    let target = common.target()?;
    if matches!(target, ClusterTarget::DefaultAddress(_)) {
        return Err(Failure::usage(
            "no Ottla is running on ./.ottla, and reset does not guess: give --url or OTTLA_URL",
        ));
    }
    let client = target.connect(http_client::REQUEST_TIMEOUT)?.with_operation_timeout(DATA_OPERATION_TIMEOUT);
    common.print(&client.post::<Nothing>("/v1/reset", &Reset { yes })?, |_| format!("reset {}", client.url))
}

impl ControlFlags {
    fn target(&self) -> Result<ClusterTarget, ConfigError> {
        ClusterTarget::find(self.url.clone())
    }

    fn client(&self) -> Result<HttpClient, Failure> {
        self.target()?.connect(http_client::REQUEST_TIMEOUT)
    }

    fn print<T: Serialize>(&self, response: &T, for_people: impl FnOnce(&T) -> String) -> Result<ExitCode, Failure> {
        let text =
            if self.json { serde_json::to_string(response).map_err(Failure::new)? } else { for_people(response) };
        print(format!("{text}\n"))
    }
}

fn table<const COLUMNS: usize>(heading: [&str; COLUMNS], rows: impl Iterator<Item = [String; COLUMNS]>) -> String {
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; COLUMNS]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
