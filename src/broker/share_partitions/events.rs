//! The events about a share group's records. `crate::event` says what each means.

use super::handle::SharePartitionHandle;
use super::share_partition::{RecordRange, Transition, TransitionCause};
use super::{AcknowledgeType, RecordState};
use crate::broker::Broker;
use crate::event::{Event, ExhaustedRecords, ShareOutcome};

pub(super) fn count(broker: &Broker, outcome: ShareOutcome, count: i64) {
    broker.services.events.emit(Event::ShareRecordsChanged { outcome, count });
}

/// Call this when a transition takes effect.
pub(super) fn on_transition(broker: &Broker, handle: &SharePartitionHandle, transition: &Transition) {
    let Some(outcome) = outcome_of(transition) else { return };
    let records = transition.records;
    count(broker, outcome, records.count());
    if transition.exceeds_delivery_count() {
        count(broker, ShareOutcome::DeliveryLimitReached, records.count());
        if records.state == RecordState::Archived {
            on_exhausted(broker, handle, records, Some(outcome), None);
        }
    }
}

pub(super) fn on_exhausted(
    broker: &Broker,
    handle: &SharePartitionHandle,
    records: RecordRange,
    last_attempt: Option<ShareOutcome>,
    dead_letter_error: Option<&str>,
) {
    broker.services.events.emit(Event::ShareRecordsExhausted(&ExhaustedRecords {
        group_id: &handle.group_id,
        partition: &handle.partition.name,
        first_offset: records.first_offset,
        count: records.count(),
        delivery_count: records.delivery_count,
        last_attempt,
        dead_letter_error,
    }));
}

pub(super) fn outcome_of(transition: &Transition) -> Option<ShareOutcome> {
    match transition.cause {
        TransitionCause::Acknowledged(AcknowledgeType::Accept) => Some(ShareOutcome::Accepted),
        TransitionCause::Acknowledged(AcknowledgeType::Release) => Some(ShareOutcome::Released),
        TransitionCause::Acknowledged(AcknowledgeType::Reject) => Some(ShareOutcome::Rejected),
        TransitionCause::SessionClosed => Some(ShareOutcome::SessionClosed),
        TransitionCause::LockExpired => Some(ShareOutcome::LockExpired),
        TransitionCause::Acknowledged(AcknowledgeType::Gap | AcknowledgeType::Renew)
        | TransitionCause::DeadLettered => None,
    }
}
