//! What a cluster starts from: every source's options, merged and checked.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::path::PathBuf;

use super::authorizer::{self, AuthorizerSettings};
use super::{
    Assignment, BrokerConfig, Listener, Options, Properties, TopicSpec, broker, catalog, group, listeners, security,
};
use crate::wire::{BrokerId, KafkaError};

/// Every broker of a cluster shares one process, with its ports and open files.
const MAX_BROKERS: usize = 100;

/// The starts of names that older Kafkas or other distributions define, and that mean nothing here.
const FOREIGN_PREFIXES: [&str; 14] = [
    "advertised.host.name",
    "advertised.port",
    "broker.id.generation.enable",
    "config.providers",
    "confluent.",
    "controlled.shutdown.",
    "host.name",
    "inter.broker.protocol.version",
    "leader.imbalance.per.broker.percentage",
    "log.message.format.version",
    "log.message.timestamp.difference.max.ms",
    "offsets.commit.required.acks",
    "reserved.broker.max.id",
    "zookeeper.",
];

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// Unless it is given, a data directory keeps the brokers it had, and a new one gets one.
    pub brokers: Option<usize>,
    pub first_node_id: BrokerId,
    pub data_dir: DataDir,
    /// The id of a new cluster, which is otherwise random.
    pub cluster_id: Option<String>,
    /// See [`crate::host::Host::forwarders`].
    pub forwarders: Vec<IpAddr>,
    /// The broker properties that were set.
    pub properties: Properties,
    /// Never empty.
    pub listeners: Vec<Listener>,
    /// With none, every request is allowed.
    pub authorizer: Option<AuthorizerSettings>,
    pub topics: Vec<TopicSpec>,
    /// A snapshot to start from.
    pub restore: Option<PathBuf>,
    /// The seed of a schedule of faults.
    pub chaos: Option<u64>,
    /// The password of each user who has PLAIN and both SCRAMs.
    pub sasl_users: BTreeMap<String, String>,
    /// See [`Options::add_scram`].
    pub add_scram: Vec<String>,
    /// Whether certificates are to be made.
    pub local_tls: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DataDir {
    /// A temporary directory, removed when the cluster stops.
    Ephemeral,
    At(PathBuf),
}

/// Why the settings cannot be used, and what to do about it, in one line.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(String);

impl Settings {
    /// Merges `sources`, weakest first. What is doubtful but harmless is logged as a warning.
    pub fn resolve(sources: &[Options]) -> Result<Self, ConfigError> {
        let properties = merge_properties(sources)?;
        let config = BrokerConfig::resolve(&properties, &Properties::new(), &Properties::new());
        check_consistency(&config)?;
        let mut settings = Self {
            brokers: sources.iter().rev().find_map(|source| source.brokers),
            first_node_id: first_node_id(&config)?,
            cluster_id: sources.iter().rev().find_map(|source| source.cluster_id.clone()),
            forwarders: sources.iter().flat_map(|source| source.forwarders.clone()).collect(),
            data_dir: sources.iter().rev().find_map(|source| source.data_dir.clone()).unwrap_or(DataDir::Ephemeral),
            listeners: listeners::resolve(sources, &config)?,
            authorizer: AuthorizerSettings::resolve(&properties)?,
            topics: merge_topics(sources, &config)?,
            restore: sources.iter().rev().find_map(|source| source.restore.clone()),
            chaos: sources.iter().rev().find_map(|source| source.chaos),
            sasl_users: security::users(sources)?,
            add_scram: sources.iter().flat_map(|source| source.add_scram.clone()).collect(),
            local_tls: sources.iter().any(|source| source.tls),
            properties,
        };
        settings.secure()?;
        settings.check_room_for(settings.brokers.unwrap_or(1))?;
        Ok(settings)
    }

    /// Checks that there are node ids and ports for this many brokers.
    pub fn check_room_for(&self, brokers: usize) -> Result<(), ConfigError> {
        if !(1..=MAX_BROKERS).contains(&brokers) {
            return Err(ConfigError::new(format!("cannot run {brokers} brokers: ask for 1 to {MAX_BROKERS}")));
        }
        if self.first_node_id.0.checked_add(brokers as i32 - 1).is_none() {
            return Err(ConfigError::new(format!("node.id leaves no room for {brokers} brokers: choose a lower one")));
        }
        listeners::check_ports(&self.listeners, brokers)
    }
}

impl ConfigError {
    /// Messages quote what users wrote, so control characters are escaped here, once for all.
    pub fn new(message: impl AsRef<str>) -> Self {
        Self(printable(message.as_ref()))
    }

    /// Says where the mistake is.
    pub fn within(self, place: impl Display) -> Self {
        Self::new(format!("{place}: {self}"))
    }
}

impl From<KafkaError> for ConfigError {
    fn from(error: KafkaError) -> Self {
        Self::new(error.to_string())
    }
}

/// Escapes [hidden](is_hidden) characters, so that users' text cannot break a line, command a terminal or pass for
/// other text.
pub(crate) fn printable(text: &str) -> String {
    let escape =
        |character: char| if is_hidden(character) { character.escape_debug().to_string() } else { character.into() };
    text.chars().map(escape).collect()
}

/// Control characters, those that reorder or break the text around them, and spaces without width. The joiners, which
/// emoji and several scripts need, are not among them.
pub(crate) fn is_hidden(character: char) -> bool {
    let reorders =
        matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || reorders || matches!(character, '\u{200b}' | '\u{2060}' | '\u{feff}')
}

fn merge_properties(sources: &[Options]) -> Result<Properties, ConfigError> {
    let mut merged = BTreeMap::<&str, &Assignment>::new();
    for source in sources {
        // A stronger source's `log.retention.hours` must beat a weaker one's `log.retention.ms`.
        merged.retain(|name, _| !same_setting(name).any(|spelling| source.sets(spelling)));
        merged.extend(source.set.iter().map(|assignment| (assignment.name.as_str(), assignment)));
    }
    let mut properties = Properties::new();
    for Assignment { name, value, origin } in merged.into_values() {
        match broker::definition(name) {
            Some(definition) => definition.check(value).map_err(|error| ConfigError::from(error).within(origin))?,
            None if is_for_security(name) => {}
            None => warn_of_unknown(name, origin),
        }
        match name.as_str() {
            "listeners" => drop(listeners::endpoints(value).map_err(|error| error.within(name).within(origin))?),
            "advertised.listeners" => {
                let check =
                    || listeners::endpoints(value)?.into_iter().try_for_each(|it| listeners::dialable(it.1).map(drop));
                check().map_err(|error| error.within(name).within(origin))?;
            }
            "log.dirs" | "log.dir" | "metadata.log.dir" => {
                tracing::warn!("{origin}: {name} is ignored, since it may hold Kafka's own data; use --data-dir");
                continue;
            }
            "create.topic.policy.class.name" | "alter.config.policy.class.name" => {
                tracing::warn!("{origin}: {name} has no effect, since Ottla cannot load Java classes");
            }
            _ => {}
        }
        properties.insert(name.clone(), value.clone());
    }
    Ok(properties)
}

fn same_setting(name: &str) -> impl Iterator<Item = &'static str> {
    let node_id = ["node.id", "broker.id"];
    let durations = catalog::duration_synonyms(name).iter().map(|synonym| synonym.0);
    durations.chain(node_id.contains(&name).then_some(node_id).into_iter().flatten())
}

/// Whether Ottla reads a property that Kafka leaves to the JVM or to a plug-in, and so has in no catalog.
pub(super) fn is_for_security(name: &str) -> bool {
    name == security::JAAS_FILE || authorizer::PROPERTIES.contains(&name)
}

fn warn_of_unknown(name: &str, origin: &str) {
    if FOREIGN_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
        return;
    }
    let hint = nearest_name(name).map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default();
    if hint.is_empty() && may_be_secret(name) {
        tracing::warn!("{origin} is not a Kafka broker property, and is ignored; does the line before lack its \\?");
    } else {
        tracing::warn!("{origin}: {name:?} is not a Kafka broker property, and is ignored{hint}");
    }
}

/// A line of a PEM key, or a quoted password, is read as a name where the line before it lacks its backslash.
fn may_be_secret(name: &str) -> bool {
    let is_base64 = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte));
    name.contains(['"', '\'']) || (is_base64 && name.bytes().any(|byte| byte.is_ascii_uppercase()))
}

fn nearest_name(name: &str) -> Option<&'static str> {
    /// Below this, a suggestion misleads more often than it helps.
    const LEAST_LIKENESS: f64 = 0.6;
    let name = name.to_ascii_lowercase().replace(['_', '-'], ".");
    let name = name.strip_prefix("kafka.").unwrap_or(&name);
    catalog::find(catalog::TOPIC, name).and_then(|topic_config| topic_config.inherits).or_else(|| {
        let likeness =
            catalog::BROKER.iter().map(|known| (strsim::normalized_damerau_levenshtein(name, known.name), known.name));
        likeness.filter(|pair| pair.0 >= LEAST_LIKENESS).max_by(|a, b| a.0.total_cmp(&b.0)).map(|pair| pair.1)
    })
}

/// Refuses values that contradict each other.
fn check_consistency(config: &BrokerConfig) -> Result<(), ConfigError> {
    config.check_durations()?;
    let ordered = |lower: &str, upper: &str| match (config.int(lower), config.int(upper)) {
        (low, high) if low > high => {
            Err(ConfigError::new(format!("{lower} ({low}) is above {upper} ({high}): change either")))
        }
        _ => Ok(()),
    };
    for (protocol, setting) in group::BOUNDED {
        let name = format!("group.{protocol}.{setting}");
        ordered(&format!("group.{protocol}.min.{setting}"), &name)?;
        ordered(&name, &format!("group.{protocol}.max.{setting}"))?;
    }
    if config.list("group.consumer.assignors").is_empty() {
        return Err(ConfigError::new("group.consumer.assignors is empty: name uniform, range or both"));
    }
    ordered("offsets.topic.num.partitions", "ottla.max.request.partitions")?;
    ordered("transaction.state.log.num.partitions", "ottla.max.request.partitions")?;
    ordered("group.consumer.heartbeat.interval.ms", "group.consumer.session.timeout.ms")?;
    ordered("log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms")
}

impl BrokerConfig {
    /// The durations that have several spellings are checked on the value in force.
    pub(super) fn check_durations(&self) -> Result<(), ConfigError> {
        let problem = if self.int("log.roll.ms") < 1 {
            "log.roll.ms must be greater than or equal to 1"
        } else if self.int("log.roll.jitter.ms") < 0 {
            "log.roll.jitter.ms must be greater than or equal to 0"
        } else if self.int("log.retention.ms") == 0 {
            "log.retention.ms must be unlimited (-1) or, greater than or equal to 1"
        } else {
            return Ok(());
        };
        Err(ConfigError::new(problem))
    }
}

fn first_node_id(config: &BrokerConfig) -> Result<BrokerId, ConfigError> {
    match (config.int("node.id"), config.int("broker.id")) {
        (..0, ..0) => Ok(BrokerId(1)),
        (node_id @ 0.., broker_id @ 0..) if node_id != broker_id => {
            Err(ConfigError::new(format!("node.id is {node_id} and broker.id is {broker_id}: set only node.id")))
        }
        (node_id, broker_id) => Ok(BrokerId(node_id.max(broker_id) as i32)),
    }
}

fn merge_topics(sources: &[Options], config: &BrokerConfig) -> Result<Vec<TopicSpec>, ConfigError> {
    let topics = sources.iter().flat_map(|source| &source.topics).map(|topic| (&topic.name, topic));
    let by_name: BTreeMap<_, _> = topics.collect();
    by_name.into_values().map(|topic| topic.validate(config).map(|()| topic.clone())).collect()
}
