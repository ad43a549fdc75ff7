//! Differences in the membership of share groups, and in the share coordinator.

use super::Switch;
use crate::release::KafkaVersion::{V3_9, V4_1, V4_4};

/// The group coordinator has no share groups, so it hides those that another release has stored.
pub(crate) const SHARE_GROUPS_ARE_UNKNOWN: Switch = Switch(&[V3_9]);
/// A heartbeat is refused, before its topics are authorized, unless its member id has 1 to 36 characters.
pub(crate) const SHARE_MEMBER_IDS_ARE_CHECKED: Switch = Switch(&[V4_4]);
/// A partition that is added to a topic that the group reads starts at offset 0, whatever `share.auto.offset.reset` says.
pub(crate) const ADDED_PARTITIONS_START_AT_ZERO: Switch = Switch(&[V4_4]);
/// AlterShareGroupOffsets changes nothing, and lists only the topics that are unknown or not authorized.
pub(crate) const ALTERING_OFFSETS_DOES_NOTHING: Switch = Switch(&[V4_1]);
/// DeleteShareGroupOffsets does not check the group unless the client may read one of the topics.
pub(crate) const DELETING_NO_OFFSETS_SKIPS_THE_GROUP: Switch = Switch(&[V4_1]);
/// The share coordinator refuses a negative leader epoch or state epoch, and does not take -1 to mean any.
pub(crate) const SHARE_STATE_EPOCHS_ARE_REQUIRED: Switch = Switch(&[V4_4]);
/// A write of share state changes neither epoch, and never moves the start offset back.
pub(crate) const SHARE_STATE_WRITES_ONLY_ADVANCE: Switch = Switch(&[V4_4]);
/// Share state has the number of records after the start offset whose delivery is complete (KIP-1226).
pub(crate) const SHARE_STATE_COUNTS_COMPLETE_DELIVERIES: Switch = Switch(&[V4_4]);
/// The message of FENCED_STATE_EPOCH is worded for any coordinator.
pub(crate) const FENCED_STATE_EPOCH_NAMES_NO_SHARE_GROUP: Switch = Switch(&[V4_4]);
/// The `simple` assignor gives each member a partition by the hash of its id, and does not balance.
pub(crate) const SHARE_MEMBERS_ARE_HASHED_TO_PARTITIONS: Switch = Switch(&[V4_1]);
/// FindCoordinator refuses the key of a share partition whose group id has a colon.
pub(crate) const SHARE_KEYS_HAVE_THREE_PARTS: Switch = Switch(&[V4_1]);
