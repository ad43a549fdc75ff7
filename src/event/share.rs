//! The details of events about share groups' records.

use crate::wire::{Offset, TopicPartition};

/// What has happened to records of a share group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ShareOutcome {
    Acquired,
    Accepted,
    Released,
    Rejected,
    /// Their member closed its share session, or lost its connection, without acknowledging them.
    SessionClosed,
    LockExpired,
    /// They are not delivered again. This comes with one of `Released`, `SessionClosed` and `LockExpired`.
    DeliveryLimitReached,
    /// They have been written to the group's dead-letter topic.
    DeadLettered,
}

/// Consecutive records that have had their last attempt, and of which no dead-letter topic has a record.
pub(crate) struct ExhaustedRecords<'a> {
    pub group_id: &'a str,
    pub partition: &'a TopicPartition,
    pub first_offset: Offset,
    pub count: i64,
    pub delivery_count: i16,
    /// How the last attempt ended. None if an earlier leader saw that.
    pub last_attempt: Option<ShareOutcome>,
    /// Why no dead letter was written, if the group has a topic for them.
    pub dead_letter_error: Option<&'a str>,
}
