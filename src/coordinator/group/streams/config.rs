//! The configs of a Streams group: the broker's `group.streams.*`, most of which a group's `streams.*` can override.

use crate::config::{BrokerConfig, broker_keys, group_keys};
use crate::coordinator::shard::MetadataView;

#[derive(Clone, Debug)]
pub(crate) struct StreamsGroupConfig {
    pub max_size: usize,
    pub session_timeout_ms: i32,
    pub heartbeat_interval_ms: i32,
    /// Kafka's default interval, if `heartbeat_interval_ms` is Ottla's shorter default.
    unshortened_heartbeat_interval_ms: Option<i32>,
    pub initial_rebalance_delay_ms: i32,
    pub assignment_interval_ms: i32,
    pub task_offset_interval_ms: i32,
    pub acceptable_recovery_lag: i64,
    pub num_warmup_replicas: i32,
    pub assignment: AssignmentConfigs,
}

/// The configs whose change causes a rebalance. They are stored with the group epoch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct AssignmentConfigs {
    pub num_standby_replicas: i32,
    /// The client tags that every member should have. The sticky assignor does not use them.
    pub rack_aware_assignment_tags: Vec<String>,
}

impl StreamsGroupConfig {
    pub fn from_config(config: &BrokerConfig) -> Self {
        Self {
            max_size: config.get(broker_keys::GROUP_STREAMS_MAX_SIZE),
            session_timeout_ms: config.get(broker_keys::GROUP_STREAMS_SESSION_TIMEOUT_MS),
            heartbeat_interval_ms: config.get(broker_keys::GROUP_STREAMS_HEARTBEAT_INTERVAL_MS),
            unshortened_heartbeat_interval_ms: config.unshortened_streams_heartbeat_interval_ms(),
            initial_rebalance_delay_ms: config.get(broker_keys::GROUP_STREAMS_INITIAL_REBALANCE_DELAY_MS),
            assignment_interval_ms: config.get(broker_keys::GROUP_STREAMS_ASSIGNMENT_INTERVAL_MS),
            task_offset_interval_ms: config.get(broker_keys::GROUP_STREAMS_TASK_OFFSET_INTERVAL_MS),
            acceptable_recovery_lag: config.get(broker_keys::GROUP_STREAMS_ACCEPTABLE_RECOVERY_LAG),
            num_warmup_replicas: config.get(broker_keys::GROUP_STREAMS_NUM_WARMUP_REPLICAS),
            assignment: AssignmentConfigs {
                num_standby_replicas: config.get(broker_keys::GROUP_STREAMS_NUM_STANDBY_REPLICAS),
                rack_aware_assignment_tags: config.get(broker_keys::GROUP_STREAMS_RACK_AWARE_ASSIGNMENT_TAGS).to_vec(),
            },
        }
    }

    /// Returns the configs for a member whose source topics are missing. A Streams client waits two heartbeat intervals
    /// for them and then stops, so it gets Kafka's default interval in place of Ottla's, as far as its session allows.
    pub(super) fn without_source_topics(&self) -> Self {
        let unshortened = self.unshortened_heartbeat_interval_ms.unwrap_or(self.heartbeat_interval_ms);
        let heartbeat_interval_ms = unshortened.min(self.session_timeout_ms / 2).max(self.heartbeat_interval_ms);
        Self { heartbeat_interval_ms, ..self.clone() }
    }

    /// Returns the broker's configs with one group's own values in their place.
    pub(super) fn for_group(&self, metadata_view: &dyn MetadataView, group_id: &str) -> Self {
        let Some(own) = metadata_view.group_overrides(group_id) else { return self.clone() };
        let or = |key, default| own.get::<i32>(key).unwrap_or(default);
        let tags = own.get(group_keys::STREAMS_RACK_AWARE_ASSIGNMENT_TAGS);
        let lag = own.get(group_keys::STREAMS_ACCEPTABLE_RECOVERY_LAG);
        Self {
            max_size: self.max_size,
            session_timeout_ms: or(group_keys::STREAMS_SESSION_TIMEOUT_MS, self.session_timeout_ms),
            heartbeat_interval_ms: or(group_keys::STREAMS_HEARTBEAT_INTERVAL_MS, self.heartbeat_interval_ms),
            unshortened_heartbeat_interval_ms: self
                .unshortened_heartbeat_interval_ms
                .filter(|_| own.get::<i32>(group_keys::STREAMS_HEARTBEAT_INTERVAL_MS).is_none()),
            initial_rebalance_delay_ms: or(
                group_keys::STREAMS_INITIAL_REBALANCE_DELAY_MS,
                self.initial_rebalance_delay_ms,
            ),
            assignment_interval_ms: or(group_keys::STREAMS_ASSIGNMENT_INTERVAL_MS, self.assignment_interval_ms),
            task_offset_interval_ms: or(group_keys::STREAMS_TASK_OFFSET_INTERVAL_MS, self.task_offset_interval_ms),
            acceptable_recovery_lag: lag.unwrap_or(self.acceptable_recovery_lag),
            num_warmup_replicas: or(group_keys::STREAMS_NUM_WARMUP_REPLICAS, self.num_warmup_replicas),
            assignment: AssignmentConfigs {
                num_standby_replicas: or(
                    group_keys::STREAMS_NUM_STANDBY_REPLICAS,
                    self.assignment.num_standby_replicas,
                ),
                rack_aware_assignment_tags: tags.unwrap_or(&self.assignment.rack_aware_assignment_tags).to_vec(),
            },
        }
    }
}
