//! Partition reassignment (KIP-455), which moves a partition to other brokers.
//!
//! The new replicas are added alongside the old ones. The old ones are removed once every target replica is in the ISR.

use super::election::{Election, PartitionChangeBuilder};
use super::topics::bad_assignment;
use super::{MetadataTransaction, PartitionRegistration, placement};
use crate::wire::{BrokerId, ErrorCode, KafkaError};

/// Whether a reassignment may change the number of replicas (KIP-860).
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReplicationFactorChange {
    Allowed,
    Forbidden,
}

impl PartitionRegistration {
    pub fn is_reassigning(&self) -> bool {
        !self.adding_replicas.is_empty() || !self.removing_replicas.is_empty()
    }
}

impl MetadataTransaction<'_> {
    /// Starts a reassignment to `target`, or cancels the one in progress if `target` is None.
    pub fn alter_reassignment(
        &mut self,
        name: &str,
        index: i32,
        target: Option<Vec<BrokerId>>,
        factor_change: ReplicationFactorChange,
    ) -> Result<(), KafkaError> {
        let unknown = |what| KafkaError::new(ErrorCode::UnknownTopicOrPartition, format!("Unable to find {what}."));
        let topic = self.image.topic(name).ok_or_else(|| unknown(format!("a topic named {name}")))?;
        let state = topic.partition(index).ok_or_else(|| unknown(format!("partition {name}:{index}")))?;
        let mut builder = self.partition_change(topic, index, state);
        match target {
            Some(target) => {
                placement::check_assignment(self.image, &target, None)?;
                builder.begin_reassignment(target, factor_change)?;
            }
            None => builder.cancel_reassignment()?,
        }
        self.record_partition_change(builder);
        Ok(())
    }
}

impl PartitionChangeBuilder<'_> {
    fn begin_reassignment(
        &mut self,
        target: Vec<BrokerId>,
        factor_change: ReplicationFactorChange,
    ) -> Result<(), KafkaError> {
        let size = self.before.replicas.len() - self.before.removing_replicas.len();
        if factor_change == ReplicationFactorChange::Forbidden && target.len() != size {
            let message = format!("The replication factor is changed from {size} to {}", target.len());
            return Err(KafkaError::new(ErrorCode::InvalidReplicationFactor, message));
        }
        let adding = without(&target, &self.before.replicas);
        let removing = without(&self.before.replicas, &target);
        self.after.replicas = [&target[..], &removing].concat();
        // As in Kafka, an empty adding or removing set does not overwrite that of an earlier reassignment.
        if !adding.is_empty() {
            self.after.adding_replicas = adding;
        }
        if !removing.is_empty() {
            self.after.removing_replicas = removing;
        }
        Ok(())
    }

    fn cancel_reassignment(&mut self) -> Result<(), KafkaError> {
        if !self.before.is_reassigning() {
            return Err(ErrorCode::NoReassignmentInProgress.into());
        }
        let state = &mut self.after;
        state.removing_replicas.clear();
        let added = std::mem::take(&mut state.adding_replicas);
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
        let stays = |replica: &BrokerId| !state.removing_replicas.contains(replica);
        if state.is_reassigning() && state.replicas.iter().filter(|r| stays(r)).all(|r| state.isr.contains(r)) {
            state.replicas.retain(stays);
            state.isr.retain(stays);
            state.adding_replicas.clear();
            state.removing_replicas.clear();
        }
    }
}

/// Returns the `brokers` that are not in `others`, in ascending order.
fn without(brokers: &[BrokerId], others: &[BrokerId]) -> Vec<BrokerId> {
    let mut rest: Vec<_> = brokers.iter().copied().filter(|broker| !others.contains(broker)).collect();
    rest.sort();
    rest
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controller::{BrokerRegistration, MetadataDelta, MetadataImage, NewTopic};
    use crate::host::Host;

    /// The replicas, and those being added and removed, after some moves of a partition that begins on broker 1.
    fn after(moves: &[Option<&[i32]>]) -> [Vec<i32>; 3] {
        let mut image = MetadataImage::new(Default::default(), Default::default());
        let host = Host::system();
        let mut change = |operation: &dyn Fn(&mut MetadataTransaction<'_>)| {
            let mut transaction = MetadataTransaction::new(&image, &host);
            operation(&mut transaction);
            transaction.records.into_iter().for_each(|record| image.apply(record, &mut MetadataDelta::default()));
        };
        for id in [1, 2, 3].map(BrokerId) {
            change(&|transaction| {
                transaction.register_broker(BrokerRegistration { id, rack: None, endpoints: Vec::new() })
            });
        }
        change(&|transaction| {
            drop(transaction.create_topic(&NewTopic::for_auto_creation("orders", transaction.image)).unwrap())
        });
        for target in moves {
            let target = target.map(|ids| ids.iter().copied().map(BrokerId).collect());
            change(&|transaction| {
                transaction.alter_reassignment("orders", 0, target.clone(), ReplicationFactorChange::Allowed).unwrap()
            });
        }
        let state = &image.topic("orders").unwrap().partitions[0];
        [&state.replicas, &state.adding_replicas, &state.removing_replicas]
            .map(|ids| ids.iter().map(|id| id.0).collect())
    }

    #[test]
    fn a_second_move_takes_what_the_first_added_for_granted() {
        assert_eq!(after(&[Some(&[2]), Some(&[3])]), [vec![3, 1, 2], vec![3], vec![1, 2]]);
        assert_eq!(after(&[Some(&[2]), Some(&[3]), None]), [vec![1, 2], vec![], vec![]]);
    }

    #[test]
    fn a_second_move_that_removes_nothing_still_removes_what_the_first_did() {
        assert_eq!(after(&[Some(&[2]), Some(&[1, 2])]), [vec![1, 2], vec![2], vec![1]]);
    }
}
