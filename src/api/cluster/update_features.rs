//! UpdateFeatures. Version 1 adds upgrade types and `validate_only`, and 2 drops the per-feature results.

use std::collections::BTreeMap;
use std::iter;
use std::ops::RangeInclusive;

use kafka_protocol::messages::update_features_response::UpdatableFeatureResult;
use kafka_protocol::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};

use crate::api::convert::{error_code_and_message, text};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::controller::UpgradeType;
use crate::release::switches::cluster::FEATURES_ARE_UPDATED_ONE_BY_ONE;
use crate::wire::KafkaError;

impl Handler for UpdateFeaturesRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Alter, Resource::Cluster);
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> UpdateFeaturesResponse {
        UpdateFeaturesResponse::default().with_error_code(error.code.code()).with_error_message(error.wire_message())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<UpdateFeaturesResponse, KafkaError> {
        // Kafka does not read version 0's `allow_downgrade`.
        let updates = self
            .feature_updates
            .iter()
            .map(|update| (update.feature.as_str(), (update.max_version_level, direction(update.upgrade_type))));
        let updates = BTreeMap::from_iter(updates);
        if context.kafka_version().has(FEATURES_ARE_UPDATED_ONE_BY_ONE) {
            let results = context.change_metadata(self.validate_only, |transaction| {
                let update = |(name, (level, upgrade_type))| {
                    result(name, &transaction.update_feature(name, level, upgrade_type))
                };
                updates.into_iter().map(update).collect()
            })?;
            return Ok(UpdateFeaturesResponse::default().with_results(results));
        }
        context.change_metadata(self.validate_only, |transaction| transaction.update_features(&updates))??;
        let results = self.feature_updates.iter().filter(|_| context.version <= 1).map(|update| {
            UpdatableFeatureResult::default()
                .with_feature(update.feature.clone())
                .with_error_message(Some("NONE".into()))
        });
        Ok(UpdateFeaturesResponse::default().with_error_message(None).with_results(results.collect()))
    }

    fn error_codes(response: &UpdateFeaturesResponse) -> impl IntoIterator<Item = i16> {
        iter::once(response.error_code).chain(response.results.iter().map(|result| result.error_code))
    }
}

fn result(feature: &str, outcome: &Result<(), KafkaError>) -> UpdatableFeatureResult {
    let (code, message) = error_code_and_message(outcome);
    UpdatableFeatureResult::default().with_feature(text(feature)).with_error_code(code).with_error_message(message)
}

fn direction(upgrade_type: i8) -> Option<UpgradeType> {
    match upgrade_type {
        1 => Some(UpgradeType::Upgrade),
        2 => Some(UpgradeType::SafeDowngrade),
        3 => Some(UpgradeType::UnsafeDowngrade),
        _ => None,
    }
}
