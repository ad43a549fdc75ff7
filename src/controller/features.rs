//! The finalized levels of the versioned features (KIP-584), like Kafka's `FeatureControlManager`.

use std::collections::BTreeMap;

use super::{MetadataImage, MetadataRecord, MetadataTransaction};
use crate::release::features::{Feature, KRAFT_VERSION, METADATA_FORMAT_CHANGES, METADATA_VERSION};
use crate::release::switches::cluster::{REFUSED_DOWNGRADE_NAMES_BOTH_LEVELS, UNKNOWN_FEATURES_CAN_BE_DISABLED};
use crate::wire::{BrokerId, ErrorCode, KafkaError};

#[derive(Clone, Copy)]
pub(crate) enum UpgradeType {
    Upgrade,
    SafeDowngrade,
    UnsafeDowngrade,
}

impl MetadataImage {
    /// Returns a feature's level as this release shows it. A level that another release stored stays stored, and shows
    /// as the nearest one that this release has.
    pub fn feature_level(&self, name: &str) -> i16 {
        let Some(feature) = self.kafka_version().feature(name) else { return 0 };
        self.features.get(name).map_or(feature.initial, |level| (*level).clamp(feature.min, feature.max))
    }
}

impl MetadataTransaction<'_> {
    /// Sets every feature to its level, or none of them if any update is invalid. An upgrade type of None is one that
    /// the request gave and Kafka does not know.
    pub fn update_features(&mut self, updates: &BTreeMap<&str, (i16, Option<UpgradeType>)>) -> Result<(), KafkaError> {
        for (name, &(level, upgrade_type)) in updates {
            self.check_update(name, level, upgrade_type).map_err(|reason| {
                let message =
                    format!("The update failed for all features since the following feature had an error: {reason}");
                KafkaError::new(ErrorCode::InvalidUpdateVersion, message)
            })?;
        }
        updates.iter().for_each(|(name, (level, _))| self.set_feature_level(name, *level));
        Ok(())
    }

    /// Sets one feature to a level, if that update is valid.
    pub fn update_feature(
        &mut self,
        name: &str,
        level: i16,
        upgrade_type: Option<UpgradeType>,
    ) -> Result<(), KafkaError> {
        self.check_update(name, level, upgrade_type)
            .map_err(|reason| KafkaError::new(ErrorCode::InvalidUpdateVersion, reason))?;
        self.set_feature_level(name, level);
        Ok(())
    }

    /// A level that is in force is not stored, or it would hold under the releases whose initial level is higher.
    fn set_feature_level(&mut self, name: &str, level: i16) {
        if level != self.image.feature_level(name) {
            self.records.push(MetadataRecord::FeatureLevel { name: name.to_owned(), level });
        }
    }

    fn check_update(&self, name: &str, level: i16, upgrade_type: Option<UpgradeType>) -> Result<(), String> {
        let reject = |reason: &str| Err(format!("Invalid update version {level} for feature {name}. {reason}"));
        let controller = BrokerId::to_wire(self.image.brokers.keys().next().copied());
        let feature = self.image.kafka_version().feature(name);
        let current = self.image.feature_level(name);
        match (upgrade_type, feature) {
            (None, _) => reject("The controller does not support the given upgrade type."),
            _ if level < 0 => reject("A feature version cannot be less than 0."),
            (_, None | Some(Feature { max: 0, .. })) if level > 0 => {
                reject(&format!("Local controller {controller} does not support this feature."))
            }
            (_, None) if self.image.kafka_version().has(UNKNOWN_FEATURES_CAN_BE_DISABLED) => Ok(()),
            (_, None) => reject(&format!("Feature {name} not found.")),
            (_, Some(Feature { min, max, .. })) if !(*min..=*max).contains(&level) => {
                reject(&format!("Local controller {controller} only supports versions {min}-{max}"))
            }
            (Some(UpgradeType::Upgrade), _) if level < current => reject(
                "Can't downgrade the version of this feature without setting the upgrade type to either safe or unsafe downgrade.",
            ),
            (Some(UpgradeType::Upgrade), _) => Ok(()),
            _ if level > current => reject("Can't downgrade to a newer version."),
            _ if name == KRAFT_VERSION && level < current => reject("Can't downgrade the version of this feature."),
            (Some(upgrade_type), _) if name == METADATA_VERSION => self.check_metadata_downgrade(level, upgrade_type),
            _ => Ok(()),
        }
    }

    fn check_metadata_downgrade(&self, level: i16, upgrade_type: UpgradeType) -> Result<(), String> {
        let current = self.image.feature_level(METADATA_VERSION);
        let loses_format = METADATA_FORMAT_CHANGES.iter().any(|change| (level + 1..=current).contains(change));
        let reason = match upgrade_type {
            _ if !loses_format => return Ok(()),
            UpgradeType::UnsafeDowngrade => "Unsafe metadata downgrade is not supported in this version.",
            _ => "Refusing to perform the requested downgrade because it might delete metadata information.",
        };
        if self.image.kafka_version().has(REFUSED_DOWNGRADE_NAMES_BOTH_LEVELS) {
            return Err(format!("Unsupported metadata.version downgrade from {current} to {level}. {reason}"));
        }
        Err(format!("Invalid metadata.version {level}. {reason}"))
    }
}
