//! DescribeCluster. Version 1 adds the endpoint type that the client expects, and 2 can include fenced brokers.

use std::ops::RangeInclusive;

use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use crate::api::convert::{text, wire_broker_id};
use crate::api::{Handler, RequestContext, RequiredAcls, Resource};
use crate::wire::{ErrorCode, KafkaError};

/// The wire codes of the endpoint types.
const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

impl Handler for DescribeClusterRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const IS_BOOTSTRAP_API: bool = true;

    fn required_acls(&self, _: &mut RequiredAcls<'_>) {}

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> DescribeClusterResponse {
        DescribeClusterResponse::default().with_error_code(error.code.code()).with_error_message(error.wire_message())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<DescribeClusterResponse, KafkaError> {
        check_endpoint_type(self.endpoint_type)?;
        let image = context.broker.image();
        let brokers = image.brokers.iter().filter_map(|(id, broker)| {
            let is_fenced = !context.broker.metadata.is_listed(&image, *id);
            let node =
                context.node(&image, &broker.registration).filter(|_| !is_fenced || self.include_fenced_brokers)?;
            let described = DescribeClusterBroker::default().with_broker_id(node.id).with_is_fenced(is_fenced);
            Some(described.with_host(node.host).with_port(node.port).with_rack(node.rack))
        });
        let operations = context.authorized_operations(self.include_cluster_authorized_operations, Resource::Cluster);
        Ok(DescribeClusterResponse::default()
            .with_cluster_id(text(&image.cluster_id))
            .with_controller_id(wire_broker_id(context.broker.metadata.controller_id(&image)))
            .with_brokers(brokers.collect())
            .with_cluster_authorized_operations(operations))
    }

    fn error_codes(response: &DescribeClusterResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}

fn check_endpoint_type(endpoint_type: i8) -> Result<(), KafkaError> {
    match endpoint_type {
        BROKER_ENDPOINT => Ok(()),
        CONTROLLER_ENDPOINT => Err(KafkaError::new(
            ErrorCode::MismatchedEndpointType,
            "The request was sent to an endpoint of type BROKER, but we wanted an endpoint of type CONTROLLER",
        )),
        other => Err(KafkaError::new(ErrorCode::UnsupportedEndpointType, format!("Unsupported endpoint type {other}"))),
    }
}
