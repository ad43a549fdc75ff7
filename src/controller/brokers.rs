//! Registers, fences and unregisters brokers, and updates their partitions. Kafka does this in `ClusterControlManager`
//! and `ReplicationControlManager`.

use super::election::FencingChange;
use super::{BrokerRegistration, MetadataRecord, MetadataTransaction};
use crate::wire::{BrokerId, ErrorCode, KafkaError, TopicId};

/// How a broker went down.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ShutdownKind {
    /// It was stopped, and lost no writes.
    Controlled,
    /// It crashed, and may have lost writes.
    Unclean,
}

impl MetadataTransaction<'_> {
    /// Records that the process has started. The first start creates the cluster, with `wanted_id` or a random id.
    /// Later starts bump every partition's epochs.
    pub fn record_startup(&mut self, wanted_id: Option<&str>) {
        self.records.push(if self.image.cluster_id.is_empty() {
            MetadataRecord::Cluster {
                id: wanted_id.map_or_else(|| TopicId::random(self.random).to_string(), str::to_owned),
            }
        } else {
            MetadataRecord::Restart
        });
    }

    /// Registers and unfences a broker, and elects it for the partitions that were waiting for it. After an unclean
    /// shutdown it is removed from every ELR, since it may have lost records.
    pub fn register_broker(&mut self, registration: BrokerRegistration) {
        let id = registration.id;
        let known = self.image.brokers.get(&id);
        let was_up = known.is_some_and(|broker| !broker.fenced);
        let had_clean_shutdown = known.is_some_and(|broker| !broker.crashed);
        self.records.push(MetadataRecord::RegisterBroker(registration));
        if was_up {
            return;
        }
        self.change_partitions(|builder| {
            builder.fencing_change = Some(FencingChange::Unfence(id));
            builder.after.elr.retain(|replica| had_clean_shutdown || *replica != id);
            builder.before.replicas.contains(&id)
        });
    }

    /// Fences a broker that has gone down. It leaves every ISR, and its partitions get new leaders.
    pub fn fence_broker(&mut self, broker: BrokerId, shutdown: ShutdownKind) {
        self.records
            .push(MetadataRecord::FenceBroker { broker, controlled_shutdown: shutdown == ShutdownKind::Controlled });
        self.remove_from_isrs(broker);
    }

    /// Records a crash. The broker is fenced at once, except under `--strict`, where [`Self::fence_if_crashed`] follows
    /// when its session has timed out.
    pub fn record_crash(&mut self, broker: BrokerId) {
        if self.image.broker_defaults.is_strict() {
            self.records.push(MetadataRecord::BrokerCrashed { broker });
        } else {
            self.fence_broker(broker, ShutdownKind::Unclean);
        }
    }

    /// Fences a broker that has crashed and is not fenced yet.
    pub fn fence_if_crashed(&mut self, broker: BrokerId) {
        if self.image.is_up(broker) && !self.image.is_running(broker) {
            self.fence_broker(broker, ShutdownKind::Unclean);
        }
    }

    pub fn unregister_broker(&mut self, broker: BrokerId) -> Result<(), KafkaError> {
        if !self.image.brokers.contains_key(&broker) {
            let message = format!("Broker ID {broker} is not currently registered");
            return Err(KafkaError::new(ErrorCode::BrokerIdNotRegistered, message));
        }
        self.records.push(MetadataRecord::UnregisterBroker { broker });
        self.remove_from_isrs(broker);
        Ok(())
    }

    fn remove_from_isrs(&mut self, broker: BrokerId) {
        self.change_partitions(|builder| {
            builder.fencing_change = Some(FencingChange::Fence(broker));
            builder.after.isr.retain(|replica| *replica != broker);
            builder.before.isr.contains(&broker)
        });
    }
}
