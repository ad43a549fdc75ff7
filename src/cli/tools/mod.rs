//! The commands that stand in for Kafka's scripts, such as `kafka-topics`, with the same flags. They speak Kafka's
//! protocol through `crate::client`, so they work against any Kafka cluster.
//!
//! Standard output and the exit code match Kafka 4.1.2's tools, because scripts read them. So a usage error exits with
//! 1 here, not with 2. Standard error is for people, and has one line where Kafka prints a stack trace.

mod acls;
mod common_flags;
mod configs;
mod consume;
mod groups;
mod interrupt;
mod invocation;
mod java_compat;
mod probes;
mod produce;
mod properties;
mod registry_client;
mod table;
mod topics;

use std::process::ExitCode;

use clap::Subcommand;

use self::common_flags::CommonFlags;
pub(super) use self::common_flags::{HOOKS, addresses};
pub(super) use self::invocation::Invocation;
pub(super) use self::registry_client::RegistryClient;
use super::Failure;
use crate::cli::command_error::CommandResult;
use crate::cli::command_output::Output;

/// The Kafka release whose tools these commands follow. `--version` prints it, and scripts choose their flags by it.
const KAFKA_VERSION: &str = "4.1.2";

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Tool {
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
    BrokerApiVersions(CommonFlags),
    /// Print the cluster's id, as kafka-cluster does
    #[command(hide = true, subcommand)]
    Cluster(probes::Cluster),
    /// Wait for a service, as Confluent's cub does
    #[command(hide = true, subcommand)]
    Cub(probes::Cub),
}

pub(super) fn run(command: Tool) -> Result<ExitCode, Failure> {
    let common = command.common();
    let mut output = if common.is_some_and(|common| common.json) { Output::json() } else { Output::text() };
    let outcome = match common {
        Some(CommonFlags { version: true, .. }) => output.line(KAFKA_VERSION),
        _ => command.run(&mut output),
    };
    output.finish(outcome)
}

impl Tool {
    fn run(&self, output: &mut Output) -> CommandResult<()> {
        match self {
            Self::Topics(flags) => topics::run(flags, output),
            Self::Groups(flags) => groups::run(flags, output),
            Self::Configs(flags) => configs::run(flags, output),
            Self::Acls(flags) => acls::run(flags, output),
            Self::Produce(flags) => produce::run(flags, output),
            Self::Consume(flags) => consume::run(flags, output),
            Self::BrokerApiVersions(common) => probes::api_versions(common, output),
            Self::Cluster(command) => command.run(output),
            Self::Cub(command) => Ok(command.run()?),
        }
    }

    fn common(&self) -> Option<&CommonFlags> {
        match self {
            Self::Topics(flags) => Some(&flags.common),
            Self::Groups(flags) => Some(&flags.common),
            Self::Configs(flags) => Some(&flags.common),
            Self::Acls(flags) => Some(&flags.common),
            Self::Produce(flags) => Some(&flags.common),
            Self::Consume(flags) => Some(&flags.common),
            Self::BrokerApiVersions(common) | Self::Cluster(probes::Cluster::ClusterId(common)) => Some(common),
            Self::Cub(_) => None,
        }
    }
}
