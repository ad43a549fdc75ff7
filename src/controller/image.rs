//! The current metadata, which is the result of applying every record in order. Kafka has the same `MetadataImage` and
//! `MetadataDelta`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{BrokerRegistration, ConfigResource, Endpoint, MetadataRecord, PartitionRegistration, QuotaEntity};
use crate::config::{Address, BrokerConfig, GroupOverrides, Properties, TopicOverrides, broker_keys, topic_keys};
use crate::release::KafkaVersion;
use crate::security::acl::AclCache;
use crate::security::{ScramCredential, ScramMechanism};
use crate::wire::{BrokerId, LeaderEpoch, ProducerId, TopicId};

static NO_PROPERTIES: Properties = Properties::new();

#[derive(Clone)]
pub(crate) struct MetadataImage {
    /// Empty until the first record is applied.
    pub cluster_id: String,
    /// The release that this process answers as. It is not stored.
    pub(super) kafka_version: KafkaVersion,
    /// The number of records applied, which serves as the metadata offset.
    pub version: i64,
    /// How many times the process has started on this data directory.
    pub boot_count: i32,
    /// The leader epoch that a new partition starts with. Only a reset raises it.
    pub initial_leader_epoch: LeaderEpoch,
    /// The broker properties that the process was started with.
    pub static_config: Arc<Properties>,
    /// The static properties, overridden by the dynamic defaults of all brokers.
    pub broker_defaults: Arc<BrokerConfig>,
    pub brokers: BTreeMap<BrokerId, RegisteredBroker>,
    /// The dynamic configs of every resource except topics, whose configs are in [`TopicImage`].
    pub configs: BTreeMap<ConfigResource, Properties>,
    /// The group configs among `configs`, parsed for heartbeats.
    pub(super) group_overrides: BTreeMap<String, GroupOverrides>,
    /// The parsed `advertised.listeners` of each broker on which it was set dynamically.
    pub(super) advertised_listeners: BTreeMap<BrokerId, Vec<(String, Address)>>,
    pub quotas: BTreeMap<QuotaEntity, BTreeMap<String, f64>>,
    pub acls: Arc<AclCache>,
    /// SCRAM credentials, by user and mechanism.
    pub credentials: BTreeMap<String, BTreeMap<ScramMechanism, ScramCredential>>,
    /// The feature levels that UpdateFeatures has set.
    pub features: BTreeMap<String, i16>,
    pub(super) next_producer_id: ProducerId,
    /// The highest id that the schema registry has used, by context.
    pub(super) schema_ids: Arc<BTreeMap<String, i32>>,
    pub(super) partition_count: usize,
    /// The estimated bytes that count against `ottla.max.metadata.bytes`.
    pub(super) memory_usage: usize,
    pub(super) topics: BTreeMap<TopicId, Arc<TopicImage>>,
    pub(super) topic_ids: BTreeMap<Arc<str>, TopicId>,
    /// The names of topics that contain a dot, each after its form with underscores for dots. Topics that one request
    /// created may share that form.
    pub(super) dotted_topic_names: BTreeSet<(String, Arc<str>)>,
}

/// A registered broker and its status. Metadata snapshots store it, so the field names are part of the data format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RegisteredBroker {
    pub registration: BrokerRegistration,
    pub fenced: bool,
    /// Whether its last shutdown was unclean, so that it may have lost writes.
    pub crashed: bool,
    /// Deleted topics whose directories the broker may still have: those deleted while it was down, and the latest
    /// deletions, which a kill may have interrupted. Its directories for these names are stale, even if a new topic has
    /// the same name.
    pub missed_deletions: BTreeSet<Arc<str>>,
}

#[derive(Clone)]
pub(crate) struct TopicImage {
    pub id: TopicId,
    pub name: Arc<str>,
    pub configs: Properties,
    pub partitions: Vec<PartitionRegistration>,
    /// `configs`, parsed.
    pub overrides: TopicOverrides,
}

/// What a batch of records changed, so that brokers need to look only at those topics and partitions.
#[derive(Default)]
pub(crate) struct MetadataDelta {
    /// Topics that were created, got more partitions, or had their configs changed.
    pub topics: BTreeSet<TopicId>,
    pub partitions: BTreeSet<(TopicId, i32)>,
    pub deleted: Vec<Arc<TopicImage>>,
    pub broker_configs: bool,
    pub client_quotas: bool,
}

impl MetadataImage {
    pub fn new(kafka_version: KafkaVersion, static_config: Properties) -> Self {
        Self {
            kafka_version,
            cluster_id: String::new(),
            version: 0,
            boot_count: 0,
            initial_leader_epoch: LeaderEpoch(0),
            broker_defaults: Arc::new(BrokerConfig::new(kafka_version, &static_config)),
            static_config: Arc::new(static_config),
            brokers: BTreeMap::new(),
            configs: BTreeMap::new(),
            group_overrides: BTreeMap::new(),
            advertised_listeners: BTreeMap::new(),
            quotas: BTreeMap::new(),
            acls: Arc::default(),
            credentials: BTreeMap::new(),
            features: BTreeMap::new(),
            next_producer_id: ProducerId(0),
            schema_ids: Arc::default(),
            partition_count: 0,
            memory_usage: 0,
            topics: BTreeMap::new(),
            topic_ids: BTreeMap::new(),
            dotted_topic_names: BTreeSet::new(),
        }
    }

    pub fn kafka_version(&self) -> KafkaVersion {
        self.kafka_version
    }

    pub fn topic(&self, name: &str) -> Option<&TopicImage> {
        self.topic_by_id(*self.topic_ids.get(name)?)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&TopicImage> {
        self.topics.get(&id).map(Arc::as_ref)
    }

    /// Returns every topic, ordered by name.
    pub fn topics(&self) -> impl Iterator<Item = &TopicImage> {
        self.topic_ids.values().filter_map(|id| self.topic_by_id(*id))
    }

    pub(super) fn topic_names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.topic_ids.keys()
    }

    /// Returns the existing topic whose name differs from `name` only in dots and underscores. Kafka rejects such a
    /// name, because its metric names cannot tell the two apart.
    pub(super) fn topic_colliding_with(&self, name: &str) -> Option<&str> {
        let undotted = name.replace('.', "_");
        let next = self.dotted_topic_names.range((undotted.clone(), Arc::default())..).next();
        let dotted = next.filter(|(form, _)| *form == undotted).map(|(_, name)| name);
        self.topic(&undotted).map(|topic| &topic.name).or(dotted).map(Arc::as_ref)
    }

    pub fn is_up(&self, broker: BrokerId) -> bool {
        self.brokers.get(&broker).is_some_and(|broker| !broker.fenced)
    }

    /// Like [`Self::is_up`], but false for a crashed broker that is not fenced yet.
    pub fn is_running(&self, broker: BrokerId) -> bool {
        self.brokers.get(&broker).is_some_and(RegisteredBroker::is_running)
    }

    pub fn running_broker_count(&self) -> usize {
        self.brokers.values().filter(|broker| broker.is_running()).count()
    }

    pub fn live_brokers(&self) -> impl Iterator<Item = &BrokerRegistration> {
        self.brokers.values().filter(|broker| !broker.fenced).map(|broker| &broker.registration)
    }

    /// Returns the dynamic configs that are set on a resource.
    pub fn configs_of(&self, resource: &ConfigResource) -> &Properties {
        match resource {
            ConfigResource::Topic(name) => self.topic(name).map(|topic| &topic.configs),
            other => self.configs.get(other),
        }
        .unwrap_or(&NO_PROPERTIES)
    }

    /// Resolves a broker's config from its static properties and the dynamic configs in this image.
    pub fn broker_config(&self, broker: BrokerId, static_config: &Properties) -> BrokerConfig {
        let of = |broker| self.configs_of(&ConfigResource::Broker(broker));
        BrokerConfig::resolve(self.kafka_version, static_config, of(None), of(Some(broker)))
    }

    /// Returns the address to advertise to a listener's clients for a broker. A dynamic `advertised.listeners`
    /// overrides the registered one.
    pub fn endpoint(&self, broker: &BrokerRegistration, listener: &str) -> Option<Endpoint> {
        let mut endpoint = broker.endpoints.iter().find(|endpoint| endpoint.listener == listener)?.clone();
        let mut advertised = self.advertised_listeners.get(&broker.id).into_iter().flatten();
        if let Some((_, address)) = advertised.find(|(name, _)| name == listener) {
            endpoint.host = Some(address.host.clone()).filter(|host| !host.is_empty());
            endpoint.port = address.port;
        }
        Some(endpoint)
    }

    /// Returns the topic's effective `min.insync.replicas`. Callers cap it at a partition's number of replicas.
    pub fn min_isr(&self, topic: &TopicImage) -> usize {
        let own = topic.overrides.get(topic_keys::MIN_INSYNC_REPLICAS);
        own.unwrap_or_else(|| self.broker_defaults.get(broker_keys::MIN_INSYNC_REPLICAS))
    }

    /// Returns the configs that are set on a group, or None if the group uses only defaults.
    pub fn group_overrides(&self, group: &str) -> Option<&GroupOverrides> {
        self.group_overrides.get(group)
    }

    /// Returns the topic's effective `unclean.leader.election.enable`.
    pub(super) fn allows_unclean_election(&self, topic: &TopicImage) -> bool {
        let own = topic.overrides.get(topic_keys::UNCLEAN_LEADER_ELECTION_ENABLE);
        own.unwrap_or_else(|| self.broker_defaults.get(broker_keys::UNCLEAN_LEADER_ELECTION_ENABLE))
    }

    /// Applies one record, and notes in the delta what it changed.
    pub fn apply(&mut self, record: MetadataRecord, delta: &mut MetadataDelta) {
        self.version += 1;
        self.memory_usage = self.memory_usage.saturating_add_signed(self.memory_growth(&record));
        match record {
            MetadataRecord::Cluster { id } => {
                self.cluster_id = id;
                self.boot_count = 1;
            }
            MetadataRecord::Snapshot { version, boots, brokers, records } => {
                self.load_snapshot(version, boots, brokers, records)
            }
            MetadataRecord::Restart => self.bump_all_epochs(),
            MetadataRecord::Reset { first_epoch } => self.initial_leader_epoch = first_epoch,
            MetadataRecord::RegisterBroker(registration) => {
                let missed_deletions = BTreeSet::new();
                let state = RegisteredBroker { registration, fenced: false, crashed: false, missed_deletions };
                self.brokers.insert(state.registration.id, state);
            }
            MetadataRecord::BrokerCrashed { broker } => {
                self.brokers.entry(broker).and_modify(|state| state.crashed = true);
            }
            MetadataRecord::FenceBroker { broker, controlled_shutdown } => {
                if let Some(state) = self.brokers.get_mut(&broker) {
                    state.fenced = true;
                    state.crashed = !controlled_shutdown;
                }
            }
            MetadataRecord::UnregisterBroker { broker } => drop(self.brokers.remove(&broker)),
            MetadataRecord::CreateTopic { id, name, configs, partitions } => {
                self.add_topic(TopicImage::new(id, name, configs, partitions));
                delta.topics.insert(id);
            }
            MetadataRecord::AddPartitions { topic: id, partitions } => {
                self.partition_count += partitions.len();
                self.edit_topic(id, |topic| topic.partitions.extend(partitions));
                delta.topics.insert(id);
            }
            MetadataRecord::PartitionChange { topic: id, index, state } => {
                self.edit_topic(id, |topic| {
                    // The partition is missing only if the record that added it was lost to corruption.
                    if let Some(partition) = topic.partitions.get_mut(index as usize) {
                        *partition = state;
                    }
                });
                delta.partitions.insert((id, index));
            }
            MetadataRecord::DeleteTopic { id } => delta.deleted.extend(self.remove_topic(id)),
            MetadataRecord::Configs { resource, configs } => self.set_configs(resource, configs, delta),
            MetadataRecord::ClientQuotas { entity, quotas } => {
                drop(if quotas.is_empty() { self.quotas.remove(&entity) } else { self.quotas.insert(entity, quotas) });
                delta.client_quotas = true;
            }
            MetadataRecord::CreateAcl(acl) => Arc::make_mut(&mut self.acls).insert(acl),
            MetadataRecord::DeleteAcl(acl) => Arc::make_mut(&mut self.acls).remove(&acl),
            MetadataRecord::UserScramCredential { user, mechanism, credential } => {
                self.set_credential(user, mechanism, credential)
            }
            MetadataRecord::FeatureLevel { name, level } => drop(self.features.insert(name, level)),
            MetadataRecord::ProducerIds { next } => self.next_producer_id = next,
            MetadataRecord::SchemaId { context, highest } => {
                Arc::make_mut(&mut self.schema_ids).insert(context, highest);
            }
        }
    }

    fn bump_all_epochs(&mut self) {
        self.boot_count += 1;
        for partition in self.topics.values_mut().flat_map(|topic| &mut Arc::make_mut(topic).partitions) {
            partition.leader_epoch.0 += 1;
            partition.partition_epoch += 1;
        }
    }

    fn add_topic(&mut self, topic: TopicImage) {
        // A running broker has deleted a topic before one of the same name is stored, and before it halts.
        self.brokers.values_mut().filter(|broker| broker.is_running()).for_each(|it| it.missed_deletions.clear());
        self.partition_count += topic.partitions.len();
        if topic.name.contains('.') {
            self.dotted_topic_names.insert((topic.name.replace('.', "_"), topic.name.clone()));
        }
        self.topic_ids.insert(topic.name.clone(), topic.id);
        self.topics.insert(topic.id, Arc::new(topic));
    }

    fn edit_topic(&mut self, id: TopicId, edit: impl FnOnce(&mut TopicImage)) {
        if let Some(topic) = self.topics.get_mut(&id) {
            edit(Arc::make_mut(topic));
        }
    }

    fn remove_topic(&mut self, id: TopicId) -> Option<Arc<TopicImage>> {
        let topic = self.topics.remove(&id)?;
        self.topic_ids.remove(&topic.name);
        self.dotted_topic_names.remove(&(topic.name.replace('.', "_"), topic.name.clone()));
        self.partition_count -= topic.partitions.len();
        for broker in self.brokers.values_mut() {
            broker.missed_deletions.insert(topic.name.clone());
        }
        Some(topic)
    }

    fn set_configs(&mut self, resource: ConfigResource, configs: Properties, delta: &mut MetadataDelta) {
        if let ConfigResource::Topic(name) = &resource {
            if let Some(&id) = self.topic_ids.get(name.as_str()) {
                self.edit_topic(id, |topic| {
                    topic.overrides = TopicOverrides::parse(&configs);
                    topic.configs = configs;
                });
                delta.topics.insert(id);
            }
            return;
        }
        if configs.is_empty() {
            self.configs.remove(&resource);
        } else {
            self.configs.insert(resource.clone(), configs);
        }
        match &resource {
            ConfigResource::Broker(_) => {
                self.resolve_broker_configs();
                delta.broker_configs = true;
            }
            ConfigResource::Group(group) => match self.configs.get(&resource) {
                Some(configs) => {
                    drop(self.group_overrides.insert(group.clone(), GroupOverrides::parse(self.kafka_version, configs)))
                }
                None => drop(self.group_overrides.remove(group)),
            },
            ConfigResource::Topic(_) | ConfigResource::ClientMetrics(_) => {}
        }
    }

    /// Recomputes the fields that are derived from the dynamic broker configs.
    fn resolve_broker_configs(&mut self) {
        let cluster_wide = self.configs_of(&ConfigResource::Broker(None));
        self.broker_defaults =
            Arc::new(BrokerConfig::resolve(self.kafka_version, &self.static_config, cluster_wide, &NO_PROPERTIES));
        let advertised = self.configs.iter().filter_map(|(resource, configs)| match resource {
            ConfigResource::Broker(Some(id)) if configs.contains_key(broker_keys::ADVERTISED_LISTENERS.name) => {
                Some((*id, self.broker_config(*id, &self.static_config).advertised_listeners().unwrap_or_default()))
            }
            _ => None,
        });
        self.advertised_listeners = advertised.collect();
    }
}

impl RegisteredBroker {
    fn is_running(&self) -> bool {
        !self.fenced && !self.crashed
    }
}

impl TopicImage {
    pub(super) fn new(
        id: TopicId,
        name: Arc<str>,
        configs: Properties,
        partitions: Vec<PartitionRegistration>,
    ) -> Self {
        Self { id, name, overrides: TopicOverrides::parse(&configs), configs, partitions }
    }

    pub fn partition(&self, index: i32) -> Option<&PartitionRegistration> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    /// Returns each partition with its index.
    pub fn indexed_partitions(&self) -> impl Iterator<Item = (i32, &PartitionRegistration)> {
        (0..).zip(&self.partitions)
    }
}
