//! What a stored change will alter once it reaches the brokers, in the terms in which a client would notice it.

use std::sync::Arc;

use super::{ConfigResource, MetadataImage, MetadataRecord, is_internal};
use crate::wire::TopicId;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PendingChange {
    Topic(Arc<str>, TopicChange),
    GroupConfigs(Arc<str>),
    /// The configs of brokers, or of a client metrics subscription.
    ClusterConfigs,
    Acls,
    Users,
    Quotas,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TopicChange {
    Creation,
    Deletion,
    NewPartitions,
    /// An election or a reassignment.
    Placement,
    Configs,
}

impl PendingChange {
    /// Describes a record that is about to be applied to `image`. Returns None for what the cluster does by itself: the
    /// internal topics, changes to an ISR, and the elections after a broker has gone down.
    pub(super) fn of(record: &MetadataRecord, image: &MetadataImage) -> Option<Self> {
        let of_name = |name: &str, change| (!is_internal(name)).then(|| Self::Topic(name.into(), change));
        let of_id = |id: &TopicId, change| of_name(&image.topic_by_id(*id)?.name, change);
        match record {
            MetadataRecord::CreateTopic { name, .. } => of_name(name, TopicChange::Creation),
            MetadataRecord::DeleteTopic { id } => of_id(id, TopicChange::Deletion),
            MetadataRecord::AddPartitions { topic, .. } => of_id(topic, TopicChange::NewPartitions),
            MetadataRecord::PartitionChange { topic, index, state } => {
                let before = image.topic_by_id(*topic)?.partition(*index)?;
                let is_elected = state.leader != before.leader && before.leader.is_some_and(|id| image.is_running(id));
                of_id(topic, TopicChange::Placement).filter(|_| is_elected || state.replicas != before.replicas)
            }
            MetadataRecord::Configs { resource: ConfigResource::Topic(name), .. } => {
                of_name(name, TopicChange::Configs)
            }
            MetadataRecord::Configs { resource: ConfigResource::Group(id), .. } => {
                Some(Self::GroupConfigs(id.as_str().into()))
            }
            MetadataRecord::Configs { .. } => Some(Self::ClusterConfigs),
            MetadataRecord::CreateAcl(_) | MetadataRecord::DeleteAcl(_) => Some(Self::Acls),
            MetadataRecord::UserScramCredential { .. } => Some(Self::Users),
            MetadataRecord::ClientQuotas { .. } => Some(Self::Quotas),
            _ => None,
        }
    }
}
