//! A member accepts, releases or rejects the records that it has acquired, or renews their locks.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Instant;

use super::{
    AcquisitionLock, DeliveryConfig, InFlightRange, RANGE_BYTES, RecordState, SharePartition, Tracking, Transition,
    TransitionCause, given_up,
};
use crate::release::switches::share_fetch::UNACQUIRED_OFFSET_IS_CALLED_A_BATCH;
use crate::wire::{ErrorCode, KafkaError, Offset};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AcknowledgeType {
    /// The offset has no record for the application, as with a transaction marker or after compaction.
    Gap,
    Accept,
    Release,
    Reject,
    Renew,
}

/// `types` has one type for all the offsets, or one for each.
pub(crate) struct AcknowledgementBatch {
    pub first_offset: Offset,
    pub last_offset: Offset,
    pub types: Vec<AcknowledgeType>,
}

impl SharePartition {
    /// Starts the transitions of all batches, or of none. Offsets below the start offset are ignored, whoever sends them.
    pub fn acknowledge(
        &mut self,
        member_id: &Arc<str>,
        batches: &[AcknowledgementBatch],
        config: &DeliveryConfig,
        now: Instant,
    ) -> Result<Vec<Transition>, KafkaError> {
        let mut transitions = Vec::new();
        let start_offset = self.start_offset;
        let outcome = batches.iter().filter(|batch| batch.last_offset >= start_offset).try_for_each(|batch| {
            self.check_delivered(batch)?;
            self.runs_within_ranges(batch).into_iter().try_for_each(|(offsets, acknowledge_type)| {
                self.check_held(member_id, offsets.clone(), config)?;
                self.check_room_to_isolate(&offsets)?;
                let renewed = self.renewed_lock(acknowledge_type, member_id, config, now)?;
                for (first_offset, range) in self.isolate(offsets).filter(|(_, range)| range.lock.is_some()) {
                    if batch.types.len() > 1 {
                        range.track_by_offset();
                    }
                    let cause = TransitionCause::Acknowledged(acknowledge_type);
                    match range.state_after(acknowledge_type, config) {
                        Some(state) => transitions.push(range.start_transition(*first_offset, state, cause)),
                        None => range.lock.clone_from(&renewed),
                    }
                }
                Ok(())
            })
        });
        outcome.inspect_err(|_| self.complete(&transitions, false)).map(|()| transitions)
    }

    /// Splits the batch's runs where a range ends. Kafka takes the ranges in turn, so those before a refused one are left
    /// tracked by offset, which shows in the messages of later errors.
    fn runs_within_ranges(&self, batch: &AcknowledgementBatch) -> Vec<(RangeInclusive<Offset>, AcknowledgeType)> {
        let parts = batch.runs().flat_map(|(run, acknowledge_type)| {
            let (start, end) = (*run.start(), *run.end());
            self.overlapping(run)
                .map(move |(first, range)| (first.max(start)..=range.last_offset.min(end), acknowledge_type))
        });
        parts.collect()
    }

    fn check_delivered(&self, batch: &AcknowledgementBatch) -> Result<(), KafkaError> {
        let last_up_to = |offset: Offset| {
            self.in_flight.range(..=offset).map(|(_, range)| range).rfind(|range| range.tracking != Tracking::Untracked)
        };
        let not_found = |code, reason| Err(KafkaError::new(code, format!("Batch record not found. The {reason}.")));
        match last_up_to(batch.first_offset.max(self.start_offset)).and(last_up_to(batch.last_offset)) {
            None => not_found(ErrorCode::InvalidRecordState, "request batch offsets are not found in the cache"),
            Some(last) if last.last_offset < batch.first_offset => {
                not_found(ErrorCode::InvalidRequest, "first offset in request is past acquired records")
            }
            Some(last) if last.last_offset < batch.last_offset => {
                not_found(ErrorCode::InvalidRequest, "last offset in request is past acquired records")
            }
            Some(_) => Ok(()),
        }
    }

    fn check_held(
        &self,
        member_id: &str,
        offsets: RangeInclusive<Offset>,
        config: &DeliveryConfig,
    ) -> Result<(), KafkaError> {
        self.overlapping(offsets).try_for_each(|(_, range)| {
            let is_owner = range.held_lock().map(|lock| *lock.member_id == *member_id);
            let message = match (range.tracking, is_owner) {
                (Tracking::Untracked, _) | (_, Some(true)) => return Ok(()),
                (Tracking::ByBatch, Some(false)) => "Member is not the owner of batch record",
                (Tracking::ByOffset, Some(false)) => "Member is not the owner of offset",
                (Tracking::ByBatch, None) => {
                    "The batch cannot be acknowledged. The batch is not in the acquired state."
                }
                (Tracking::ByOffset, None) if config.kafka_version.has(UNACQUIRED_OFFSET_IS_CALLED_A_BATCH) => {
                    "The batch cannot be acknowledged. The offset is not acquired."
                }
                (Tracking::ByOffset, None) => "The offset cannot be acknowledged. The offset is not acquired.",
            };
            Err(KafkaError::new(ErrorCode::InvalidRecordState, message))
        })
    }

    /// Whole ranges can be acknowledged however much memory is in use, since that is what frees it.
    fn check_room_to_isolate(&self, offsets: &RangeInclusive<Offset>) -> Result<(), KafkaError> {
        let splits = |offset: &Offset| self.overlapping(*offset..=*offset).any(|(first, _)| first < *offset);
        self.memory
            .check_room_for([*offsets.start(), offsets.end() + 1].into_iter().filter(splits).count() * RANGE_BYTES)
    }

    fn renewed_lock(
        &mut self,
        acknowledge_type: AcknowledgeType,
        member_id: &Arc<str>,
        config: &DeliveryConfig,
        now: Instant,
    ) -> Result<Option<AcquisitionLock>, KafkaError> {
        match acknowledge_type {
            AcknowledgeType::Renew if config.is_renew_enabled => Ok(Some(self.new_lock(member_id, config, now))),
            AcknowledgeType::Renew => Err(KafkaError::new(
                ErrorCode::InvalidRecordState,
                "Renewing acquisition locks is not enabled for the group.",
            )),
            _ => Ok(None),
        }
    }
}

impl InFlightRange {
    /// Returns None if the records stay acquired.
    fn state_after(&self, acknowledge_type: AcknowledgeType, config: &DeliveryConfig) -> Option<RecordState> {
        match acknowledge_type {
            AcknowledgeType::Gap => Some(RecordState::Archived),
            AcknowledgeType::Accept => Some(RecordState::Acknowledged),
            AcknowledgeType::Release => Some(self.state_after_release(config)),
            AcknowledgeType::Reject => Some(given_up(config)),
            AcknowledgeType::Renew => None,
        }
    }
}

impl AcknowledgementBatch {
    /// Returns each run of offsets that have one type.
    fn runs(&self) -> impl Iterator<Item = (RangeInclusive<Offset>, AcknowledgeType)> {
        self.types.chunk_by(PartialEq::eq).scan(self.first_offset, |next_offset, run| {
            let first = *next_offset;
            *next_offset = if self.types.len() == 1 { self.last_offset + 1 } else { first + run.len() as i64 };
            Some((first..=*next_offset - 1, run[0]))
        })
    }
}
