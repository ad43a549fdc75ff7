//! Translates the names of environment variables into the names of Kafka's properties.

use std::sync::LazyLock;

use regex::Regex;

use super::EnvVariables;
use crate::config::merge::{is_from_other_kafka, is_security_plugin_property};
use crate::config::{BrokerConfig, ConfigError, IfExists, PropertySetting, StartupOptions, TopicSpec, broker, catalog};

const PREFIX: &str = "KAFKA_";
pub(in crate::config) const BITNAMI_PREFIX: &str = "KAFKA_CFG_";
const ALLOW_PLAINTEXT: &str = "ALLOW_PLAINTEXT_LISTENER";
/// The variables that set the cluster id, weakest first.
const CLUSTER_IDS: [&str; 3] = ["KAFKA_KRAFT_CLUSTER_ID", "KAFKA_CLUSTER_ID", "CLUSTER_ID"];
const TOPICS: &str = "KAFKA_CREATE_TOPICS";

/// Bitnami's variables whose names do not follow the usual pattern. The other images ignore them, so they apply only if
/// other Bitnami variables are set.
const BITNAMI_ALIASES: [(&str, &str); 3] = [
    ("KAFKA_LOGS_DIRS", "log.dirs"),
    ("KAFKA_MAX_MESSAGE_BYTES", "message.max.bytes"),
    ("KAFKA_SEGMENT_BYTES", "log.segment.bytes"),
];

pub(super) fn is_image_variable(name: &str) -> bool {
    name.starts_with(PREFIX) || name.starts_with("CONFLUENT_") || name == ALLOW_PLAINTEXT || CLUSTER_IDS.contains(&name)
}

/// Whether the variables were written for Bitnami's image: one is `ALLOW_PLAINTEXT_LISTENER`, or `KAFKA_CFG_` followed
/// by the name of a broker property.
pub(super) fn is_for_bitnami(variables: &EnvVariables) -> bool {
    let mut properties =
        variables.keys().filter_map(|name| name.strip_prefix(BITNAMI_PREFIX)).map(bitnami_property_name);
    variables.contains_key(ALLOW_PLAINTEXT)
        || properties.any(|name| {
            broker::definition(&name).is_some() || is_security_plugin_property(&name) || is_from_other_kafka(&name)
        })
}

/// Returns the options from `KAFKA_CFG_*`, the stronger options from `KAFKA_*`, and the names of the ignored variables.
pub(super) fn import(mut variables: EnvVariables) -> Result<([StartupOptions; 2], Vec<String>), ConfigError> {
    let links = variables.extract_if(.., |name, value| is_service_link(name, value)).count();
    let mut ignored = Vec::from_iter((links > 0).then(|| format!("{links} link variable(s) of services")));
    let cluster_id = cluster_id(&mut variables)?;
    let topics = topics(&mut variables)?;
    let mut bitnami = StartupOptions::default();
    let mut plain = StartupOptions { cluster_id, topics, ..StartupOptions::default() };

    let is_bitnami = is_for_bitnami(&variables);
    for (origin, value) in variables {
        let alias = BITNAMI_ALIASES.iter().find(|(alias, _)| is_bitnami && *alias == origin);
        match (alias, origin.strip_prefix(BITNAMI_PREFIX), origin.strip_prefix(PREFIX)) {
            (Some((_, name)), ..) => plain.set.push(PropertySetting { name: (*name).to_owned(), value, origin }),
            (_, Some(rest), _) => {
                bitnami.set.push(PropertySetting { name: bitnami_property_name(rest), value, origin })
            }
            (_, _, Some(rest)) => plain.set.push(PropertySetting { name: property_name(rest), value, origin }),
            _ => ignored.push(origin),
        }
    }
    Ok(([bitnami, plain], ignored))
}

/// Describes a variable that matches no property, and suggests the property that it may be a typo for.
pub(super) fn describe_unknown(PropertySetting { name, origin, .. }: PropertySetting) -> String {
    /// The images have many variables that are not properties, so only a near miss counts as a typo.
    const MAX_EDIT_DISTANCE: usize = 2;
    let distances = catalog::BROKER.iter().map(|known| (strsim::damerau_levenshtein(&name, known.name), known.name));
    match distances.min().filter(|(distance, _)| (1..=MAX_EDIT_DISTANCE).contains(distance)) {
        Some((_, nearest)) => format!("{origin} (did you mean {nearest}?)"),
        None => origin,
    }
}

/// Returns the property that a variable stands for, given its name without the prefix.
pub(crate) fn property_name(variable: &str) -> String {
    let words = variable.to_ascii_lowercase().replace("___", "-");
    words.split("__").map(|part| part.replace('_', ".")).collect::<Vec<_>>().join("_")
}

/// Bitnami's image has no escape for an underscore, and special-cases the listener names `sasl_ssl` and
/// `sasl_plaintext`.
fn bitnami_property_name(variable: &str) -> String {
    property_name(variable).replace("sasl.ssl", "sasl_ssl").replace("sasl.plaintext", "sasl_plaintext")
}

/// Whether this is a service link variable. Kubernetes injects them for each service in the namespace, and one service
/// is usually called `kafka`.
fn is_service_link(name: &str, value: &str) -> bool {
    static LINK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("_SERVICE_(HOST=|PORT[=_])|_PORT_[0-9]+_(TCP|UDP|SCTP)[=_]|_PORT=(tcp|udp|sctp)://")
            .expect("a valid pattern")
    });
    LINK.find(&format!("{name}={value}")).is_some_and(|found| found.start() < name.len())
}

fn cluster_id(variables: &mut EnvVariables) -> Result<Option<String>, ConfigError> {
    match CLUSTER_IDS.map(|name| variables.remove_entry(name)).into_iter().flatten().next_back() {
        Some((name, id)) if i16::try_from(id.len()).is_err() => {
            Err(ConfigError::new(format!("{name} is longer than the protocol can carry: shorten it")))
        }
        found => Ok(found.map(|(_, id)| id.trim().to_owned())),
    }
}

/// Parses `KAFKA_CREATE_TOPICS`. As in a shell's `IFS`, each character of the separator variable is a separator.
fn topics(variables: &mut EnvVariables) -> Result<Vec<TopicSpec>, ConfigError> {
    let separators = variables.remove("KAFKA_CREATE_TOPICS_SEPARATOR").unwrap_or_else(|| ",".to_owned());
    let list = variables.remove(TOPICS).unwrap_or_default();
    let entries = list.split(|character: char| character.is_whitespace() || separators.contains(character));
    entries
        .filter(|entry| !entry.is_empty())
        .map(|entry| topic(entry).map_err(|error| error.with_context(TOPICS)))
        .collect()
}

/// Parses `NAME:PARTITIONS:REPLICAS[:CLEANUP_POLICY]`.
fn topic(entry: &str) -> Result<TopicSpec, ConfigError> {
    if ["compact", "delete"].contains(&entry) {
        return Err(ConfigError::new(format!(
            "{entry:?} is half of a cleanup policy: to give both, set KAFKA_CREATE_TOPICS_SEPARATOR to \";\""
        )));
    }
    let malformed =
        |_| ConfigError::new(format!("{entry:?} is not a topic: write NAME:PARTITIONS:REPLICAS[:CLEANUP_POLICY]"));
    let mut fields: Vec<&str> = entry.splitn(4, ':').collect();
    let policy = fields.split_off(fields.len().min(3)).pop().filter(|policy| !policy.is_empty());
    let mut topic: TopicSpec = fields.join(":").parse().map_err(malformed)?;
    topic.configs.extend(policy.map(|policy| ("cleanup.policy".to_owned(), policy.to_owned())));
    topic.if_exists = IfExists::Keep;
    topic.validate(&BrokerConfig::default())?;
    Ok(topic)
}
