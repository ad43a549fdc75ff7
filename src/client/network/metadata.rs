//! Metadata requests. Each response also refreshes the client's cache of broker addresses and the controller's id.

use std::collections::BTreeMap;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};

use super::address;
use crate::client::{ClientError, Destination, MAX_ITEMS_PER_REQUEST, NetworkClient, Result, check_error, wire_string};
use crate::wire::{ErrorCode, TopicPartition};

/// The leader's broker id for each known partition, or `None` for a partition that has no leader.
pub(crate) type Leaders = BTreeMap<TopicPartition, Option<i32>>;

/// Whether a Metadata request lets the broker auto-create the topics that it names.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TopicCreation {
    Allowed,
    Forbidden,
}

impl NetworkClient {
    /// Fetches the brokers and the cluster id, without any topic. Retries.
    pub fn describe_cluster(&mut self) -> Result<MetadataResponse> {
        self.with_retries(Self::broker_metadata)
    }

    /// Fetches the metadata of every topic. Retries.
    pub fn describe_all_topics(&mut self) -> Result<MetadataResponse> {
        self.with_retries(Self::all_topics_metadata)
    }

    /// Makes one attempt to fetch the brokers and the cluster id, without any topic.
    pub fn broker_metadata(&mut self) -> Result<MetadataResponse> {
        self.topic_metadata(&[])
    }

    /// Makes one attempt to fetch the metadata of every topic.
    pub fn all_topics_metadata(&mut self) -> Result<MetadataResponse> {
        self.request_metadata(None, TopicCreation::Forbidden)
    }

    /// Makes one attempt to fetch the metadata of `topics`. Errors of single topics are left in the response.
    pub fn topic_metadata(&mut self, topics: &[&str]) -> Result<MetadataResponse> {
        let mut chunks = topics.chunks(MAX_ITEMS_PER_REQUEST);
        let mut metadata = self.request_metadata(Some(chunks.next().unwrap_or_default()), TopicCreation::Forbidden)?;
        for chunk in chunks {
            metadata.topics.extend(self.request_metadata(Some(chunk), TopicCreation::Forbidden)?.topics);
        }
        Ok(metadata)
    }

    /// Fetches the metadata of a topic that may not exist yet. A missing topic is not an error: it has no partitions in
    /// the response. The request that auto-creates a topic never describes it, so a second follows without a pause.
    pub fn expected_topic_metadata(&mut self, name: &str, creation: TopicCreation) -> Result<MetadataResponse> {
        let mut metadata = self.request_metadata(Some(&[name]), creation)?;
        let unknown = ErrorCode::UnknownTopicOrPartition.code();
        if creation == TopicCreation::Allowed && metadata.topics.iter().any(|topic| topic.error_code == unknown) {
            metadata = self.request_metadata(Some(&[name]), TopicCreation::Forbidden)?;
        }
        match metadata.topics.iter().try_for_each(|topic| check_error(topic.error_code)) {
            Err(error) if error.code() != Some(ErrorCode::UnknownTopicOrPartition) => Err(error),
            _ => Ok(metadata),
        }
    }

    fn request_metadata(&mut self, topics: Option<&[&str]>, creation: TopicCreation) -> Result<MetadataResponse> {
        let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(wire_string(name)));
        let request = MetadataRequest::default()
            .with_topics(topics.map(|names| names.iter().map(topic).collect()))
            .with_allow_auto_topic_creation(creation == TopicCreation::Allowed);
        let mut response = self.call(Destination::AnyBroker, &request)?;
        check_error(response.error_code)?;
        if response.brokers.is_empty() {
            return Err(ClientError::Unavailable("the cluster has no broker yet".to_owned()));
        }
        self.brokers = response.brokers.iter().map(|it| (it.node_id.0, address(&it.host, it.port))).collect();
        self.controller = Some(response.controller_id.0).filter(|id| self.brokers.contains_key(id));
        response.topics.iter_mut().for_each(|topic| topic.partitions.sort_by_key(|it| it.partition_index));
        Ok(response)
    }
}

pub(crate) fn leaders(metadata: &MetadataResponse) -> Leaders {
    let named = metadata.topics.iter().filter_map(|topic| Some((topic.name.as_ref()?.as_str(), &topic.partitions)));
    let each = named.flat_map(|(name, partitions)| partitions.iter().map(move |partition| (name, partition)));
    each.map(|(name, it)| (TopicPartition::new(name, it.partition_index), Some(it.leader_id.0).filter(|id| *id >= 0)))
        .collect()
}

/// Returns the partition's leader, or a retriable error if it is unknown or has none.
pub(crate) fn leader_of(leaders: &Leaders, partition: &TopicPartition) -> Result<i32> {
    let leader = leaders.get(partition).copied().flatten();
    leader.ok_or_else(|| ClientError::Unavailable(format!("the partition {partition} has no leader")))
}
