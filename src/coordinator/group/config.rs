//! The broker configs of the group coordinator, like Kafka's `GroupCoordinatorConfig`.

use super::assignor::Assignor;
use super::streams::StreamsGroupConfig;
use crate::config::{BrokerConfig, broker_keys};
use crate::release::KafkaVersion;
use crate::release::switches::groups::OLD_COORDINATOR_IS_THE_DEFAULT;

/// Each field but the first holds the broker config of the same name.
#[derive(Clone, Debug)]
pub(crate) struct GroupCoordinatorConfig {
    pub kafka_version: KafkaVersion,
    pub group_min_session_timeout_ms: i64,
    pub group_max_session_timeout_ms: i64,
    pub group_initial_rebalance_delay_ms: i64,
    pub group_max_size: usize,
    pub group_coordinator_rebalance_protocols: Vec<String>,
    pub group_consumer_session_timeout_ms: i32,
    pub group_consumer_heartbeat_interval_ms: i32,
    pub group_consumer_assignment_interval_ms: i32,
    pub group_consumer_max_size: usize,
    /// The enabled assignors. The first is the default.
    pub group_consumer_assignors: Vec<Assignor>,
    pub group_consumer_migration_policy: MigrationPolicy,
    pub group_consumer_regex_refresh_interval_ms: i64,
    pub group_share_session_timeout_ms: i32,
    pub group_share_heartbeat_interval_ms: i32,
    pub group_share_assignment_interval_ms: i32,
    pub group_share_max_size: usize,
    /// The configs `group.streams.*`.
    pub streams: StreamsGroupConfig,
    pub offset_metadata_max_bytes: usize,
    pub offsets_retention_minutes: i64,
    pub offsets_retention_check_interval_ms: i64,
}

/// `group.consumer.migration.policy`: whether a group with members may be upgraded to a consumer group, and whether it
/// may be downgraded to a classic group.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MigrationPolicy {
    pub upgrade: bool,
    pub downgrade: bool,
}

impl MigrationPolicy {
    pub fn is_disabled(self) -> bool {
        !self.upgrade && !self.downgrade
    }
}

impl GroupCoordinatorConfig {
    pub fn from_config(config: &BrokerConfig) -> Self {
        let policy = config.get(broker_keys::GROUP_CONSUMER_MIGRATION_POLICY).to_lowercase();
        let protocols = config.get(broker_keys::GROUP_COORDINATOR_REBALANCE_PROTOCOLS);
        let assignors = config.get(broker_keys::GROUP_CONSUMER_ASSIGNORS);
        Self {
            kafka_version: config.kafka_version(),
            group_min_session_timeout_ms: config.get(broker_keys::GROUP_MIN_SESSION_TIMEOUT_MS),
            group_max_session_timeout_ms: config.get(broker_keys::GROUP_MAX_SESSION_TIMEOUT_MS),
            group_initial_rebalance_delay_ms: config.get(broker_keys::GROUP_INITIAL_REBALANCE_DELAY_MS),
            group_max_size: config.get(broker_keys::GROUP_MAX_SIZE),
            group_coordinator_rebalance_protocols: protocols.iter().map(|name| name.to_lowercase()).collect(),
            group_consumer_session_timeout_ms: config.get(broker_keys::GROUP_CONSUMER_SESSION_TIMEOUT_MS),
            group_consumer_heartbeat_interval_ms: config.get(broker_keys::GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS),
            group_consumer_assignment_interval_ms: config.get(broker_keys::GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS),
            group_consumer_max_size: config.get(broker_keys::GROUP_CONSUMER_MAX_SIZE),
            group_consumer_assignors: assignors.iter().filter_map(|name| Assignor::from_config(name)).collect(),
            group_consumer_migration_policy: MigrationPolicy {
                upgrade: matches!(&*policy, "upgrade" | "bidirectional"),
                downgrade: matches!(&*policy, "downgrade" | "bidirectional"),
            },
            group_consumer_regex_refresh_interval_ms: config.get(broker_keys::GROUP_CONSUMER_REGEX_REFRESH_INTERVAL_MS),
            group_share_session_timeout_ms: config.get(broker_keys::GROUP_SHARE_SESSION_TIMEOUT_MS),
            group_share_heartbeat_interval_ms: config.get(broker_keys::GROUP_SHARE_HEARTBEAT_INTERVAL_MS),
            group_share_assignment_interval_ms: config.get(broker_keys::GROUP_SHARE_ASSIGNMENT_INTERVAL_MS),
            group_share_max_size: config.get(broker_keys::GROUP_SHARE_MAX_SIZE),
            streams: StreamsGroupConfig::from_config(config),
            offset_metadata_max_bytes: config.get(broker_keys::OFFSET_METADATA_MAX_BYTES).unwrap_or(0),
            offsets_retention_minutes: config.get(broker_keys::OFFSETS_RETENTION_MINUTES),
            offsets_retention_check_interval_ms: config.get(broker_keys::OFFSETS_RETENTION_CHECK_INTERVAL_MS),
        }
    }

    /// Whether clients may use the consumer protocol (KIP-848).
    pub fn is_consumer_protocol_enabled(&self) -> bool {
        self.group_coordinator_rebalance_protocols.iter().any(|protocol| protocol == "consumer")
    }

    /// Whether to answer as Kafka's coordinator from before KIP-848. It has only classic groups, stores none until its
    /// first generation, and deletes an empty group as soon as it deletes offsets.
    pub fn is_old_coordinator(&self) -> bool {
        self.kafka_version.has(OLD_COORDINATOR_IS_THE_DEFAULT) && !self.is_consumer_protocol_enabled()
    }

    /// Returns the assignor with this name, if it is enabled.
    pub(super) fn assignor(&self, name: &str) -> Option<Assignor> {
        self.group_consumer_assignors.iter().copied().find(|assignor| assignor.name() == name)
    }
}
