//! The configs of topics, brokers, loggers, groups and client metrics.

use std::collections::BTreeMap;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest, ListConfigResourcesRequest};
use serde::{Serialize, Serializer};
use serde_json::json;

use super::Change;
use crate::cli::client::error::{Error, Result, check, check_with};
use crate::cli::client::net::{BATCH_SIZE, Session, To, text};
use crate::cli::client::output::{Output, joined};
use crate::cli::client::{groups, java};
use crate::config;
use crate::wire::ErrorCode;

const SET: i8 = 0;
const DELETE: i8 = 1;

/// Numbered as on the wire.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cli::client) enum Resource {
    Topic = 2,
    Broker = 4,
    BrokerLogger = 8,
    ClientMetrics = 16,
    Group = 32,
}

#[derive(Serialize)]
pub(in crate::cli::client) struct Config {
    pub name: String,
    pub value: Option<String>,
    pub source: Source,
    sensitive: bool,
    synonyms: Vec<Synonym>,
}

#[derive(Serialize)]
struct Synonym {
    name: String,
    value: Option<String>,
    source: Source,
}

/// Where a value was set, by its number on the wire.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cli::client) struct Source(i8);

pub(super) fn describe(
    session: &mut Session,
    resource: Resource,
    name: Option<&str>,
    all: bool,
    output: &mut Output,
) -> Result<()> {
    let kind = resource.name();
    let names = match name {
        Some(name) if all || names(session, resource)?.iter().any(|known| known == name) => vec![name.to_owned()],
        Some(name) => {
            return output
                .report(&json!([]), format!("The {kind} '{name}' doesn't exist and doesn't have dynamic config.\n"));
        }
        None => names(session, resource)?,
    };
    let mut reports = Vec::new();
    for name in names {
        if !output.json {
            output.line(match name.as_str() {
                "" => format!("Default configs for {kind}s in the cluster are:"),
                name => format!("{} configs for {kind} {name} are:", if all { "All" } else { "Dynamic" }),
            })?;
        }
        let configs = configs_of(session, resource, &name, all)?;
        if !output.json {
            configs.iter().try_for_each(|config| output.line(config.line()))?;
        }
        reports.push(json!({"type": kind, "name": Some(name).filter(|name| !name.is_empty()), "configs": configs}));
    }
    output.report(&reports, "")
}

pub(super) fn alter(session: &mut Session, resource: Resource, name: &str, change: &Change) -> Result<()> {
    let current = configs_of(session, resource, name, false)?;
    change.check_deletions(|name| current.iter().any(|config| config.name == name))?;
    let step = |operation, name: &str, value: &str| {
        AlterableConfig::default().with_config_operation(operation).with_name(text(name)).with_value(Some(text(value)))
    };
    let deletions = change.deleted.iter().map(|name| step(DELETE, name, ""));
    let alteration = AlterConfigsResource::default()
        .with_resource_type(resource as i8)
        .with_resource_name(text(name))
        .with_configs(deletions.chain(change.added.iter().map(|(name, value)| step(SET, name, value))).collect());
    session.ask(
        resource.keeper(name),
        &IncrementalAlterConfigsRequest::default().with_resources(vec![alteration]),
        |it| it.responses.iter().try_for_each(|answer| check_with(answer.error_code, &answer.error_message)),
    )
}

/// All configs of each resource in `names`, which one broker must be able to answer for.
pub(in crate::cli::client) fn describe_resources(
    session: &mut Session,
    resource: Resource,
    names: &[&str],
) -> Result<Vec<Vec<Config>>> {
    let template = DescribeConfigsResource::default().with_resource_type(resource as i8).with_configuration_keys(None);
    let mut described = Vec::new();
    for batch in names.chunks(BATCH_SIZE) {
        let resources = batch.iter().map(|name| template.clone().with_resource_name(text(name))).collect();
        let request = DescribeConfigsRequest::default().with_resources(resources).with_include_synonyms(true);
        described.extend(session.ask(resource.keeper(batch[0]), &request, |response| {
            let results = BTreeMap::from_iter(response.results.iter().map(|it| (it.resource_name.as_str(), it)));
            let configs = |name: &&str| {
                let result =
                    results.get(name).ok_or_else(|| Error::Invalid(format!("the broker did not describe {name}")))?;
                check_with(result.error_code, &result.error_message)?;
                Ok(result.configs.iter().map(Config::from).collect())
            };
            batch.iter().map(configs).collect::<Result<Vec<_>>>()
        })?);
    }
    Ok(described)
}

/// By name. Unless `all` are wanted, only those that were set on this very resource.
fn configs_of(session: &mut Session, resource: Resource, name: &str, all: bool) -> Result<Vec<Config>> {
    let own = match resource {
        Resource::Topic => config::Source::Topic,
        Resource::Broker if name.is_empty() => config::Source::DynamicDefaultBroker,
        Resource::Broker => config::Source::DynamicBroker,
        Resource::BrokerLogger => config::Source::BrokerLogger,
        Resource::ClientMetrics => config::Source::ClientMetrics,
        Resource::Group => config::Source::Group,
    };
    let mut configs = describe_resources(session, resource, &[name])?.pop().unwrap_or_default();
    configs.retain(|config| all || config.source == Source(own.code()));
    configs.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(configs)
}

/// The resources that exist.
fn names(session: &mut Session, resource: Resource) -> Result<Vec<String>> {
    Ok(match resource {
        Resource::Topic => {
            let names = session.all_topics()?.topics.into_iter().filter_map(|topic| Some(topic.name?.to_string()));
            java::by_name(names, |name| name)
        }
        Resource::Broker | Resource::BrokerLogger => {
            let ids = session.cluster()?.brokers.into_iter().map(|broker| broker.node_id.0);
            let ids = java::in_map_order(ids, java::USUAL_ROOM, |id| *id);
            ids.iter().map(i32::to_string).chain([String::new()]).collect()
        }
        Resource::ClientMetrics => configured(session, resource)?,
        Resource::Group => {
            let mut names =
                Vec::from_iter(groups::listings(session, |_| true)?.into_iter().map(|it| it.group_id.to_string()));
            let mut configured = match configured(session, resource) {
                Err(Error::Unsupported(_)) => Vec::new(),
                Err(error) if error.code() == Some(ErrorCode::ClusterAuthorizationFailed) => Vec::new(),
                configured => configured?,
            };
            configured.retain(|name| !names.contains(name));
            names.extend(configured);
            names
        }
    })
}

fn configured(session: &mut Session, resource: Resource) -> Result<Vec<String>> {
    session.ask(To::Any, &ListConfigResourcesRequest::default().with_resource_types(vec![resource as i8]), |response| {
        check(response.error_code)?;
        Ok(response.config_resources.iter().map(|it| it.resource_name.to_string()).collect())
    })
}

impl Resource {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Topic => "topic",
            Self::Broker => "broker",
            Self::BrokerLogger => "broker-logger",
            Self::ClientMetrics => "client-metric",
            Self::Group => "group",
        }
    }

    /// Only a broker itself knows its own configs.
    fn keeper(self, name: &str) -> To<'static> {
        match (self, name.parse()) {
            (Self::Broker | Self::BrokerLogger, Ok(id)) => To::Broker(id),
            _ => To::Any,
        }
    }
}

impl From<&DescribeConfigsResourceResult> for Config {
    fn from(config: &DescribeConfigsResourceResult) -> Self {
        let synonyms = config.synonyms.iter().map(|it| Synonym {
            name: it.name.to_string(),
            value: it.value.as_deref().map(str::to_owned),
            source: Source(it.source),
        });
        Self {
            name: config.name.to_string(),
            value: config.value.as_deref().map(str::to_owned),
            source: Source(config.config_source),
            sensitive: config.is_sensitive,
            synonyms: synonyms.collect(),
        }
    }
}

impl Config {
    fn line(&self) -> String {
        let pair = |name: &str, value: &Option<String>| format!("{name}={}", value.as_deref().unwrap_or("null"));
        let synonyms = self.synonyms.iter().map(|it| format!("{}:{}", it.source.name(), pair(&it.name, &it.value)));
        format!(
            "  {} sensitive={} synonyms={{{}}}",
            pair(&self.name, &self.value),
            self.sensitive,
            joined(synonyms, ", ")
        )
    }
}

impl Source {
    pub const DEFAULT: Self = Self(config::Source::Default as i8);

    fn name(self) -> &'static str {
        match self.0 {
            1 => "DYNAMIC_TOPIC_CONFIG",
            2 => "DYNAMIC_BROKER_CONFIG",
            3 => "DYNAMIC_DEFAULT_BROKER_CONFIG",
            4 => "STATIC_BROKER_CONFIG",
            5 => "DEFAULT_CONFIG",
            6 => "DYNAMIC_BROKER_LOGGER_CONFIG",
            7 => "DYNAMIC_CLIENT_METRICS_CONFIG",
            8 => "DYNAMIC_GROUP_CONFIG",
            _ => "UNKNOWN",
        }
    }
}

impl Serialize for Source {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.name().serialize(serializer)
    }
}
