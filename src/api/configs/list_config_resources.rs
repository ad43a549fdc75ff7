//! ListConfigResources. Version 0 was called ListClientMetricsResources, and lists only client metrics subscriptions.

use std::ops::RangeInclusive;

use kafka_protocol::messages::list_config_resources_response::ConfigResource as Listed;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, RESOURCE_TYPES, TOPIC};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::config::Properties;
use crate::controller::{ConfigResource, MetadataImage};
use crate::wire::{ErrorCode, KafkaError};

impl Handler for ListConfigResourcesRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::DescribeConfigs, Resource::Cluster);
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> ListConfigResourcesResponse {
        ListConfigResourcesResponse::default().with_error_code(error.code.code())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<ListConfigResourcesResponse, KafkaError> {
        if self.resource_types.iter().any(|resource_type| !RESOURCE_TYPES.contains(resource_type)) {
            return Err(ErrorCode::UnsupportedVersion.into());
        }
        let is_requested = |resource_type: &i8| match context.version {
            0 => *resource_type == CLIENT_METRICS,
            _ => self.resource_types.is_empty() || self.resource_types.contains(resource_type),
        };
        let image = context.broker.image();
        let listed = RESOURCE_TYPES.into_iter().filter(is_requested).flat_map(|resource_type| {
            let listed =
                move |name: String| Listed::default().with_resource_name(name.into()).with_resource_type(resource_type);
            names(context, &image, resource_type).into_iter().map(listed)
        });
        Ok(ListConfigResourcesResponse::default().with_config_resources(listed.collect()))
    }

    fn error_codes(response: &ListConfigResourcesResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}

/// Returns the names of one type's resources. Every topic and live broker is listed, but a group or a client metrics
/// subscription only if it has a config.
fn names(context: &RequestContext<'_>, image: &MetadataImage, resource_type: i8) -> Vec<String> {
    let configured = |resource: &ConfigResource| match (resource, resource_type) {
        (ConfigResource::Group(name), GROUP) | (ConfigResource::ClientMetrics(name), CLIENT_METRICS) => {
            Some(name.clone())
        }
        _ => None,
    };
    match resource_type {
        TOPIC => image.topics().map(|topic| topic.name.to_string()).collect(),
        BROKER | BROKER_LOGGER => {
            context.broker.metadata.listed_brokers(image).map(|broker| broker.id.to_string()).collect()
        }
        _ => {
            let is_shown = |(resource, stored): &(&ConfigResource, &Properties)| {
                !resource.kind().in_force(image.kafka_version(), stored).is_empty()
            };
            image.configs.iter().filter(is_shown).filter_map(|(resource, _)| configured(resource)).collect()
        }
    }
}
