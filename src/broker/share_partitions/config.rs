//! The configs that decide how a share group's records are delivered, like Kafka's `ShareGroupConfigProvider`.

use std::time::Duration;

use crate::config::{BrokerConfig, BrokerKey, GroupKey, broker_keys, group_keys};
use crate::controller::MetadataImage;
use crate::release::KafkaVersion;
use crate::release::features::SHARE_VERSION;
use crate::replica::FetchIsolation;

/// The level of `share.version` that has dead-letter topics (KIP-1191).
const DEAD_LETTERS_LEVEL: i16 = 2;

/// One group's effective configs. They are read for each operation, so a change applies at once.
#[derive(Clone, Copy)]
pub(crate) struct DeliveryConfig {
    pub kafka_version: KafkaVersion,
    pub record_lock_duration: Duration,
    pub delivery_count_limit: i16,
    pub max_record_locks: i64,
    pub isolation: FetchIsolation,
    pub is_renew_enabled: bool,
    pub has_dead_letter_topic: bool,
}

impl DeliveryConfig {
    pub fn resolve(image: &MetadataImage, broker: &BrokerConfig, group_id: &str) -> Self {
        let overrides = image.group_overrides(group_id);
        let number = |own: GroupKey<i32>, default: BrokerKey<i32>| {
            overrides.and_then(|it| it.get(own)).unwrap_or_else(|| broker.get(default))
        };
        let lock_duration_ms =
            number(group_keys::SHARE_RECORD_LOCK_DURATION_MS, broker_keys::GROUP_SHARE_RECORD_LOCK_DURATION_MS);
        let delivery_count_limit =
            number(group_keys::SHARE_DELIVERY_COUNT_LIMIT, broker_keys::GROUP_SHARE_DELIVERY_COUNT_LIMIT);
        let max_record_locks =
            number(group_keys::SHARE_PARTITION_MAX_RECORD_LOCKS, broker_keys::GROUP_SHARE_PARTITION_MAX_RECORD_LOCKS);
        let isolation = match overrides.and_then(|it| it.get(group_keys::SHARE_ISOLATION_LEVEL)) {
            Some("read_committed") => FetchIsolation::TxnCommitted,
            _ => FetchIsolation::HighWatermark,
        };
        Self {
            kafka_version: image.kafka_version(),
            record_lock_duration: Duration::from_millis(lock_duration_ms as u64),
            delivery_count_limit: delivery_count_limit as i16,
            max_record_locks: max_record_locks.into(),
            isolation,
            is_renew_enabled: overrides.and_then(|it| it.get(group_keys::SHARE_RENEW_ACKNOWLEDGE_ENABLE))
                != Some(false),
            has_dead_letter_topic: dead_letter_topic(image, group_id).is_some(),
        }
    }
}

pub(super) fn dead_letter_topic<'a>(image: &'a MetadataImage, group_id: &str) -> Option<&'a str> {
    let name = image.group_overrides(group_id)?.get(group_keys::ERRORS_DEADLETTERQUEUE_TOPIC_NAME)?;
    (!name.is_empty() && image.feature_level(SHARE_VERSION) >= DEAD_LETTERS_LEVEL).then_some(name)
}
