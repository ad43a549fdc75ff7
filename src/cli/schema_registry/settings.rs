//! The variables of `confluentinc/cp-schema-registry`. Each `SCHEMA_REGISTRY_X_Y` is the property `x.y`.

use std::collections::BTreeMap;
use std::env;
use std::time::Duration;

use super::kafka_topic::StoreSettings;
use crate::cli::tools::{HOOKS, addresses};
use crate::cli::{Failure, environment, without_login};
use crate::client::{ApplicationHooks, ClientError, ClientProperties, CommonClientConfig, Result, require};
use crate::config::{Address, property_name};
use crate::registry::RegistryConfig;

const PREFIX: &str = "SCHEMA_REGISTRY_";
const STORE_PREFIX: &str = "kafkastore.";
const DEFAULT_LISTENER: &str = "http://0.0.0.0:8081";
/// Variables of which a broker's container has at least one, if it has any.
const BROKER_VARIABLES: [&str; 5] =
    ["LISTENERS", "ADVERTISED_LISTENERS", "ADVERTISED_HOST_NAME", "PROCESS_ROLES", "ZOOKEEPER_CONNECT"];
/// How long a request to the registry waits for Kafka.
const REQUEST_TIMEOUT_MS: &str = "10000";

const STORE_HOOKS: ApplicationHooks = ApplicationHooks {
    warn: |message| tracing::warn!("{message}"),
    java_options: || {
        let own = environment::variable::<String>("SCHEMA_REGISTRY_OPTS")?.unwrap_or_default();
        Ok(format!("{} {own}", (HOOKS.java_options)()?))
    },
    default_address_hint: "in a container, that is the container itself",
    ..HOOKS
};

pub(super) struct RegistrySettings {
    pub listeners: Vec<Address>,
    /// The names that the registry answers to, besides those that the HTTP API's rules allow.
    pub host_names: Vec<String>,
    pub store: StoreSettings,
    pub registry: RegistryConfig,
    /// The variables that have no effect.
    pub ignored: Vec<String>,
}

/// Returns true if the environment describes a registry's container, and not also a broker's, as a file that two
/// services share would.
pub(super) fn describes_only_a_registry() -> bool {
    let is_set = |name: String| env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_registry = ["KAFKASTORE_BOOTSTRAP_SERVERS", "KAFKASTORE_CONNECTION_URL", "HOST_NAME"]
        .iter()
        .any(|name| is_set(format!("{PREFIX}{name}")));
    is_registry
        && !BROKER_VARIABLES.iter().any(|name| is_set(format!("KAFKA_{name}")) || is_set(format!("KAFKA_CFG_{name}")))
}

/// Returns the URL at which a process on this machine reaches the registry.
pub(super) fn local_url() -> Result<String, Failure> {
    let list = environment::variable::<String>("SCHEMA_REGISTRY_LISTENERS")?;
    let first = listeners(list.as_deref().unwrap_or(DEFAULT_LISTENER)).map_err(Failure::usage)?.remove(0);
    Ok(format!("http://{}", if first.is_wildcard() { Address::loopback(first.port) } else { first }))
}

impl RegistrySettings {
    pub fn from_environment() -> Result<Self, Failure> {
        let names =
            env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(|name| name.starts_with(PREFIX));
        let mut variables = BTreeMap::new();
        for name in names {
            variables.extend(environment::variable::<String>(&name)?.map(|value| (name, value)));
        }
        Self::read(&variables).map_err(Failure::usage)
    }

    fn read(variables: &BTreeMap<String, String>) -> Result<Self> {
        let property = |variable: &str| property_name(&variable[PREFIX.len()..]);
        let mut properties =
            ClientProperties::new(variables.iter().map(|(name, value)| (property(name), value.clone())).collect());
        let authentication = properties.take_raw("authentication.method");
        require(
            authentication.is_none_or(|method| method.eq_ignore_ascii_case("NONE")),
            "SCHEMA_REGISTRY_AUTHENTICATION_METHOD is not supported: unset it, to serve without a login",
        )?;
        let listeners = listeners(&properties.take_raw("listeners").unwrap_or(DEFAULT_LISTENER.to_owned()))?;
        let host_names = Vec::from_iter(properties.take_raw("host.name"));
        let older_level = properties.take("avro.compatibility.level")?;
        let defaults = RegistryConfig::default();
        let registry = RegistryConfig {
            compatibility_level: properties
                .take("schema.compatibility.level")?
                .or(older_level)
                .unwrap_or(defaults.compatibility_level),
            mode_mutability: properties.take_bool("mode.mutability", defaults.mode_mutability)?,
            ..defaults
        };
        let start_timeout = Duration::from_secs(properties.take::<u32>("cub.kafka.timeout")?.unwrap_or(40).into());

        let of_store = properties.take_with_prefix(STORE_PREFIX).into_iter();
        let mut of_store = ClientProperties::new(
            of_store.map(|(name, value)| (name[STORE_PREFIX.len()..].to_owned(), value)).collect(),
        );
        let store = store_settings(&mut of_store, start_timeout)?;

        // `opts` may name the JAAS file.
        properties.take_raw("opts");
        let mut unused = properties.into_unused();
        unused.extend(of_store.into_unused().into_iter().map(|(name, value)| (format!("{STORE_PREFIX}{name}"), value)));
        let ignored = variables.keys().filter(|name| unused.contains_key(&property(name))).cloned().collect();
        Ok(Self { listeners, host_names, store, registry, ignored })
    }
}

fn store_settings(properties: &mut ClientProperties, start_timeout: Duration) -> Result<StoreSettings> {
    const SERVERS: &str = "SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS";
    let list = properties.take_raw("bootstrap.servers");
    let list =
        list.ok_or_else(|| ClientError::Invalid(format!("set {SERVERS} to Kafka's address, as in kafka:9092")))?;
    let protocol = properties.take_raw("security.protocol").unwrap_or("PLAINTEXT".to_owned());
    // As in Confluent's registry, the list may have addresses for several protocols.
    let has_protocol =
        |entry: &&str| entry.split_once("://").is_none_or(|it| it.0.trim().eq_ignore_ascii_case(&protocol));
    let bootstrap = Vec::from_iter(list.split(',').filter(has_protocol)).join(",");
    require(
        !bootstrap.is_empty(),
        format_args!(
            "{SERVERS} has no address for {protocol}: set SCHEMA_REGISTRY_KAFKASTORE_SECURITY_PROTOCOL to its protocol"
        ),
    )?;
    let servers = addresses(&bootstrap).map_err(|error| ClientError::Invalid(format!("{SERVERS}: {error}")))?;
    properties.set("security.protocol", Some(protocol));
    properties.set_default("client.id", "schema-registry");
    properties.set_default("default.api.timeout.ms", REQUEST_TIMEOUT_MS);
    Ok(StoreSettings {
        topic: properties.take_raw("topic").unwrap_or("_schemas".to_owned()),
        replication_factor: properties.take("topic.replication.factor")?.unwrap_or(3),
        client: CommonClientConfig::from_properties(servers, properties, STORE_HOOKS)?,
        bootstrap,
        start_timeout,
    })
}

/// The result is never empty.
fn listeners(list: &str) -> Result<Vec<Address>> {
    let parse = |entry: &str| {
        let address = entry.trim().strip_prefix("http://").and_then(|rest| rest.trim_end_matches('/').parse().ok());
        address.ok_or_else(|| {
            let entry = without_login(entry);
            ClientError::Invalid(format!(
                "SCHEMA_REGISTRY_LISTENERS has {entry:?}: write http://HOST:PORT, as in {DEFAULT_LISTENER}; HTTPS is not supported"
            ))
        })
    };
    list.split(',').map(parse).collect()
}
