//! Clients of any Kafka cluster, with the flags of Kafka's own scripts.
//!
//! Standard output and the exit code are those of Kafka 4.1.2's tools, since scripts read them. So misuse exits with
//! 1 here, and not with 2. Standard error is for people, and has one line where Kafka has a stack trace.

mod acls;
mod configs;
mod consume;
mod error;
mod groups;
mod interrupt;
mod java;
mod net;
mod output;
mod probes;
mod produce;
mod properties;
mod scripts;
mod shared;
mod topics;

use std::process::ExitCode;

use clap::Subcommand;

use self::error::{Error, Result};
use self::output::Output;
pub(super) use self::scripts::Invocation;
use self::shared::Shared;
use super::Failure;
use crate::config::printable;

/// The release whose tools these commands stand in for. Scripts choose their flags by it.
const KAFKA_VERSION: &str = "4.1.2";

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Client {
    /// List, describe, create, grow and delete topics, as kafka-topics does
    Topics(Box<topics::Flags>),
    /// List, describe, reset and delete consumer groups, as kafka-consumer-groups does
    Groups(Box<groups::Flags>),
    /// Describe and alter configs and quotas, as kafka-configs does
    Configs(Box<configs::Flags>),
    /// List, add and remove ACLs, as kafka-acls does
    Acls(Box<acls::Flags>),
    /// Write the lines of standard input to a topic, as kafka-console-producer does
    Produce(Box<produce::Flags>),
    /// Print the records of topics, as kafka-console-consumer does
    Consume(Box<consume::Flags>),
    /// Print the API versions of each broker, as kafka-broker-api-versions does
    #[command(hide = true)]
    BrokerApiVersions(Shared),
    /// Print the cluster's id, as kafka-cluster does
    #[command(hide = true, subcommand)]
    Cluster(probes::Cluster),
    /// Wait for a service, as Confluent's cub does
    #[command(hide = true, subcommand)]
    Cub(probes::Cub),
}

pub(super) fn run(command: Client) -> Result<ExitCode, Failure> {
    let shared = command.shared();
    let mut output = Output::new(shared.is_some_and(|shared| shared.json));
    let outcome = match shared {
        Some(Shared { version: true, .. }) => output.line(KAFKA_VERSION),
        _ => command.run(&mut output),
    };
    finish(outcome, output)
}

/// Prints what another command has to say, and ends quietly if nobody reads it.
pub(super) fn print(bytes: impl AsRef<[u8]>) -> Result<ExitCode, Failure> {
    let mut output = Output::new(false);
    finish(output.write(bytes.as_ref()), output)
}

fn finish(outcome: Result<()>, mut output: Output) -> Result<ExitCode, Failure> {
    match outcome.and(output.flush()) {
        Ok(()) | Err(Error::OutputClosed) => Ok(ExitCode::SUCCESS),
        Err(Error::Exit(code)) => Ok(ExitCode::from(code)),
        Err(error) => Err(Failure::new(printable(&error.to_string()))),
    }
}

impl Client {
    fn run(&self, output: &mut Output) -> Result<()> {
        match self {
            Self::Topics(flags) => topics::run(flags, output),
            Self::Groups(flags) => groups::run(flags, output),
            Self::Configs(flags) => configs::run(flags, output),
            Self::Acls(flags) => acls::run(flags, output),
            Self::Produce(flags) => produce::run(flags, output),
            Self::Consume(flags) => consume::run(flags, output),
            Self::BrokerApiVersions(shared) => probes::api_versions(shared, output),
            Self::Cluster(command) => command.run(output),
            Self::Cub(command) => command.run(),
        }
    }

    fn shared(&self) -> Option<&Shared> {
        match self {
            Self::Topics(flags) => Some(&flags.shared),
            Self::Groups(flags) => Some(&flags.shared),
            Self::Configs(flags) => Some(&flags.shared),
            Self::Acls(flags) => Some(&flags.shared),
            Self::Produce(flags) => Some(&flags.shared),
            Self::Consume(flags) => Some(&flags.shared),
            Self::BrokerApiVersions(shared) | Self::Cluster(probes::Cluster::ClusterId(shared)) => Some(shared),
            Self::Cub(_) => None,
        }
    }
}
