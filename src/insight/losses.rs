//! `lost-records`: acknowledged records were truncated by a change of leader.
//!
//! The loss is certain once a leader takes over with a shorter log, so it does not wait for the old one to come back.

use std::ops::Range;
use std::sync::Arc;

use dashmap::DashMap;

use super::{Finding, FindingKind, Ledger, clipped, counted};
use crate::wire::{LeaderEpoch, Offset, TopicId, TopicPartition};

/// An entry for each replicated partition that has been written.
#[derive(Default)]
pub(super) struct Losses(DashMap<(TopicId, i32), Promise>);

/// A write that its producer was told is done.
pub(crate) struct Acknowledgement<'a> {
    pub client_id: &'a str,
    pub by_leader_alone: bool,
    pub leader_epoch: LeaderEpoch,
    pub end_offset: Offset,
}

#[derive(Default)]
struct Promise {
    /// That of the last write.
    client_id: Arc<str>,
    by_leader_alone: bool,
    end_offset: Offset,
    /// The epoch in which the present leader took over, and where its log ended then.
    takeover: Option<(LeaderEpoch, Offset)>,
}

pub(super) struct Loss {
    client_id: Arc<str>,
    by_leader_alone: bool,
    offsets: Range<Offset>,
}

impl Losses {
    /// A leader may acknowledge a write in the moment after another has taken over.
    pub fn acknowledged(&self, partition: (TopicId, i32), write: Acknowledgement<'_>) -> Option<Loss> {
        let mut promise = self.0.entry(partition).or_default();
        if *promise.client_id != *clipped(write.client_id) {
            promise.client_id = clipped(write.client_id).into();
        }
        promise.by_leader_alone = write.by_leader_alone;
        if let Some((_, kept)) = promise.takeover.filter(|(epoch, _)| write.leader_epoch < *epoch) {
            return promise.loss(kept..write.end_offset);
        }
        promise.end_offset = promise.end_offset.max(write.end_offset);
        None
    }

    pub fn took_over(&self, partition: (TopicId, i32), epoch: LeaderEpoch, end_offset: Offset) -> Option<Loss> {
        let mut promise = self.0.get_mut(&partition)?;
        let loss = promise.loss(end_offset..promise.end_offset);
        (promise.takeover, promise.end_offset) = (Some((epoch, end_offset)), promise.end_offset.min(end_offset));
        loss
    }

    pub fn forget(&self, topic: TopicId, partitions: usize) {
        (0..).take(partitions).for_each(|index| drop(self.0.remove(&(topic, index))));
    }
}

impl Promise {
    fn loss(&self, offsets: Range<Offset>) -> Option<Loss> {
        let by_leader_alone = self.by_leader_alone;
        (!offsets.is_empty()).then(|| Loss { client_id: self.client_id.clone(), by_leader_alone, offsets })
    }
}

impl Loss {
    pub fn report(self, ledger: &mut Ledger, partition: &TopicPartition) {
        let (acks, remedy) = match self.by_leader_alone {
            true => (
                "1",
                "With acks=1 the leader answers before any follower has the record. Set acks=all on the producer.",
            ),
            false => (
                "all",
                "A replica that lacked them became the leader. Set unclean.leader.election.enable=false, and \
                 min.insync.replicas=2 so that no record rests on one broker.",
            ),
        };
        let Range { start, end } = self.offsets;
        let message = format!(
            "{partition} lost {} from offset {start} on, which its new leader does not have. The last was written by \
             the client {:?} with acks={acks}.",
            counted(end - start, "acknowledged record"),
            self.client_id,
        );
        let finding = Finding::new(FindingKind::LostRecords, message, remedy).of_topic(&partition.topic);
        ledger.report(partition.to_string(), finding.of_client(&self.client_id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARTITION: (TopicId, i32) = (TopicId(uuid::Uuid::max()), 0);

    fn acknowledge(losses: &Losses, epoch: i32, end_offset: Offset) -> Option<Range<Offset>> {
        let write =
            Acknowledgement { client_id: "c", by_leader_alone: true, leader_epoch: LeaderEpoch(epoch), end_offset };
        losses.acknowledged(PARTITION, write).map(|loss| loss.offsets)
    }

    fn take_over(losses: &Losses, epoch: i32, end_offset: Offset) -> Option<Range<Offset>> {
        losses.took_over(PARTITION, LeaderEpoch(epoch), end_offset).map(|loss| loss.offsets)
    }

    #[test]
    fn a_loss_is_reported_once() {
        let losses = Losses::default();
        acknowledge(&losses, 0, 5);
        assert_eq!([take_over(&losses, 1, 3), take_over(&losses, 2, 3)], [Some(3..5), None]);
    }

    #[test]
    fn records_that_were_never_acknowledged_are_no_loss() {
        let losses = Losses::default();
        acknowledge(&losses, 0, 5);
        assert_eq!([take_over(&losses, 1, 9), take_over(&losses, 2, 5)], [None, None]);
    }

    #[test]
    fn an_old_leaders_late_answer_is_a_loss_only_beyond_what_the_new_one_has() {
        let losses = Losses::default();
        acknowledge(&losses, 0, 3);
        take_over(&losses, 1, 4);
        assert_eq!([acknowledge(&losses, 0, 4), acknowledge(&losses, 0, 6)], [None, Some(4..6)]);
    }
}
