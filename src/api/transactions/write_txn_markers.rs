//! WriteTxnMarkers. Ottla's brokers do not send it to each other, but tools use it to abort a hanging transaction.
//! Version 2 adds the transaction version, under which a marker must have a new producer epoch (KIP-1228).

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};

use crate::api::convert::{error_code_of, group_by_topic, topic_name};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::broker::TxnMarker;
use crate::wire::messages::{Extended, WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use crate::wire::{ErrorCode, KafkaError, ProducerIdAndEpoch, TopicPartition};

impl Handler for WriteTxnMarkersRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.skip_authorization_if(acls.session.is_authorized(AclOperation::Alter, Resource::Cluster));
        acls.require(AclOperation::ClusterAction, Resource::Cluster);
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        respond(items(self).map(|(marker, topic, index)| (marker, topic, index, Err(error.code))))
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        if items(self).any(|(marker, ..)| !marker.producer.is_valid()) {
            return Err(ErrorCode::UnknownServerError.into());
        }
        let write = |(marker, topic, index)| {
            (marker, topic, index, context.broker.write_marker(&TopicPartition::new(topic, index), marker))
        };
        let writes: Vec<_> = items(self).map(write).collect();
        let mut outcomes = Vec::with_capacity(writes.len());
        for (marker, topic, index, replicated) in writes {
            outcomes.push((marker, topic, index, replicated.await));
        }
        Ok(respond(outcomes))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        let partitions = response.markers.iter().flat_map(|marker| &marker.topics).flat_map(|topic| &topic.partitions);
        partitions.map(|partition| partition.error_code)
    }
}

fn items(request: &WriteTxnMarkersRequest) -> impl Iterator<Item = (TxnMarker, &str, i32)> {
    request.markers.iter().flat_map(|entry| {
        let producer = ProducerIdAndEpoch::new(entry.producer_id.0, entry.producer_epoch);
        let marker = TxnMarker {
            producer,
            commit: entry.transaction_result,
            coordinator_epoch: entry.coordinator_epoch,
            transaction_version: entry.transaction_version,
        };
        let partitions = entry
            .topics
            .iter()
            .flat_map(|topic| topic.partition_indexes.iter().map(|index| (topic.name.as_str(), *index)));
        BTreeSet::from_iter(partitions).into_iter().map(move |(topic, index)| (marker, topic, index))
    })
}

/// Builds the response. As in Kafka, the results of all markers for one producer id are merged.
fn respond<'a>(
    outcomes: impl IntoIterator<Item = (TxnMarker, &'a str, i32, Result<(), ErrorCode>)>,
) -> Extended<WriteTxnMarkersResponse> {
    let mut producers = BTreeMap::<_, Vec<_>>::new();
    for (marker, topic, index, outcome) in outcomes {
        producers.entry(marker.producer.id).or_default().push((topic, index, error_code_of(&outcome)));
    }
    let partition =
        |(index, code)| WritableTxnMarkerPartitionResult::default().with_partition_index(index).with_error_code(code);
    let markers = producers.into_iter().map(|(producer, outcomes)| {
        let topics = group_by_topic(outcomes).into_iter().map(|(topic, codes)| {
            let partitions = codes.into_iter().map(partition).collect();
            WritableTxnMarkerTopicResult::default().with_name(topic_name(topic)).with_partitions(partitions)
        });
        WritableTxnMarkerResult::default().with_producer_id(producer.0.into()).with_topics(topics.collect())
    });
    Extended(WriteTxnMarkersResponse::default().with_markers(markers.collect()))
}
