//! The commands that health checks and init containers call: `kafka-broker-api-versions`, `kafka-cluster` and `cub`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use clap::Subcommand;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::protocol::VersionRange;
use serde_json::json;

use super::common_flags::{HOOKS, addresses};
use super::{CommonFlags, RegistryClient};
use crate::cli::command_error::CommandResult;
use crate::cli::command_output::{Output, joined};
use crate::cli::tools::properties::load_properties;
use crate::client::{ClientError, ClientProperties, CommonClientConfig, NetworkClient, Result};
use crate::config::Address;
use crate::release::KafkaVersion;

const RETRY_BACKOFF: Duration = Duration::from_millis(100);
/// The API keys that only controllers serve.
const CONTROLLER_APIS: &[i16] = &[52, 53, 54, 56, 58, 59, 62, 63, 67, 70, 73, 82];

pub(super) fn api_versions(common: &CommonFlags, output: &mut Output) -> CommandResult<()> {
    let mut client = common.admin_client()?;
    let mut brokers = client.describe_cluster()?.brokers;
    brokers.sort_by_key(|broker| broker.node_id);
    let mut reports = Vec::new();
    let mut text = String::new();
    for broker in brokers {
        let id = broker.node_id.0;
        let host = broker.host.as_str();
        let port = broker.port;
        let rack = broker.rack.as_deref();
        let mut report = json!({"id": id, "host": host, "port": port, "rack": rack});
        text += &format!("{host}:{port} (id: {id} rack: {} isFenced: false) -> ", rack.unwrap_or("null"));
        match client.api_versions_of(id) {
            Ok(apis) => {
                let entry =
                    |api: &ApiVersion| json!({"key": api.api_key, "min": api.min_version, "max": api.max_version});
                report["apis"] = apis.iter().map(entry).collect();
                text += &format!("(\n\t{}\n)\n", joined(api_lines(&apis).values(), ",\n\t"));
            }
            Err(error) => {
                report["error"] = error.to_string().into();
                text += &format!("ERROR: {error}\n");
            }
        }
        reports.push(report);
    }
    output.report(&reports, text)
}

/// Returns a line for each API that the broker supports, and for each broker API of the newest Kafka that it does not.
fn api_lines(apis: &[ApiVersion]) -> BTreeMap<i16, String> {
    let [.., newest] = KafkaVersion::ALL;
    let in_crate = ApiKey::iter().map(|api| (api as i16, (format!("{api:?}"), api.valid_versions())));
    let in_newest = newest.apis().map(|(key, name)| {
        let (min, max) = newest.api_versions(key).into_inner();
        (key, (name.to_owned(), VersionRange { min, max }))
    });
    let known: BTreeMap<_, _> = in_crate.chain(in_newest).collect();
    let expected = known.iter().filter(|(key, _)| !CONTROLLER_APIS.contains(key));
    let absent = expected.map(|(key, (name, _))| (*key, format!("{name}({key}): UNSUPPORTED")));
    let present = apis.iter().map(|&ApiVersion { api_key: key, min_version: min, max_version: max, .. }| {
        let range = if min == max { min.to_string() } else { format!("{min} to {max}") };
        let line = match known.get(&key) {
            None => format!("UNKNOWN({key}): {range}"),
            Some((name, ours)) if ours.max < min => format!("{name}({key}): {range} [unusable: node too new]"),
            Some((name, ours)) if max < ours.min => format!("{name}({key}): {range} [unusable: node too old]"),
            Some((name, ours)) => format!("{name}({key}): {range} [usable: {}]", max.min(ours.max)),
        };
        (key, line)
    });
    let mut lines = BTreeMap::from_iter(absent);
    lines.extend(present);
    lines
}

#[derive(Subcommand)]
pub(in crate::cli) enum Cluster {
    /// Print the cluster's id
    #[command(
        infer_long_args = true,
        mut_arg("bootstrap_server", |flag| flag.short('b')),
        mut_arg("command_config", |flag| flag.short('c').visible_alias("config")),
    )]
    ClusterId(CommonFlags),
}

impl Cluster {
    pub(super) fn run(&self, output: &mut Output) -> CommandResult<()> {
        let Self::ClusterId(common) = self;
        let id = common.admin_client()?.describe_cluster()?.cluster_id;
        let text = match &id {
            Some(id) => format!("Cluster ID: {id}\n"),
            None => "No cluster ID found. The Kafka version is probably too old.\n".to_owned(),
        };
        output.report(&json!({"cluster_id": id.as_deref()}), text)
    }
}

#[derive(Subcommand)]
#[expect(clippy::enum_variant_names, reason = "they are the names of cub's commands")]
pub(in crate::cli) enum Cub {
    /// Wait until a cluster has enough live brokers
    KafkaReady {
        expected_brokers: usize,
        /// In seconds
        timeout: u32,
        /// Brokers of the cluster [default: OTTLA_BOOTSTRAP, or 127.0.0.1:9092]
        #[arg(short, long = "bootstrap_broker_list", value_name = "HOST:PORT,...")]
        bootstrap_broker_list: Option<String>,
        #[arg(short, long = "zookeeper_connect", hide = true)]
        zookeeper_connect: Option<String>,
        /// A file of client properties
        #[arg(short, long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// In place of the security.protocol in the file
        #[arg(short, long)]
        security_protocol: Option<String>,
    },
    /// Wait until one of ZooKeeper's addresses accepts a connection
    ZkReady {
        /// HOST:PORT,..., and perhaps a path
        connect_string: String,
        /// In seconds
        timeout: u32,
    },
    /// Wait until a schema registry answers
    SrReady {
        host: String,
        port: u16,
        /// In seconds
        timeout: u32,
        /// A user to log in as
        #[arg(long, requires = "password")]
        username: Option<String>,
        #[arg(long, requires = "username")]
        password: Option<String>,
    },
}

impl Cub {
    pub(super) fn run(&self) -> Result<()> {
        let (Self::KafkaReady { timeout, .. } | Self::ZkReady { timeout, .. } | Self::SrReady { timeout, .. }) = self;
        let timeout_property =
            [format!("default.api.timeout.ms={}", Duration::from_secs((*timeout).max(1).into()).as_millis())];
        match self {
            Self::KafkaReady {
                expected_brokers,
                bootstrap_broker_list,
                zookeeper_connect,
                config,
                security_protocol,
                ..
            } => {
                let bootstrap_server = bootstrap_broker_list.clone();
                let zookeeper = zookeeper_connect.clone();
                let mut properties = load_properties(config.as_deref(), &timeout_property)?;
                properties.set("security.protocol", security_protocol.as_ref());
                await_brokers(
                    CommonFlags { bootstrap_server, zookeeper, ..CommonFlags::default() }.client(properties)?,
                    *expected_brokers,
                )
            }
            Self::ZkReady { connect_string, .. } => {
                await_port(connect_string, load_properties(None, &timeout_property)?)
            }
            Self::SrReady { host, port, timeout, username, password } => {
                let login =
                    username.as_ref().zip(password.as_ref()).map(|(name, password)| format!("{name}:{password}"));
                await_registry(
                    &Address { host: host.clone(), port: *port },
                    login,
                    Duration::from_secs((*timeout).max(1).into()),
                )
            }
        }
    }
}

fn await_brokers(mut client: NetworkClient, expected: usize) -> Result<()> {
    client.with_retries(|client| match client.broker_metadata()?.brokers.len() {
        found if found < expected => {
            Err(ClientError::Unavailable(format!("expected {expected} brokers, and found {found}")))
        }
        _ => Ok(()),
    })
}

fn await_registry(address: &Address, login: Option<String>, timeout: Duration) -> Result<()> {
    let began = Instant::now();
    let registry =
        RegistryClient::new(format!("http://{address}").parse().map_err(ClientError::invalid)?, login, timeout)?;
    loop {
        match registry.check() {
            Err(_) if began.elapsed() < timeout => thread::sleep(RETRY_BACKOFF),
            outcome => return outcome,
        }
    }
}

fn await_port(connect_string: &str, mut properties: ClientProperties) -> Result<()> {
    let servers = addresses(connect_string.split('/').next().unwrap_or_default())?;
    NetworkClient::new(CommonClientConfig::from_properties(servers, &mut properties, HOOKS)?).with_retries(|client| {
        match client.is_reachable() {
            true => Ok(()),
            false => Err(ClientError::Unavailable(format!("nothing accepts connections at {connect_string}"))),
        }
    })
}
