//! The flags that all the tools have, and how a tool finds its cluster.

use std::path::PathBuf;

use clap::Args;

use crate::cli::command_output::{joined, warn};
use crate::cli::environment;
use crate::cli::tools::properties::{load_properties, report_unused};
use crate::client::{
    ApplicationHooks, ClientError, ClientProperties, CommonClientConfig, NetworkClient, Result, require,
};
use crate::config::Address;

/// Connects the client to this program's standard error and environment variables.
pub(in crate::cli) const HOOKS: ApplicationHooks = ApplicationHooks {
    warn: |message| warn(message),
    // `ottla run --tls` sets it for its command.
    default_ca_file: || environment::path("OTTLA_CA_FILE"),
    java_options: || Ok(environment::variable::<String>("KAFKA_OPTS")?.unwrap_or_default()),
    default_address_hint: "start a broker there, or name another with --bootstrap-server",
};

#[derive(Args, Default)]
pub(in crate::cli) struct CommonFlags {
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

impl CommonFlags {
    pub(super) fn properties(&self, assignments: &[String]) -> Result<ClientProperties> {
        load_properties(self.command_config.as_deref(), assignments)
    }

    /// Creates a client for a command that has no client properties besides `--command-config`. It connects at its
    /// first request.
    pub(super) fn admin_client(&self) -> Result<NetworkClient> {
        self.client(self.properties(&[])?)
    }

    /// Creates a client. Call it after all other properties have been taken, because it reports the rest as unused.
    pub(super) fn client(&self, mut properties: ClientProperties) -> Result<NetworkClient> {
        let in_file = properties.take_raw("bootstrap.servers");
        let bootstrap = match self.bootstrap_server.clone().or(in_file) {
            Some(list) => addresses(&list)?,
            None => match environment::variable::<String>("OTTLA_BOOTSTRAP")? {
                Some(list) => {
                    addresses(&list).map_err(|error| ClientError::Invalid(format!("OTTLA_BOOTSTRAP: {error}")))?
                }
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
        let config = CommonClientConfig::from_properties(bootstrap, &mut properties, HOOKS)?;
        report_unused(properties)?;
        Ok(NetworkClient::new(config))
    }
}

/// Parses a list of bootstrap servers. As in Kafka's clients, an address may start with a listener name, and an empty
/// or wildcard host means this machine.
pub(in crate::cli) fn addresses(list: &str) -> Result<Vec<Address>> {
    let parse = |entry: &str| {
        let address: Address = entry.split_once("://").map_or(entry, |(_, address)| address).parse()?;
        Ok(if address.is_wildcard() { Address { host: "localhost".to_owned(), ..address } } else { address })
    };
    let addresses: Vec<_> =
        list.split(',').filter(|entry| !entry.trim().is_empty()).map(parse).collect::<Result<_>>()?;
    require(!addresses.is_empty(), "the list of addresses is empty: write HOST:PORT, as in 127.0.0.1:9092")?;
    Ok(addresses)
}
