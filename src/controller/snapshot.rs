//! Metadata snapshots. A snapshot is one record that replaces all earlier records, so the size of the metadata log
//! depends on the metadata and not on its history.

use std::sync::Arc;

use super::image::RegisteredBroker;
use super::{MetadataDelta, MetadataImage, MetadataRecord};

impl MetadataImage {
    /// Returns the snapshot record, which turns any image into this one when it is applied.
    pub(super) fn snapshot_record(&self) -> MetadataRecord {
        // Name every field, so that a new one cannot be forgotten. The ignored fields are derived from the others.
        let Self {
            cluster_id,
            version,
            boot_count,
            initial_leader_epoch,
            brokers,
            configs,
            quotas,
            acls,
            credentials,
            features,
            next_producer_id,
            schema_ids,
            topics: _,
            kafka_version: _,
            static_config: _,
            broker_defaults: _,
            group_overrides: _,
            advertised_listeners: _,
            partition_count: _,
            memory_usage: _,
            topic_ids: _,
            dotted_topic_names: _,
        } = self.clone();
        let mut records = vec![
            MetadataRecord::Cluster { id: cluster_id },
            MetadataRecord::Reset { first_epoch: initial_leader_epoch },
            MetadataRecord::ProducerIds { next: next_producer_id },
        ];
        records.extend(self.topics().cloned().map(MetadataRecord::from));
        records.extend(configs.into_iter().map(|(resource, configs)| MetadataRecord::Configs { resource, configs }));
        records.extend(quotas.into_iter().map(|(entity, quotas)| MetadataRecord::ClientQuotas { entity, quotas }));
        records.extend(acls.iter().cloned().map(MetadataRecord::CreateAcl));
        for (user, held) in credentials {
            let record = |(mechanism, it)| MetadataRecord::UserScramCredential {
                user: user.clone(),
                mechanism,
                credential: Some(it),
            };
            records.extend(held.into_iter().map(record));
        }
        records.extend(features.into_iter().map(|(name, level)| MetadataRecord::FeatureLevel { name, level }));
        let schema_ids = Arc::unwrap_or_clone(schema_ids).into_iter();
        records.extend(schema_ids.map(|(context, highest)| MetadataRecord::SchemaId { context, highest }));
        MetadataRecord::Snapshot { version, boots: boot_count, brokers: brokers.into_values().collect(), records }
    }

    pub(super) fn load_snapshot(
        &mut self,
        version: i64,
        boots: i32,
        brokers: Vec<RegisteredBroker>,
        records: Vec<MetadataRecord>,
    ) {
        *self = Self::new(self.kafka_version, (*self.static_config).clone());
        records.into_iter().for_each(|record| self.apply(record, &mut MetadataDelta::default()));
        self.version = version;
        self.boot_count = boots;
        self.brokers = brokers.into_iter().map(|broker| (broker.registration.id, broker)).collect();
    }
}
