//! Differences in the checks across broker properties. A rule about a property that a release lacks needs no switch.

use super::Switch;
use crate::release::KafkaVersion::{V3_9, V4_1, V4_4};

/// A broker without `process.roles` may use ZooKeeper.
pub(crate) const BROKER_MAY_USE_ZOOKEEPER: Switch = Switch(&[V3_9]);
/// A group's heartbeat interval must be below its session timeout.
pub(crate) const HEARTBEAT_MUST_BE_BELOW_SESSION: Switch = Switch(&[V4_1, V4_4]);
/// Spaces around the commas of `controller.listener.names` are dropped.
pub(crate) const CONTROLLER_LISTENER_NAMES_ARE_TRIMMED: Switch = Switch(&[V4_1, V4_4]);
/// `listener.security.protocol.map` may not spell one listener in two ways.
pub(crate) const LISTENER_IS_MAPPED_ONCE: Switch = Switch(&[V4_1, V4_4]);
/// `group.consumer.assignors` may not have an assignor both by its name and by its class.
pub(crate) const ASSIGNOR_IS_LISTED_ONCE: Switch = Switch(&[V4_4]);
/// The group coordinator cannot load with an empty `group.consumer.assignors`, even if it serves only classic groups.
pub(crate) const CLASSIC_GROUPS_NEED_AN_ASSIGNOR: Switch = Switch(&[V4_1, V4_4]);
