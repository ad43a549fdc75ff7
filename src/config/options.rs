//! The start-up options from one source, before they are merged and validated.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use java_properties::{LineContent, PropertiesIter};

use super::{Address, ConfigError, DataDir, TopicSpec};
use crate::release::KafkaVersion;

/// The options from one source: the defaults, a file, the environment, the flags or the builder. Within one source,
/// `listen` and `advertise` override the properties `listeners` and `advertised.listeners`.
#[derive(Clone, Debug, Default)]
pub(crate) struct StartupOptions {
    pub listen: Option<Address>,
    pub advertise: Option<Address>,
    pub brokers: Option<usize>,
    pub data_dir: Option<DataDir>,
    pub cluster_id: Option<String>,
    pub forwarders: Vec<IpAddr>,
    pub topics: Vec<TopicSpec>,
    pub set: Vec<PropertySetting>,
    pub restore: Option<PathBuf>,
    pub kafka_version: Option<KafkaVersion>,
    pub strict: bool,
    pub chaos: Option<u64>,
    /// Each is `NAME:PASSWORD`.
    pub sasl_users: Vec<String>,
    /// Each is in the form of `kafka-storage format --add-scram`.
    pub add_scram: Vec<String>,
    /// Like `add_scram`, but a credential is removed at the first start that does not give it.
    pub transient_scram: Vec<String>,
    pub tls: bool,
    pub registry: Option<RegistryOption>,
}

/// Whether to serve a schema registry, and where.
#[derive(Clone, Debug)]
pub(crate) enum RegistryOption {
    Off,
    DefaultAddress,
    At(Address),
}

/// One `KEY=VALUE` setting of a broker property.
#[derive(Clone, Debug)]
pub(crate) struct PropertySetting {
    pub name: String,
    pub value: String,
    /// The flag, variable or line of a file that it came from, for error messages.
    pub origin: String,
}

impl StartupOptions {
    /// Reads a Kafka `server.properties`.
    pub fn from_file(path: &Path) -> Result<Self, ConfigError> {
        let unreadable = |error| {
            ConfigError::new(format!("cannot read {path:?}: {error}; it must be a properties file, as for --config"))
        };
        let file = super::text_file::open(path).map_err(|error| unreadable(error.to_string()))?;
        let mut set = Vec::new();
        for line in PropertiesIter::new(file) {
            let line = line.map_err(|error| unreadable(error.to_string()))?;
            let origin = format!("{path:?}, line {}", line.line_number());
            if let LineContent::KVPair(name, value) = line.consume_content() {
                set.push(PropertySetting { name, value, origin });
            }
        }
        Ok(Self { set, ..Self::default() })
    }

    pub(super) fn sets_property(&self, name: &str) -> bool {
        self.set.iter().any(|setting| setting.name == name)
    }
}

impl PropertySetting {
    /// Returns the part of a malformed setting that is safe to quote: the name, but nothing that could be a password or
    /// part of a key.
    pub fn redact(text: &str) -> String {
        let end = text.find(|next| !matches!(next, 'a'..='z' | '.'));
        end.map_or_else(|| text.to_owned(), |end| format!("{}...", &text[..end]))
    }
}

impl FromStr for RegistryOption {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        match text.to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(Self::DefaultAddress),
            "0" | "false" | "no" | "off" => Ok(Self::Off),
            _ => text.parse().map(Self::At),
        }
    }
}

impl FromStr for PropertySetting {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        match text.split_once('=') {
            Some((name, value)) if !name.trim().is_empty() => {
                Ok(Self { name: name.trim().to_owned(), value: value.to_owned(), origin: "--set".to_owned() })
            }
            _ => Err(ConfigError::new("write KEY=VALUE, as in num.partitions=3")),
        }
    }
}
