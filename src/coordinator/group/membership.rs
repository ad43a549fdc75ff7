//! A group's members, whatever the group's type.
//!
//! Match on [`Membership`] without a wildcard, so that the compiler finds every place that a new group type affects.

use super::classic::{self, ClassicGroup, GroupMetadataValue};
use super::consumer::{self, ConsumerGroup, ConsumerGroupRecord};
use super::share::{self, ShareGroup, ShareGroupRecord};
use super::streams::{self, StreamsGroup, StreamsGroupRecord};
use super::{GroupContext, GroupType};
use crate::release::KafkaVersion;

/// The part of a group that depends on its type. Kafka's `Group` interface.
#[derive(Default)]
pub(super) enum Membership {
    /// The group does not exist.
    #[default]
    Absent,
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
    Share(ShareGroup),
    Streams(StreamsGroup),
}

impl Membership {
    /// Returns the group's type, or None if the group does not exist.
    pub fn group_type(&self) -> Option<GroupType> {
        match self {
            Self::Absent => None,
            Self::Classic(_) => Some(GroupType::Classic),
            Self::Consumer(_) => Some(GroupType::Consumer),
            Self::Share(_) => Some(GroupType::Share),
            Self::Streams(_) => Some(GroupType::Streams),
        }
    }

    pub fn is_absent(&self) -> bool {
        self.group_type().is_none()
    }

    /// Whether the group has no members, or does not exist.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Absent => true,
            Self::Classic(group) => group.is_empty(),
            Self::Consumer(group) => group.is_empty(),
            Self::Share(group) => group.is_empty(),
            Self::Streams(group) => group.is_empty(),
        }
    }

    pub fn as_classic(&self) -> Option<&ClassicGroup> {
        match self {
            Self::Classic(group) => Some(group),
            Self::Absent | Self::Consumer(_) | Self::Share(_) | Self::Streams(_) => None,
        }
    }

    pub fn as_consumer(&self) -> Option<&ConsumerGroup> {
        match self {
            Self::Consumer(group) => Some(group),
            Self::Absent | Self::Classic(_) | Self::Share(_) | Self::Streams(_) => None,
        }
    }

    pub fn as_consumer_mut(&mut self) -> Option<&mut ConsumerGroup> {
        match self {
            Self::Consumer(group) => Some(group),
            Self::Absent | Self::Classic(_) | Self::Share(_) | Self::Streams(_) => None,
        }
    }

    pub fn as_share(&self) -> Option<&ShareGroup> {
        if let Self::Share(group) = self { Some(group) } else { None }
    }

    pub fn as_streams(&self) -> Option<&StreamsGroup> {
        if let Self::Streams(group) = self { Some(group) } else { None }
    }

    /// Creates the group for an offset commit, if it does not exist. Kafka calls the result a simple group: a classic
    /// group with no protocol type and no record of its own.
    pub fn ensure_exists(&mut self) {
        if self.is_absent() {
            *self = Self::Classic(ClassicGroup::default());
        }
    }

    /// Applies a classic group's record. Its tombstone is ignored if the group now has another type.
    pub fn apply_classic(&mut self, value: Option<GroupMetadataValue>) {
        match (&mut *self, value) {
            (Self::Classic(group), Some(value)) => group.apply(value),
            (Self::Classic(_), None) => *self = Self::Absent,
            (Self::Absent | Self::Consumer(_) | Self::Share(_) | Self::Streams(_), Some(value)) => {
                *self = Self::Classic(ClassicGroup::from(value))
            }
            (Self::Absent | Self::Consumer(_) | Self::Share(_) | Self::Streams(_), None) => {}
        }
    }

    /// Applies a consumer group's record. After compaction, any record may be the group's first, and tombstones may
    /// remain from a group that has since changed its type.
    pub fn apply_consumer(&mut self, record: ConsumerGroupRecord) {
        match self {
            Self::Consumer(_) if record == ConsumerGroupRecord::GroupEpoch(None) => *self = Self::Absent,
            Self::Consumer(group) => group.apply(record),
            Self::Absent | Self::Classic(_) | Self::Share(_) | Self::Streams(_) => {
                if !record.is_tombstone() {
                    *self = Self::Consumer(ConsumerGroup::from_iter([record]));
                }
            }
        }
    }

    /// Applies a share group's record, in the same way.
    pub fn apply_share(&mut self, record: ShareGroupRecord, kafka_version: KafkaVersion) {
        if self.as_share().is_none() && !record.is_tombstone() {
            *self = Self::Share(ShareGroup::new(kafka_version));
        }
        if let Self::Share(group) = self {
            match record {
                ShareGroupRecord::GroupEpoch(None) => *self = Self::Absent,
                record => group.apply(record),
            }
        }
    }

    /// Applies a Streams group's record, in the same way.
    pub fn apply_streams(&mut self, record: StreamsGroupRecord) {
        if self.as_streams().is_none() && !record.is_tombstone() {
            *self = Self::Streams(StreamsGroup::default());
        }
        if let Self::Streams(group) = self {
            match record {
                StreamsGroupRecord::GroupMetadata(None) => *self = Self::Absent,
                record => group.apply(record),
            }
        }
    }

    /// Writes the group's tombstones, cancels its timers and fails its waiting requests. Its offsets stay.
    pub fn delete(&mut self, context: &mut GroupContext<'_, '_>) {
        context.cancel_all_timers();
        match self {
            Self::Absent => {}
            Self::Classic(group) => {
                group.fail_awaiting_requests(context);
                if group.has_record(context.config) {
                    context.operation.append(classic::record::encode(context.group_id, None));
                }
                self.apply_classic(None);
            }
            Self::Consumer(group) => {
                for tombstone in group.tombstones() {
                    context.operation.append(consumer::records::encode(context.group_id, &tombstone));
                    self.apply_consumer(tombstone);
                }
            }
            Self::Share(group) => {
                for tombstone in group.tombstones() {
                    context.operation.append(share::records::encode(context.group_id, &tombstone));
                    self.apply_share(tombstone, context.config.kafka_version);
                }
            }
            Self::Streams(group) => {
                for tombstone in group.tombstones() {
                    context.operation.append(streams::records::encode(context.group_id, &tombstone));
                    self.apply_streams(tombstone);
                }
            }
        }
        debug_assert!(self.is_absent(), "the tombstones must delete the whole group");
    }

    /// Starts the timers of a group that has just been loaded from the log.
    pub fn on_loaded(&mut self, context: &mut GroupContext<'_, '_>) {
        match self {
            Self::Absent => {}
            Self::Classic(group) => group.on_loaded(context),
            Self::Consumer(group) => group.on_loaded(context),
            Self::Share(group) => group.on_loaded(context),
            Self::Streams(group) => group.on_loaded(context),
        }
    }
}
