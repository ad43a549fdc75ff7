//! ApiVersions. Version 3 adds the client's software name and the cluster's features, and 4 allows features whose
//! minimum level is 0.

use std::ops::RangeInclusive;

use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use crate::api::{ApiEntry, Handler, RequestContext, RequiredAcls, table};
use crate::release::KafkaVersion;
use crate::wire::{ErrorCode, KafkaError};

impl Handler for ApiVersionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=4;
    const IS_BOOTSTRAP_API: bool = true;

    fn required_acls(&self, _: &mut RequiredAcls<'_>) {}

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> ApiVersionsResponse {
        match error.code {
            ErrorCode::UnsupportedVersion => unsupported_version(context.kafka_version()),
            other => ApiVersionsResponse::default().with_error_code(other.code()),
        }
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<ApiVersionsResponse, KafkaError> {
        if context.version >= 3
            && !(is_valid_software_field(&self.client_software_name)
                && is_valid_software_field(&self.client_software_version))
        {
            return Err(ErrorCode::InvalidRequest.into());
        }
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
        Ok(ApiVersionsResponse::default()
            .with_api_keys(apis)
            .with_supported_features(supported.collect())
            .with_finalized_features_epoch(image.version)
            .with_finalized_features(finalized.collect()))
    }

    fn error_codes(response: &ApiVersionsResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}

/// Builds the response to an ApiVersions request that is too new. It lists the versions that the client can retry with
/// (KIP-511).
pub(in crate::api) fn unsupported_version(kafka_version: KafkaVersion) -> ApiVersionsResponse {
    ApiVersionsResponse::default()
        .with_error_code(ErrorCode::UnsupportedVersion.code())
        .with_api_keys(vec![advertised_versions(kafka_version, &ApiEntry::of::<ApiVersionsRequest>())])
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
