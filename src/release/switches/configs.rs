//! Differences in how configs are validated and described. The configs themselves are in `config::catalog`.

use super::Switch;
use crate::release::KafkaVersion::{V3_9, V4_1, V4_4};

/// `min.insync.replicas` is always among the dynamic defaults of all brokers, and no broker can have its own. Eligible
/// leader replicas (KIP-966) need every broker to agree on it.
pub(crate) const MIN_ISR_IS_CLUSTER_WIDE: Switch = Switch(&[V4_1, V4_4]);
/// A group is a type of config resource.
pub(crate) const GROUPS_HAVE_CONFIGS: Switch = Switch(&[V4_1, V4_4]);
/// A group config is described with the broker property that it inherits, as a topic config is.
pub(crate) const GROUP_CONFIGS_HAVE_BROKER_SYNONYMS: Switch = Switch(&[V4_4]);
/// Only the configs that a group sets are held to the broker's bounds, and a refusal gives the bounds as numbers.
pub(crate) const GROUP_CONFIGS_ARE_CHECKED_ONLY_IF_SET: Switch = Switch(&[V4_4]);
/// The configs of a client-metrics subscription are plain text: all those that are set are described as written,
/// whichever were asked for.
pub(crate) const CLIENT_METRICS_CONFIGS_ARE_UNTYPED: Switch = Switch(&[V3_9]);
/// The refusal of a dynamic change lists the properties as `[a, b]`, and not as `Set(a, b)`.
pub(crate) const REFUSED_PROPERTIES_PRINT_AS_JAVA_SET: Switch = Switch(&[V4_4]);
/// A value that is too long for a metadata record is refused with a message, and not with UNKNOWN_SERVER_ERROR.
pub(crate) const LONG_VALUES_ARE_EXPLAINED: Switch = Switch(&[V4_1, V4_4]);
/// An edit of an unknown broker property as a list, or an unknown operation on a logger, is refused with a message, and
/// not with UNKNOWN_SERVER_ERROR.
pub(crate) const UNKNOWN_EDITS_ARE_EXPLAINED: Switch = Switch(&[V4_4]);
/// The refusal to change another node's logger gives this node's id as the one received.
pub(crate) const LOGGER_REFUSAL_REPEATS_OWN_ID: Switch = Switch(&[V3_9]);
