//! The commands that control a running Ottla. Each is a thin client of one HTTP route.

mod broker;
mod client;
mod discovery;
mod fault;
mod wait;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde::Serialize;

use self::client::{Client, Url, segment};
use self::discovery::Target;
use super::client::print;
use super::{Failure, findings};
use crate::config::{ConfigError, printable};
use crate::fault::Span;
use crate::http::{DEFAULT_TIMEOUT, Expired, HEALTH, Health, Nothing, Reset, SNAPSHOT, Snapshot};

/// For work that takes as long as the data is large.
const PATIENCE_WITH_DATA: Duration = Duration::from_secs(60 * 60);
/// The place of the common flags in a command's help.
const AFTER_A_COMMANDS_OWN: usize = 100;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Control {
    /// Exit 0 if the cluster serves
    Health(Common),
    /// Wait for the cluster, a topic or a group, in place of a sleep
    Wait {
        #[command(flatten)]
        common: Common,
        /// Give up after this long, and say what was seen instead
        #[arg(long, value_name = "DURATION", global = true, default_value_t = DEFAULT_TIMEOUT)]
        timeout: Span,
        #[command(subcommand)]
        command: wait::Command,
    },
    /// List the brokers of a running cluster, or make one fail
    Broker {
        #[command(flatten)]
        common: Common,
        #[command(subcommand)]
        command: broker::Command,
    },
    /// Make requests fail, come late or lose their replies
    Fault {
        #[command(flatten)]
        common: Common,
        #[command(subcommand)]
        command: fault::Command,
    },
    /// Time out dead group members, or a transaction, now
    Expire {
        #[command(flatten)]
        common: Common,
        #[command(subcommand)]
        command: Expire,
    },
    /// Roll a topic's segments, and run retention and compaction now
    Clean {
        #[command(flatten)]
        common: Common,
        topic: String,
    },
    /// Write a consistent copy of everything, for --restore
    Snapshot {
        #[command(flatten)]
        common: Common,
        /// It must be missing or empty
        #[arg(value_name = "DIR")]
        directory: PathBuf,
    },
    /// Delete topics, groups, transactions, faults and findings, then apply --topic or --restore again
    Reset {
        #[command(flatten)]
        common: Common,
        /// Confirm it for a cluster that keeps its data across restarts
        #[arg(long)]
        yes: bool,
    },
    /// Show what the cluster has seen its clients do wrong, with the remedies
    Insights(Common),
}

#[derive(Subcommand)]
pub(super) enum Expire {
    /// Time out the members whose connections have closed
    Group { name: String },
    /// Time out a transactional id's open transaction
    Transaction { id: String },
}

#[derive(Args)]
pub(super) struct Common {
    /// The cluster's HTTP API [default: OTTLA_URL, then the Ottla running on ./.ottla, then (but for reset)
    /// http://127.0.0.1:9080 if that cluster is ephemeral or was started in this directory]
    #[arg(long, global = true, display_order = AFTER_A_COMMANDS_OWN)]
    url: Option<Url>,

    /// Print JSON
    #[arg(long, global = true, display_order = AFTER_A_COMMANDS_OWN)]
    json: bool,
}

pub(super) fn control(command: Control) -> Result<ExitCode, Failure> {
    match command {
        Control::Health(common) => {
            let client = common.target()?.unchecked();
            common.print(&client.get::<Health>(HEALTH)?, |_| format!("{} is serving", client.url))
        }
        Control::Wait { common, timeout, command } => wait::run(command, timeout, &common),
        Control::Broker { common, command } => broker::run(command, &common.client()?, &common),
        Control::Fault { common, command } => fault::run(command, &common.client()?, &common),
        Control::Expire { common, command } => expire(command, &common),
        Control::Clean { common, topic } => {
            let route = format!("/v1/topics/{}/clean", segment(&topic));
            let answer: Nothing = common.client()?.waiting(PATIENCE_WITH_DATA).post(&route, &Nothing {})?;
            common.print(&answer, |_| format!("cleaned {topic}"))
        }
        Control::Snapshot { common, directory } => {
            let directory =
                std::path::absolute(directory).map_err(|error| ConfigError::new(format!("DIR: {error}")))?;
            let answer = common.client()?.waiting(PATIENCE_WITH_DATA).post(SNAPSHOT, &Snapshot { directory })?;
            common.print(&answer, |written: &Snapshot| printable(&format!("wrote {}", written.directory.display())))
        }
        Control::Reset { common, yes } => reset(yes, &common),
        Control::Insights(common) => {
            common.print(&common.client()?.get("/v1/insights")?, |found: &Vec<_>| findings::describe(found))
        }
    }
}

fn expire(command: Expire, common: &Common) -> Result<ExitCode, Failure> {
    let (route, what) = match command {
        Expire::Group { name } => (format!("/v1/groups/{}/expire", segment(&name)), "member(s)"),
        Expire::Transaction { id } => (format!("/v1/transactions/{}/expire", segment(&id)), "transaction(s)"),
    };
    common.print(&common.client()?.post(&route, &Nothing {})?, |answer: &Expired| {
        format!("{} {what} timed out", answer.expired)
    })
}

/// Even an ephemeral cluster at the default address may be another project's, and in the middle of a test.
fn reset(yes: bool, common: &Common) -> Result<ExitCode, Failure> {
    let target = common.target()?;
    if matches!(target, Target::Guessed(_)) {
        return Err(Failure::misuse(
            "no Ottla is running on ./.ottla, and reset does not guess: give --url or OTTLA_URL",
        ));
    }
    let client = target.connect(client::TIMEOUT)?.waiting(PATIENCE_WITH_DATA);
    common.print(&client.post::<Nothing>("/v1/reset", &Reset { yes })?, |_| format!("reset {}", client.url))
}

impl Common {
    fn target(&self) -> Result<Target, ConfigError> {
        Target::find(self.url.clone())
    }

    fn client(&self) -> Result<Client, Failure> {
        self.target()?.connect(client::TIMEOUT)
    }

    fn print<T: Serialize>(&self, answer: &T, for_people: impl FnOnce(&T) -> String) -> Result<ExitCode, Failure> {
        let text = if self.json { serde_json::to_string(answer).map_err(Failure::new)? } else { for_people(answer) };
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
