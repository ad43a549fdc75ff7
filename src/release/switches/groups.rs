//! Differences in the group coordinator.

use super::Switch;
use crate::release::KafkaVersion::{V3_9, V4_1, V4_4};

/// Unless the consumer protocol is enabled, groups are served by the coordinator from before KIP-848.
pub(crate) const OLD_COORDINATOR_IS_THE_DEFAULT: Switch = Switch(&[V3_9]);
/// The consumer protocol (KIP-848) needs `group.version`, besides its place in `group.coordinator.rebalance.protocols`.
pub(crate) const CONSUMER_PROTOCOL_IS_A_FEATURE: Switch = Switch(&[V4_1, V4_4]);
/// A new consumer group is at epoch 1 with an empty assignment, so its first member gets epoch 2.
pub(crate) const CONSUMER_GROUPS_START_AT_EPOCH_1: Switch = Switch(&[V4_4]);
/// A consumer group's target assignment may lag behind its epoch, by up to `consumer.assignment.interval.ms` (KIP-1263).
/// So its time is stored, members follow the assignment epoch, and they lose a topic as soon as they unsubscribe.
pub(crate) const ASSIGNMENTS_ARE_BATCHED: Switch = Switch(&[V4_4]);
/// A member may commit a partition with any epoch since the one in which it got that partition (KIP-1251).
pub(crate) const COMMITS_ARE_FENCED_BY_ASSIGNMENT_EPOCH: Switch = Switch(&[V4_4]);
/// A member that has revoked partitions, and must revoke more, moves up one epoch.
pub(crate) const REVOCATION_BUMPS_MEMBER_EPOCH: Switch = Switch(&[V3_9, V4_1]);
/// A known member may join again with epoch 0, whatever its epoch is.
pub(crate) const KNOWN_MEMBERS_MAY_REJOIN: Switch = Switch(&[V4_4]);
/// A change of the assignor that most members prefer bumps the group epoch.
pub(crate) const ASSIGNOR_CHANGE_BUMPS_GROUP_EPOCH: Switch = Switch(&[V4_4]);
/// A member is described as having the partitions that it has yet to revoke.
pub(crate) const DESCRIBED_ASSIGNMENT_HAS_PENDING_REVOCATIONS: Switch = Switch(&[V4_4]);
/// A known instance id is let into a consumer group that is full.
pub(crate) const STATIC_MEMBERS_RETURN_TO_FULL_GROUPS: Switch = Switch(&[V4_4]);
/// With `group.consumer.migration.policy=disabled`, a classic member cannot join a consumer group.
pub(crate) const DISABLED_MIGRATION_REFUSES_CLASSIC_MEMBERS: Switch = Switch(&[V4_4]);
/// A subscription or an assignment with an impossible length is refused as malformed, and does not make Kafka throw.
pub(crate) const INVALID_LENGTHS_ARE_MALFORMED: Switch = Switch(&[V4_4]);
/// FindCoordinator knows the key type of share groups, but finds no coordinator for any key.
pub(crate) const SHARE_COORDINATOR_IS_NEVER_AVAILABLE: Switch = Switch(&[V3_9]);
/// The record of a committed offset has its topic's id.
pub(crate) const OFFSETS_HAVE_TOPIC_IDS: Switch = Switch(&[V4_4]);
/// The coordinator knows none of the records of Streams groups (KIP-1071).
pub(crate) const STREAMS_GROUPS_ARE_UNKNOWN: Switch = Switch(&[V3_9]);
