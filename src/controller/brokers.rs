//! Brokers coming and going, and what that does to their partitions.

use super::{Draft, Record, Registration};
use crate::wire::{BrokerId, ErrorCode, KafkaError, TopicId};

impl Draft<'_> {
    /// Begins a run of the process: a new cluster, or new epochs for the one that is there.
    pub fn boot(&mut self, wanted_id: Option<&str>) {
        self.records.push(if self.image.cluster_id.is_empty() {
            Record::Cluster { id: wanted_id.map_or_else(|| TopicId::random(self.random).to_string(), str::to_owned) }
        } else {
            Record::Restart
        });
    }

    /// A broker is up, and leads what waited for it. After a crash it is no longer trusted to hold
    /// all that it held.
    pub fn register(&mut self, registration: Registration) {
        let id = registration.id;
        let known = self.image.brokers.get(&id);
        let (was_up, trusted) = known.map_or((false, false), |broker| (!broker.fenced, !broker.crashed));
        self.records.push(Record::Register(registration));
        if was_up {
            return;
        }
        self.revise(|transition| {
            transition.switching = Some((id, true));
            transition.after.eligible.retain(|replica| trusted || *replica != id);
            transition.before.replicas.contains(&id)
        });
    }

    /// A broker is down. It leaves every ISR, and others lead what it led.
    pub fn fence(&mut self, broker: BrokerId, orderly: bool) {
        self.records.push(Record::Fence { broker, orderly });
        self.withdraw(broker);
    }

    pub fn unregister(&mut self, broker: BrokerId) -> Result<(), KafkaError> {
        if !self.image.brokers.contains_key(&broker) {
            let message = format!("Broker ID {broker} is not currently registered");
            return Err(KafkaError::new(ErrorCode::BrokerIdNotRegistered, message));
        }
        self.records.push(Record::Unregister { broker });
        self.withdraw(broker);
        Ok(())
    }

    fn withdraw(&mut self, broker: BrokerId) {
        self.revise(|transition| {
            transition.switching = Some((broker, false));
            transition.after.isr.retain(|replica| *replica != broker);
            transition.before.isr.contains(&broker)
        });
    }
}
