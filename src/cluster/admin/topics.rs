//! Creating, configuring, cleaning and deleting topics without a client. Kafka's validation and messages apply.

use std::sync::Arc;

use crate::cluster::error::ControlError;
use crate::cluster::lifecycle::BrokerLifecycle;
use crate::config::{ConfigAlteration, broker_keys};
use crate::controller::{self, ConfigResource, MetadataStore, MetadataTransaction, NewTopic};
use crate::task::block_in_place;
use crate::wire::{ErrorCode, KafkaError, TopicId};

/// Creates, configures, cleans and deletes topics.
pub(crate) struct TopicAdmin {
    lifecycle: Arc<BrokerLifecycle>,
    metadata: Arc<MetadataStore>,
}

impl TopicAdmin {
    pub(super) fn new(lifecycle: &Arc<BrokerLifecycle>) -> Self {
        Self { lifecycle: lifecycle.clone(), metadata: lifecycle.metadata.clone() }
    }

    pub fn create(&self, topic: &NewTopic) -> Result<(), ControlError> {
        self.lifecycle.check_serving()?;
        check_not_internal(&topic.name)?;
        block_in_place(|| {
            self.metadata.change_now(|transaction| transaction.create_topic(topic).map(drop).map_err(to_control_error))
        })?
    }

    pub fn delete(&self, name: &str) -> Result<(), ControlError> {
        check_not_internal(name)?;
        self.change_topic(name, |transaction, id| {
            if !transaction.image.broker_defaults.get(broker_keys::DELETE_TOPIC_ENABLE) {
                return Err(ControlError::Conflict(
                    "topics cannot be deleted: delete.topic.enable is false".to_owned(),
                ));
            }
            transaction.delete_topic(id);
            Ok(())
        })
    }

    pub fn alter_configs(&self, name: &str, alteration: &ConfigAlteration) -> Result<(), ControlError> {
        self.change_topic(name, |transaction, _| {
            let defaults = transaction.image.broker_defaults.clone();
            transaction
                .alter_configs(ConfigResource::Topic(name.to_owned()), alteration, &defaults)
                .map_err(to_control_error)
        })
    }

    /// Rolls the active segment of each live replica of a topic, and then runs retention and compaction on it.
    pub async fn clean(&self, name: &str) -> Result<(), ControlError> {
        self.lifecycle.check_data_dir()?;
        let image = self.metadata.image();
        let topic = image.topic(name).ok_or_else(|| ControlError::no_topic(name))?;
        if let Some((index, _)) = topic.indexed_partitions().find(|(_, partition)| partition.leader.is_none()) {
            return Err(ControlError::offline(name, index));
        }
        for id in self.lifecycle.broker_ids() {
            let slot = self.lifecycle.lock_slot(id).await?;
            let Some(broker) = &slot.broker else { continue };
            for partition in
                topic.indexed_partitions().filter_map(|(index, _)| broker.replica_manager.find(topic, index).ok())
            {
                block_in_place(|| partition.clean_now()).map_err(|error| ControlError::Failed(error.into()))?;
            }
        }
        Ok(())
    }

    fn change_topic(
        &self,
        name: &str,
        change: impl FnOnce(&mut MetadataTransaction<'_>, TopicId) -> Result<(), ControlError>,
    ) -> Result<(), ControlError> {
        self.lifecycle.check_serving()?;
        block_in_place(|| {
            self.metadata.change_now(|transaction| {
                let id = transaction.image.topic(name).ok_or_else(|| ControlError::no_topic(name))?.id;
                change(transaction, id)
            })
        })?
    }
}

fn check_not_internal(name: &str) -> Result<(), ControlError> {
    match controller::is_internal(name) {
        true => Err(ControlError::Invalid(format!("only the broker creates and deletes {name}"))),
        false => Ok(()),
    }
}

fn to_control_error(error: KafkaError) -> ControlError {
    match error.code {
        ErrorCode::TopicAlreadyExists => ControlError::Conflict(error.to_string()),
        _ => ControlError::Invalid(error.to_string()),
    }
}
