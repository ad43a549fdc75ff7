//! `ottla broker ...`

use std::process::ExitCode;

use clap::Subcommand;

use super::{Client, Common, Failure};
use crate::cluster::BrokerStatus;
use crate::config::printable;
use crate::http::{Action, Leadership};

#[derive(Subcommand)]
pub(in crate::cli) enum Command {
    /// Show every broker, up or down
    List,
    /// Stop a broker in order: its partitions get other leaders first
    Stop { id: i32 },
    /// End a broker abruptly: sockets close, requests get no reply, and only its files remain
    Crash { id: i32 },
    /// Start a broker that is down, and wait until it has caught up
    Start { id: i32 },
    /// Stop a broker's copying from leaders; it still serves clients
    Stall { id: i32 },
    /// Let a stalled broker copy again
    Resume { id: i32 },
    /// Make a broker the leader of a partition of which it is an in-sync replica
    Lead {
        id: i32,
        #[arg(long, value_name = "T")]
        topic: String,
        #[arg(long, value_name = "N")]
        partition: i32,
    },
}

pub(super) fn run(command: Command, client: &Client, common: &Common) -> Result<ExitCode, Failure> {
    let (id, action) = match command {
        Command::List => return common.print(&client.get::<Vec<_>>("/v1/brokers")?, |brokers| table(brokers)),
        Command::Stop { id } => (id, Action::Stop),
        Command::Crash { id } => (id, Action::Crash),
        Command::Start { id } => (id, Action::Start),
        Command::Stall { id } => (id, Action::Stall),
        Command::Resume { id } => (id, Action::Resume),
        Command::Lead { id, topic, partition } => (id, Action::Lead(Leadership { topic, partition })),
    };
    let leadership = if let Action::Lead(leadership) = &action { Some(leadership) } else { None };
    let broker: BrokerStatus = client.post(&format!("/v1/brokers/{id}/{}", action.name()), &leadership)?;
    common.print(&broker, |broker| match leadership {
        Some(Leadership { topic, partition }) => format!("broker {id} leads {topic}-{partition}"),
        None => format!("broker {id}: {}", state(broker)),
    })
}

fn table(brokers: &[BrokerStatus]) -> String {
    let text = |text: &Option<String>| text.as_deref().map_or("-".to_owned(), printable);
    let row = |it: &BrokerStatus| {
        let [leads, replicas, in_sync] = [it.leads, it.replicas, it.in_sync].map(|count| count.to_string());
        [it.id.to_string(), state(it), text(&it.address), text(&it.rack), leads, replicas, in_sync]
    };
    let heading = ["ID", "STATE", "ADDRESS", "RACK", "LEADS", "REPLICAS", "IN-SYNC"].map(str::to_owned);
    let rows: Vec<_> = [heading].into_iter().chain(brokers.iter().map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &[String; 7]| {
        let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column)));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn state(broker: &BrokerStatus) -> String {
    format!("{:?}", broker.state).to_lowercase()
}
