//! DescribeConfigs. Version 1 adds each config's source and synonyms, and 3 its type and documentation.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::Encodable;

use super::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC, acl_resource, is_resource_type, loggers};
use crate::api::convert::move_denied_to_end;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls};
use crate::broker::Broker;
use crate::config::{self, ConfigEntry, ConfigResourceKind, ConfigSource, GroupConfig, TopicConfig, invalid_request};
use crate::controller::ConfigResource;
use crate::fault::FaultFilter;
use crate::release::KafkaVersion;
use crate::release::switches::configs::CLIENT_METRICS_CONFIGS_ARE_UNTYPED;
use crate::wire::messages::Extended;
use crate::wire::{ErrorCode, KafkaError};

impl Handler for Extended<DescribeConfigsRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=4;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group, FaultFilter::Topic];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        for resource in &self.resources {
            acls.require_for_items(
                AclOperation::DescribeConfigs,
                acl_resource(resource.resource_type, &resource.resource_name),
            );
        }
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        let error = if error.code == ErrorCode::PolicyViolation {
            error.clone()
        } else {
            KafkaError::with_default_message(error.code)
        };
        let results = self.resources.iter().map(|resource| failure(resource, &error));
        Extended(DescribeConfigsResponse::default().with_results(results.collect()))
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        if self.resources.iter().any(|resource| !is_resource_type(context.kafka_version(), resource.resource_type)) {
            return Err(ErrorCode::InvalidRequest.into());
        }
        let mut results = Vec::new();
        for resource in &self.resources {
            let kind = resource.resource_type;
            let name = resource.resource_name.as_str();
            let authorized = context.authorize(acl_resource(kind, name)).map_err(KafkaError::with_default_message);
            let mut result = match authorized.and_then(|()| describe(context.broker, kind, name)) {
                Ok(entries) => success(self, context.kafka_version(), resource, entries),
                Err(error) => failure(resource, &error),
            };
            // Reserve memory before filtering by key. That also bounds the time spent on configs that were not
            // requested.
            // The crate cannot measure version 0, which is a little smaller than 1.
            context.reserve_response_bytes(result.compute_size(context.version.max(1)).unwrap_or(0))?;
            if kind != CLIENT_METRICS || !context.kafka_version().has(CLIENT_METRICS_CONFIGS_ARE_UNTYPED) {
                retain_requested_keys(resource, &mut result);
            }
            results.push(result);
            // One request may describe thousands of resources, so let other connections run.
            tokio::task::yield_now().await;
        }
        move_denied_to_end(&mut results, |result| Some(result.error_code));
        Ok(Extended(DescribeConfigsResponse::default().with_results(results)))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        response.results.iter().map(|result| result.error_code)
    }
}

fn describe(broker: &Broker, resource_type: i8, name: &str) -> Result<Vec<ConfigEntry>, KafkaError> {
    let image = broker.image();
    let broker_config = broker.config();
    match (resource_type, name) {
        (TOPIC, _) => {
            config::check_topic_name(name)?;
            let topic = image.topic(name).ok_or_else(|| KafkaError::new(ErrorCode::UnknownTopicOrPartition, ""))?;
            Ok(TopicConfig::resolve(&broker_config, &topic.configs).describe())
        }
        (BROKER, "") => Ok(broker_config.describe_cluster_wide()),
        (BROKER, _) => require_own_broker_id(broker, name, " or empty string,").map(|()| broker_config.describe()),
        (BROKER_LOGGER, "") => Err(invalid_request("Broker id must not be empty")),
        (BROKER_LOGGER, _) => require_own_broker_id(broker, name, "").map(|()| loggers::describe(broker)),
        (CLIENT_METRICS, "") => Err(invalid_request("Client metrics subscription name must not be empty")),
        (CLIENT_METRICS, _) => Ok(config::client_metrics::describe(
            image.kafka_version(),
            image.configs_of(&ConfigResource::ClientMetrics(name.into())),
        )),
        (GROUP, "") => Err(invalid_request("Group name must not be empty")),
        (GROUP, _) => {
            Ok(GroupConfig::resolve(&broker_config, image.configs_of(&ConfigResource::Group(name.into()))).describe())
        }
        _ => Err(ErrorCode::InvalidRequest.into()),
    }
}

/// Fails unless `name` is this broker's id, since a broker describes only its own configs. `alternative` goes into the
/// error message.
fn require_own_broker_id(broker: &Broker, name: &str, alternative: &str) -> Result<(), KafkaError> {
    match name.parse::<i32>() {
        Ok(id) if id == broker.id.0 => Ok(()),
        Ok(_) => Err(invalid_request(format!(
            "Unexpected broker id, expected {}{alternative} but received {name}",
            broker.id
        ))),
        Err(_) => Err(invalid_request(format!("Broker id must be an integer, but it is: {name}"))),
    }
}

fn success(
    request: &DescribeConfigsRequest,
    kafka_version: KafkaVersion,
    resource: &DescribeConfigsResource,
    entries: Vec<ConfigEntry>,
) -> DescribeConfigsResult {
    let documented_as = match resource.resource_type {
        _ if !request.include_documentation => None,
        TOPIC => Some(ConfigResourceKind::Topic),
        BROKER => Some(ConfigResourceKind::Broker),
        GROUP => Some(ConfigResourceKind::Group),
        CLIENT_METRICS => Some(ConfigResourceKind::ClientMetrics),
        _ => None,
    };
    let configs = entries.into_iter().map(|entry| {
        let documentation = documented_as.and_then(|kind| kind.documentation(kafka_version, &entry.name));
        wire_entry(entry, request.include_synonyms, documentation)
    });
    result_for(resource).with_configs(configs.collect())
}

/// Keeps only the configs that the request lists. An empty or null list requests all.
fn retain_requested_keys(resource: &DescribeConfigsResource, result: &mut DescribeConfigsResult) {
    let keys: BTreeSet<_> = resource.configuration_keys.iter().flatten().collect();
    result.configs.retain(|config| keys.is_empty() || keys.contains(&config.name));
}

fn failure(resource: &DescribeConfigsResource, error: &KafkaError) -> DescribeConfigsResult {
    result_for(resource).with_error_code(error.code.code()).with_error_message(error.wire_message())
}

fn result_for(resource: &DescribeConfigsResource) -> DescribeConfigsResult {
    DescribeConfigsResult::default()
        .with_resource_type(resource.resource_type)
        .with_resource_name(resource.resource_name.clone())
}

fn wire_entry(
    entry: ConfigEntry,
    with_synonyms: bool,
    documentation: Option<&'static str>,
) -> DescribeConfigsResourceResult {
    let config_type = entry.type_code();
    // Kafka leaves the field at its default, which is empty, where it describes a config without a definition.
    let is_plain_text = matches!(
        (entry.source, entry.config_type),
        (ConfigSource::BrokerLogger, _) | (ConfigSource::ClientMetrics, None)
    );
    let synonyms = entry.synonyms.into_iter().filter(|_| with_synonyms).map(|synonym| {
        DescribeConfigsSynonym::default()
            .with_name(synonym.name.into())
            .with_value(synonym.value.map(Into::into))
            .with_source(synonym.source.code())
    });
    DescribeConfigsResourceResult::default()
        .with_name(entry.name.into())
        .with_value(entry.value.map(Into::into))
        .with_read_only(entry.read_only)
        .with_config_source(entry.source.code())
        .with_is_sensitive(entry.sensitive)
        .with_synonyms(synonyms.collect())
        .with_config_type(config_type)
        .with_documentation(if is_plain_text { Some("") } else { documentation }.map(Into::into))
}
