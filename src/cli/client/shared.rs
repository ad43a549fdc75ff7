//! The flags that all the commands have, and how they find their cluster.

use std::path::PathBuf;

use clap::Args;

use super::error::require;
use super::net::{Session, Settings};
use super::output::{joined, warn};
use super::properties::Properties;
use super::{Error, Result};
use crate::cli::environment;
use crate::config::Address;

#[derive(Args, Default)]
pub(in crate::cli) struct Shared {
    /// Brokers of the cluster [default: OTTLA_BOOTSTRAP, or 127.0.0.1:9092]
    #[arg(long, alias = "broker-list", value_name = "HOST:PORT,...")]
    pub bootstrap_server: Option<String>,

    #[arg(long, hide = true)]
    pub zookeeper: Option<String>,

    /// A file of client properties
    #[arg(long, value_name = "FILE")]
    pub command_config: Option<PathBuf>,

    /// Use JSON in place of Kafka's text
    #[arg(long)]
    pub json: bool,

    /// Print the Kafka release whose tool this command follows
    #[arg(long, exclusive = true)]
    pub version: bool,
}

impl Shared {
    pub(super) fn properties(&self, assignments: &[String]) -> Result<Properties> {
        Properties::gather(self.command_config.as_deref(), assignments)
    }

    /// A session for a command that has no client properties of its own. It connects at its first request.
    pub(super) fn admin(&self) -> Result<Session> {
        self.session(self.properties(&[])?)
    }

    /// A session that takes the last of `properties`.
    pub(super) fn session(&self, mut properties: Properties) -> Result<Session> {
        let in_file = properties.text("bootstrap.servers");
        let bootstrap = match self.bootstrap_server.clone().or(in_file) {
            Some(list) => addresses(&list)?,
            None => match environment::variable::<String>("OTTLA_BOOTSTRAP")? {
                Some(list) => addresses(&list).map_err(|error| Error::Invalid(format!("OTTLA_BOOTSTRAP: {error}")))?,
                None => vec![Address::loopback(Address::KAFKA_PORT)],
            },
        };
        if self.zookeeper.is_some() {
            let brokers = joined(&bootstrap, ",");
            warn(format_args!(
                "ZooKeeper is not asked: using the broker at {brokers}; name another with --bootstrap-server or \
                 OTTLA_BOOTSTRAP"
            ));
        }
        let settings = Settings::take(bootstrap, &mut properties)?;
        properties.finish()?;
        Ok(Session::new(settings))
    }
}

/// Like Kafka's clients, it takes a listener's name before an address, and no host for this machine.
pub(super) fn addresses(list: &str) -> Result<Vec<Address>> {
    let parse = |entry: &str| {
        let address: Address = entry.split_once("://").map_or(entry, |(_, address)| address).parse()?;
        Ok(if address.is_wildcard() { Address { host: "localhost".to_owned(), ..address } } else { address })
    };
    let addresses: Vec<_> =
        list.split(',').filter(|entry| !entry.trim().is_empty()).map(parse).collect::<Result<_>>()?;
    require(!addresses.is_empty(), "the list of addresses is empty: write HOST:PORT, as in 127.0.0.1:9092")?;
    Ok(addresses)
}
