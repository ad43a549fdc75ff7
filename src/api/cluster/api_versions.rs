//! ApiVersions. Version 3 adds the client's software name and the cluster's features, and 4 allows features whose
//! minimum level is 0. In 5 a client may say which broker of which cluster it expects (KIP-1242).

use std::ops::RangeInclusive;

use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};

use crate::api::{ApiEntry, Handler, RequestContext, RequiredAcls, table};
use crate::release::KafkaVersion;
use crate::security::sasl::AuthenticationStatus;
use crate::wire::messages::{ApiVersionsRequest, ApiVersionsResponse, Extended};
use crate::wire::{ErrorCode, KafkaError};

impl Handler for ApiVersionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const IS_BOOTSTRAP_API: bool = true;

    fn required_acls(&self, _: &mut RequiredAcls<'_>) {}

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        match error.code {
            ErrorCode::UnsupportedVersion => unsupported_version(context.kafka_version()),
            other => Extended(ApiVersionsResponse::default().with_error_code(other.code())),
        }
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        let has_valid_software = context.version < 3
            || is_valid_software_field(&self.client_software_name)
                && is_valid_software_field(&self.client_software_version);
        if !has_valid_software || self.cluster_id.is_none() != (self.node_id == -1) {
            return Err(ErrorCode::InvalidRequest.into());
        }
        check_expected_broker(self, context)?;
        context.session.set_client_software(&self.client_software_name);
        if let Some(sasl) = &context.session.sasl {
            sasl.lock().on_api_versions_response();
        }
        let kafka_version = context.kafka_version();
        let served = kafka_version.apis().filter_map(|(key, _)| table::find(key));
        let apis = served.map(|entry| advertised_versions(kafka_version, entry)).collect();
        let features = || kafka_version.features().iter().filter(|feature| feature.max > 0);
        let image = context.broker.image();
        let supported = features().filter(|feature| context.version >= 4 || feature.min > 0).map(|feature| {
            SupportedFeatureKey::default()
                .with_name(feature.name.into())
                .with_min_version(feature.min)
                .with_max_version(feature.max)
        });
        let finalized = features().map(|feature| (feature.name, image.feature_level(feature.name)));
        let finalized = finalized.filter(|(_, level)| *level > 0).map(|(name, level)| {
            FinalizedFeatureKey::default()
                .with_name(name.into())
                .with_min_version_level(level)
                .with_max_version_level(level)
        });
        Ok(Extended(
            ApiVersionsResponse::default()
                .with_api_keys(apis)
                .with_supported_features(supported.collect())
                .with_finalized_features_epoch(image.version)
                .with_finalized_features(finalized.collect()),
        ))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}

/// Fails if the client expects another cluster or broker. Kafka does not check that before a client has logged in.
fn check_expected_broker(request: &ApiVersionsRequest, context: &RequestContext<'_>) -> Result<(), ErrorCode> {
    let Some(cluster_id) = request.cluster_id.as_deref() else { return Ok(()) };
    let is_expected = cluster_id == &*context.broker.image().cluster_id && request.node_id == context.broker.id.0;
    let is_logging_in = matches!(context.session.sasl_status(), Some(AuthenticationStatus::Unauthenticated));
    if is_expected || is_logging_in { Ok(()) } else { Err(ErrorCode::RebootstrapRequired) }
}

/// Builds the response to an ApiVersions request that is too new. It lists the versions that the client can retry with
/// (KIP-511).
pub(in crate::api) fn unsupported_version(kafka_version: KafkaVersion) -> Extended<ApiVersionsResponse> {
    Extended(
        ApiVersionsResponse::default()
            .with_error_code(ErrorCode::UnsupportedVersion.code())
            .with_api_keys(vec![advertised_versions(kafka_version, &ApiEntry::of::<ApiVersionsRequest>())]),
    )
}

fn advertised_versions(kafka_version: KafkaVersion, api_entry: &ApiEntry) -> ApiVersion {
    let (min, max) = api_entry.versions(kafka_version).into_inner();
    ApiVersion::default()
        .with_api_key(api_entry.key)
        .with_min_version(kafka_version.lowest_advertised_version(api_entry.key, min))
        .with_max_version(max)
}

/// Returns whether a client's software name or version is valid: letters and digits, with dashes and dots only inside.
fn is_valid_software_field(text: &str) -> bool {
    let edge = |character: char| character.is_ascii_alphanumeric();
    text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|inner| edge(inner) || matches!(inner, '-' | '.'))
}
