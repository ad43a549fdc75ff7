//! Creates topics, adds partitions and deletes topics, with the checks of Kafka's `ReplicationControlManager` in the
//! same order.

use std::collections::BTreeMap;

use super::{MetadataImage, MetadataRecord, MetadataTransaction, PartitionRegistration, TopicImage, placement};
use crate::config::{self, BrokerKey, Properties, broker_keys, invalid_config, invalid_request, topic_keys};
use crate::limit::Limit;
use crate::wire::{BrokerId, ErrorCode, KafkaError, TopicId};

pub(crate) const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub(crate) const TRANSACTIONS_TOPIC: &str = "__transaction_state";
pub(crate) const METADATA_TOPIC: &str = "__cluster_metadata";
pub(crate) const SHARE_STATE_TOPIC: &str = "__share_group_state";

pub(crate) fn is_internal(topic: &str) -> bool {
    matches!(topic, OFFSETS_TOPIC | TRANSACTIONS_TOPIC | SHARE_STATE_TOPIC)
}

pub(crate) struct NewTopic {
    pub name: String,
    pub layout: TopicLayout,
    /// A config whose value is None is rejected.
    pub configs: Vec<(String, Option<String>)>,
}

/// The partitions and replicas that a client requested for a new topic. A number that is None takes the broker's
/// default.
#[derive(Default)]
pub(crate) struct TopicLayout {
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    /// The manual assignment: each partition's index and replicas. It is empty if the controller places the replicas.
    pub assignments: Vec<(i32, Vec<BrokerId>)>,
}

impl NewTopic {
    /// Returns the topic to auto-create for `name`. The replication factor of an internal topic is capped at the number
    /// of brokers.
    pub fn for_auto_creation(name: &str, image: &MetadataImage) -> Self {
        let config = &image.broker_defaults;
        let capped = |key: BrokerKey<i64>| config.get(key).min(image.brokers.len() as i64);
        let (partitions, replicas, configs) = match name {
            OFFSETS_TOPIC => (
                config.get(broker_keys::OFFSETS_TOPIC_NUM_PARTITIONS),
                capped(broker_keys::OFFSETS_TOPIC_REPLICATION_FACTOR),
                vec![
                    (topic_keys::CLEANUP_POLICY.name, "compact".to_owned()),
                    (topic_keys::COMPRESSION_TYPE.name, "producer".to_owned()),
                    (topic_keys::SEGMENT_BYTES.name, config.get(broker_keys::OFFSETS_TOPIC_SEGMENT_BYTES).to_string()),
                ],
            ),
            TRANSACTIONS_TOPIC => (
                config.get(broker_keys::TRANSACTION_STATE_LOG_NUM_PARTITIONS),
                capped(broker_keys::TRANSACTION_STATE_LOG_REPLICATION_FACTOR),
                vec![
                    (topic_keys::CLEANUP_POLICY.name, "compact".to_owned()),
                    (topic_keys::COMPRESSION_TYPE.name, "uncompressed".to_owned()),
                    (
                        topic_keys::MIN_INSYNC_REPLICAS.name,
                        capped(broker_keys::TRANSACTION_STATE_LOG_MIN_ISR).to_string(),
                    ),
                    (
                        topic_keys::SEGMENT_BYTES.name,
                        config.get(broker_keys::TRANSACTION_STATE_LOG_SEGMENT_BYTES).to_string(),
                    ),
                    (topic_keys::UNCLEAN_LEADER_ELECTION_ENABLE.name, "false".to_owned()),
                ],
            ),
            SHARE_STATE_TOPIC => (
                config.get(broker_keys::SHARE_COORDINATOR_STATE_TOPIC_NUM_PARTITIONS),
                capped(broker_keys::SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR),
                vec![
                    (topic_keys::CLEANUP_POLICY.name, "delete".to_owned()),
                    (topic_keys::COMPRESSION_TYPE.name, "producer".to_owned()),
                    (
                        topic_keys::MIN_INSYNC_REPLICAS.name,
                        capped(broker_keys::SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR).to_string(),
                    ),
                    (topic_keys::RETENTION_MS.name, "-1".to_owned()),
                    (
                        topic_keys::SEGMENT_BYTES.name,
                        config.get(broker_keys::SHARE_COORDINATOR_STATE_TOPIC_SEGMENT_BYTES).to_string(),
                    ),
                ],
            ),
            _ => (
                config.get(broker_keys::NUM_PARTITIONS),
                config.get(broker_keys::DEFAULT_REPLICATION_FACTOR),
                Vec::new(),
            ),
        };
        Self {
            name: name.to_owned(),
            layout: TopicLayout {
                partitions: Some(partitions as i32),
                replication_factor: Some(replicas as i16),
                assignments: Vec::new(),
            },
            configs: configs.into_iter().map(|(key, value)| (key.to_owned(), Some(value))).collect(),
        }
    }
}

impl MetadataImage {
    /// Returns how many topics one Metadata request may auto-create.
    pub fn max_auto_created_topics_per_request(&self) -> i64 {
        let max_partitions = self.broker_defaults.get(broker_keys::OTTLA_MAX_REQUEST_PARTITIONS);
        (max_partitions / self.broker_defaults.get(broker_keys::NUM_PARTITIONS)).max(1) as i64
    }
}

impl TopicLayout {
    /// Returns the requested replication factor, or else the default. It applies only without a manual assignment.
    pub fn effective_replication_factor(&self, image: &MetadataImage) -> i64 {
        self.replication_factor
            .map_or_else(|| image.broker_defaults.get(broker_keys::DEFAULT_REPLICATION_FACTOR), i64::from)
    }

    /// Returns the requested number of partitions, or else the default.
    pub fn partition_count(&self, image: &MetadataImage) -> usize {
        match (self.assignments.len(), self.partitions) {
            (0, None) => image.broker_defaults.get(broker_keys::NUM_PARTITIONS),
            (0, Some(count)) => count.max(0) as usize,
            (assigned, _) => assigned,
        }
    }
}

impl MetadataTransaction<'_> {
    pub fn create_topic(&mut self, topic: &NewTopic) -> Result<TopicImage, KafkaError> {
        self.check_new_name(&topic.name)?;
        let configs = self.check_new_configs(&topic.configs)?;
        self.check_request_size(topic.layout.partition_count(self.image))?;
        // Internal topics are exempt, so that groups and transactions still work at the partition limit.
        if !is_internal(&topic.name) {
            self.check_partition_limit(topic.layout.partition_count(self.image))?;
        }
        let partitions =
            if topic.layout.assignments.is_empty() { self.place(topic) } else { self.assign(&topic.layout) }?;
        let created = TopicImage::new(TopicId::random(self.random), topic.name.as_str().into(), configs, partitions);
        self.add_within_limit([created.clone().into()])?;
        self.added_partitions += created.partitions.len();
        Ok(created)
    }

    /// Adds partitions to a topic until it has `count`.
    pub fn add_partitions(
        &mut self,
        name: &str,
        count: i32,
        assignments: Option<Vec<Vec<BrokerId>>>,
    ) -> Result<(), KafkaError> {
        let topic = self.image.topic(name).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        let current = topic.partitions.len();
        let replicas = topic.partitions[0].replicas.len();
        let added = partitions_to_add(name, current, count)?;
        if let Some(given) = assignments.as_ref().map(Vec::len).filter(|given| *given != added) {
            return Err(bad_assignment(format!(
                "Attempted to add {added} additional partition(s), but only {given} assignment(s) were specified."
            )));
        }
        self.check_request_size(added)?;
        self.check_partition_limit(added)?;
        let partitions = match assignments {
            Some(assignments) => (current as i32..)
                .zip(assignments)
                .map(|(index, assigned)| self.assigned_partition(index, assigned, Some(replicas)))
                .collect::<Result<_, _>>()?,
            None => self.placed_partitions(name, added, replicas)?,
        };
        self.added_partitions += added;
        self.records.push(MetadataRecord::AddPartitions { topic: topic.id, partitions });
        Ok(())
    }

    pub fn delete_topic(&mut self, id: TopicId) {
        self.records.push(MetadataRecord::DeleteTopic { id });
    }

    fn check_new_name(&self, name: &str) -> Result<(), KafkaError> {
        if name == METADATA_TOPIC {
            let message = format!("Creation of internal topic {name} is prohibited.");
            return Err(invalid_request(message));
        }
        if self.image.topic(name).is_some() {
            return Err(KafkaError::new(ErrorCode::TopicAlreadyExists, format!("Topic '{name}' already exists.")));
        }
        config::check_topic_name(name)?;
        match self.image.topic_colliding_with(name) {
            Some(other) => Err(KafkaError::new(
                ErrorCode::InvalidTopicException,
                format!("Topic '{name}' collides with existing topic: {other}"),
            )),
            None if self.folds_case => self.check_case(name),
            None => Ok(()),
        }
    }

    /// Rejects a name that differs from another only in case. On a case-insensitive file system, the two topics would
    /// share directories and overwrite each other's records.
    fn check_case(&self, name: &str) -> Result<(), KafkaError> {
        let pending = self.records.iter().filter_map(|record| match record {
            MetadataRecord::CreateTopic { name, .. } => Some(name),
            _ => None,
        });
        let Some(other) = self.image.topic_names().chain(pending).find(|other| other.eq_ignore_ascii_case(name)) else {
            return Ok(());
        };
        let message = format!(
            "Topic '{name}' collides with existing topic: {other}. The file system of Ottla's data directory does not \
             tell capitals from small letters."
        );
        Err(KafkaError::new(ErrorCode::InvalidTopicException, message))
    }

    fn check_new_configs(&self, given: &[(String, Option<String>)]) -> Result<Properties, KafkaError> {
        let valueless: Vec<_> = given.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| &key[..]).collect();
        if !valueless.is_empty() {
            let message = format!("Null value not supported for topic configs: {}", valueless.join(","));
            return Err(invalid_config(message));
        }
        let configs = given.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))).collect();
        config::validate_topic(&configs, &self.image.broker_defaults)?;
        Ok(configs)
    }

    /// Checks the number of partitions that one request creates. Kafka has the same limit and message, but it is not
    /// configurable there.
    pub fn check_request_size(&self, partitions: usize) -> Result<(), KafkaError> {
        if partitions > self.image.broker_defaults.get(broker_keys::OTTLA_MAX_REQUEST_PARTITIONS) {
            let message = "Excessively large number of partitions per request.";
            return Err(KafkaError::new(ErrorCode::PolicyViolation, message));
        }
        Ok(())
    }

    fn check_partition_limit(&self, partitions: usize) -> Result<(), KafkaError> {
        Limit::from_config(&self.image.broker_defaults, broker_keys::OTTLA_MAX_PARTITIONS, "partitions")
            .check(self.partition_count() + partitions)
    }

    /// Returns the number of partitions in the cluster, including those that this transaction adds.
    fn partition_count(&self) -> usize {
        self.image.partition_count + self.added_partitions
    }

    fn place(&self, NewTopic { name, layout, .. }: &NewTopic) -> Result<Vec<PartitionRegistration>, KafkaError> {
        let replicas = layout.effective_replication_factor(self.image);
        if replicas < 1 {
            let message = "Replication factor must be larger than 0, or -1 to use the default value.";
            return Err(KafkaError::new(ErrorCode::InvalidReplicationFactor, message));
        }
        if layout.partition_count(self.image) == 0 {
            let message = "Number of partitions was set to an invalid non-positive value.";
            return Err(KafkaError::new(ErrorCode::InvalidPartitions, message));
        }
        self.placed_partitions(name, layout.partition_count(self.image), replicas as usize).map_err(|error| {
            KafkaError::new(error.code, format!("Unable to replicate the partition {replicas} time(s): {error}"))
        })
    }

    fn placed_partitions(
        &self,
        name: &str,
        count: usize,
        replicas: usize,
    ) -> Result<Vec<PartitionRegistration>, KafkaError> {
        let existing = self.image.topic(name).map_or(0, |topic| topic.partitions.len());
        let turn = placement::seeded_turn(self.image, name).map_or(self.partition_count(), |first| first + existing);
        let placed = placement::place(self.image, turn, count, replicas)?;
        Ok(placed.into_iter().filter_map(|replicas| self.new_partition(replicas)).collect())
    }

    fn assign(&self, layout: &TopicLayout) -> Result<Vec<PartitionRegistration>, KafkaError> {
        let also_given = match layout {
            TopicLayout { replication_factor: Some(_), .. } => Some("replication factor"),
            TopicLayout { partitions: Some(_), .. } => Some("numPartitions"),
            _ => None,
        };
        if let Some(number) = also_given {
            let message = format!("A manual partition assignment was specified, but {number} was not set to -1.");
            return Err(invalid_request(message));
        }
        let mut partitions = BTreeMap::new();
        let mut expected = None;
        for (index, replicas) in &layout.assignments {
            if partitions.contains_key(index) {
                let message = format!("Found multiple manual partition assignments for partition {index}");
                return Err(bad_assignment(message));
            }
            partitions.insert(*index, self.assigned_partition(*index, replicas.clone(), expected)?);
            expected = Some(replicas.len());
        }
        if !partitions.keys().copied().eq(0..partitions.len() as i32) {
            return Err(bad_assignment("partitions should be a consecutive 0-based integer sequence"));
        }
        Ok(partitions.into_values().collect())
    }

    fn assigned_partition(
        &self,
        index: i32,
        replicas: Vec<BrokerId>,
        expected: Option<usize>,
    ) -> Result<PartitionRegistration, KafkaError> {
        placement::check_assignment(self.image, &replicas, expected)?;
        self.new_partition(replicas).ok_or_else(|| {
            bad_assignment(format!(
                "All brokers specified in the manual partition assignment for partition {index} are fenced or in \
                 controlled shutdown."
            ))
        })
    }

    /// Creates a partition whose ISR is its live replicas. Returns None if every replica is down.
    fn new_partition(&self, replicas: Vec<BrokerId>) -> Option<PartitionRegistration> {
        let isr: Vec<_> = replicas.iter().copied().filter(|replica| self.image.is_up(*replica)).collect();
        Some(PartitionRegistration {
            leader: Some(*isr.first()?),
            replicas,
            isr,
            leader_epoch: self.image.initial_leader_epoch,
            partition_epoch: 0,
            elr: Vec::new(),
            last_known_leader: None,
            adding_replicas: Vec::new(),
            removing_replicas: Vec::new(),
        })
    }
}

/// Returns how many partitions must be added to reach `count`, or Kafka's error if that is not an increase.
fn partitions_to_add(name: &str, current: usize, count: i32) -> Result<usize, KafkaError> {
    let message = match i64::from(count) - current as i64 {
        added @ 1.. => return Ok(added as usize),
        0 => format!("Topic already has {current} partition(s)."),
        _ => format!("The topic {name} currently has {current} partition(s); {count} would not be an increase."),
    };
    Err(KafkaError::new(ErrorCode::InvalidPartitions, message))
}

pub(super) fn bad_assignment(message: impl Into<String>) -> KafkaError {
    KafkaError::new(ErrorCode::InvalidReplicaAssignment, message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controller::{BrokerRegistration, MetadataDelta};
    use crate::host::Host;

    #[test]
    fn names_that_differ_only_in_case_collide_only_where_their_folders_would() {
        let mut image = MetadataImage::new(Default::default(), Properties::new());
        let broker = BrokerRegistration { id: BrokerId(1), rack: None, endpoints: Vec::new() };
        image.apply(MetadataRecord::RegisterBroker(broker), &mut MetadataDelta::default());
        let create = |image: &MetadataImage, is_case_insensitive, names: &[&str]| {
            let host = Host { is_case_insensitive, ..Host::system() };
            let mut transaction = MetadataTransaction::new(image, &host);
            let mut create = |name| transaction.create_topic(&NewTopic::for_auto_creation(name, image)).is_ok();
            (Vec::from_iter(names.iter().map(|name| create(name))), transaction.records)
        };
        for record in create(&image, true, &["orders"]).1 {
            image.apply(record, &mut MetadataDelta::default());
        }

        assert_eq!(create(&image, true, &["Orders", "prices", "PRICES"]).0, [false, true, false]);
        assert_eq!(create(&image, false, &["Orders", "prices", "PRICES"]).0, [true, true, true]);
    }
}
