//! The commands that control a running Ottla. Each is a thin client of one HTTP route.

mod broker;
mod client;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Args, Subcommand};
use serde::Serialize;

use self::client::{Client, Url};
use super::Failure;
use crate::http::{HEALTH, Health};

#[derive(Subcommand)]
pub(super) enum Control {
    /// Exit 0 if the cluster serves
    Health(Common),
    /// List the brokers of a running cluster, or make one fail
    Broker {
        #[command(flatten)]
        common: Common,
        #[command(subcommand)]
        command: broker::Command,
    },
}

#[derive(Args)]
#[command(about = None, long_about = None)]
pub(super) struct Common {
    /// The cluster's HTTP API [default: OTTLA_URL, then the Ottla running on ./.ottla, then http://127.0.0.1:9080]
    #[arg(long, global = true)]
    url: Option<Url>,

    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

pub(super) fn control(command: Control) -> Result<ExitCode, Failure> {
    match command {
        Control::Health(common) => {
            let client = Client::find(common.url.clone())?;
            common.print(&client.get::<Health>(HEALTH)?, |_| format!("{} is serving", client.url))
        }
        Control::Broker { common, command } => broker::run(command, &Client::find(common.url.clone())?, &common),
    }
}

impl Common {
    fn print<T: Serialize>(&self, answer: &T, for_people: impl FnOnce(&T) -> String) -> Result<ExitCode, Failure> {
        let text = if self.json { serde_json::to_string(answer).map_err(Failure::new)? } else { for_people(answer) };
        match writeln!(io::stdout(), "{text}") {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::new(format!("cannot print: {error}")))
            }
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}
