//! Moving a partition to other brokers.
//!
//! The new replicas are added beside the old ones, and the old ones go once all that stay are in sync.

use super::election::{Election, Transition};
use super::topics::bad_assignment;
use super::{Draft, PartitionState, placement};
use crate::wire::{BrokerId, ErrorCode, KafkaError};

impl PartitionState {
    pub fn is_reassigning(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }
}

impl Draft<'_> {
    /// Starts a move to `target`, or with none cancels the move in progress.
    pub fn reassign(
        &mut self,
        name: &str,
        index: i32,
        target: Option<Vec<BrokerId>>,
        may_resize: bool,
    ) -> Result<(), KafkaError> {
        let unknown = |what| KafkaError::new(ErrorCode::UnknownTopicOrPartition, format!("Unable to find {what}."));
        let topic = self.image.topic(name).ok_or_else(|| unknown(format!("a topic named {name}")))?;
        let state = topic.partition(index).ok_or_else(|| unknown(format!("partition {name}:{index}")))?;
        let mut transition = self.transition(topic, index, state);
        match target {
            Some(target) => {
                placement::check_assignment(self.image, &target, None)?;
                transition.begin_reassignment(target, may_resize)?;
            }
            None => transition.cancel_reassignment()?,
        }
        self.settle(transition);
        Ok(())
    }
}

impl Transition<'_> {
    fn begin_reassignment(&mut self, target: Vec<BrokerId>, may_resize: bool) -> Result<(), KafkaError> {
        let size = self.before.replicas.len() - self.before.removing.len();
        if !may_resize && target.len() != size {
            let message = format!("The replication factor is changed from {size} to {}", target.len());
            return Err(KafkaError::new(ErrorCode::InvalidReplicationFactor, message));
        }
        let (adding, removing) = (without(&target, &self.before.replicas), without(&self.before.replicas, &target));
        self.after.replicas = [&target[..], &removing].concat();
        // What an earlier move added still counts as added, so that cancelling goes back to where that began.
        self.after.adding.extend(adding);
        self.after.adding.sort();
        self.after.removing = removing;
        Ok(())
    }

    fn cancel_reassignment(&mut self) -> Result<(), KafkaError> {
        if !self.before.is_reassigning() {
            return Err(ErrorCode::NoReassignmentInProgress.into());
        }
        let state = &mut self.after;
        state.removing.clear();
        let added = std::mem::take(&mut state.adding);
        state.replicas.retain(|replica| !added.contains(replica));
        state.isr.retain(|replica| !added.contains(replica));
        if state.isr.is_empty() && self.election != Election::Unclean {
            return Err(bad_assignment(format!(
                "Unable to revert partition assignment for {}:{} because it would require an unclean leader election.",
                self.topic.name, self.index
            )));
        }
        Ok(())
    }

    pub(super) fn complete_reassignment(&mut self) {
        let state = &mut self.after;
        let stays = |replica: &BrokerId| !state.removing.contains(replica);
        if state.is_reassigning() && state.replicas.iter().filter(|r| stays(r)).all(|r| state.isr.contains(r)) {
            state.replicas.retain(stays);
            state.isr.retain(stays);
            state.adding.clear();
            state.removing.clear();
        }
    }
}

/// Those of `brokers` that are not among `others`, in ascending order.
fn without(brokers: &[BrokerId], others: &[BrokerId]) -> Vec<BrokerId> {
    let mut rest: Vec<_> = brokers.iter().copied().filter(|broker| !others.contains(broker)).collect();
    rest.sort();
    rest
}
