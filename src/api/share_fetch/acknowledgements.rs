//! The acknowledgements in a ShareAcknowledge, or in a ShareFetch.

use std::collections::BTreeMap;

use super::{check_partition, session_partition};
use crate::api::RequestContext;
use crate::broker::share_partitions::{
    AcknowledgeType, AcknowledgementBatch, DeliveryConfig, PendingWrite, ShareSessionKey,
};
use crate::replica_manager::PartitionKey;
use crate::wire::messages::share_fetch::{self, AcknowledgeTopic};
use crate::wire::{ErrorCode, KafkaError};

pub(super) type AcknowledgeResults = BTreeMap<PartitionKey, Result<(), KafkaError>>;

/// Acknowledgements that have been checked, and wait to be stored. A partition that the request names without any has None.
#[derive(Default)]
pub(super) struct Acknowledgements(BTreeMap<PartitionKey, Result<Option<PendingWrite>, KafkaError>>);

impl Acknowledgements {
    pub fn start(
        context: &RequestContext<'_>,
        session: ShareSessionKey<'_>,
        config: &DeliveryConfig,
        topics: &[AcknowledgeTopic],
        is_renew_ack: bool,
    ) -> Self {
        let image = context.broker.image();
        // Of a partition that is named twice, the last counts.
        let mut requested = BTreeMap::new();
        for (topic, it) in topics.iter().flat_map(|topic| topic.partitions.iter().map(move |it| (topic, it))) {
            let partition = session_partition(&image, topic, it.partition_index);
            requested.insert(partition.key, (partition, &it.acknowledgement_batches));
        }
        let mut has_valid_batches = false;
        let mut started = BTreeMap::new();
        for (key, (partition, batches)) in requested {
            let batches = partition.topic.as_ref().ok_or(ErrorCode::UnknownTopicId).and(parse(batches, is_renew_ack));
            let outcome = match batches.and_then(|it| check_partition(context, &image, &partition).map(|()| it)) {
                Err(error) => Err(error.into()),
                Ok(batches) if batches.is_empty() => Ok(None),
                Ok(batches) => {
                    has_valid_batches = true;
                    context.broker.acknowledge(session, key, &batches, config).map(Some)
                }
            };
            started.insert(key, outcome);
        }
        // Kafka lists the partitions without acknowledgements only beside one that has some.
        started.retain(|_, outcome| has_valid_batches || outcome.is_err());
        Self(started)
    }

    pub async fn wait(self) -> AcknowledgeResults {
        self.0.values().flatten().flatten().for_each(PendingWrite::begin);
        let mut results = BTreeMap::new();
        for (key, outcome) in self.0 {
            let result = match outcome {
                Ok(Some(write)) => write.wait().await,
                other => other.map(drop),
            };
            results.insert(key, result);
        }
        results
    }
}

/// Checks that the batches are in order, and that each has one type or one for each offset.
fn parse(
    batches: &[share_fetch::AcknowledgementBatch],
    is_renew_ack: bool,
) -> Result<Vec<AcknowledgementBatch>, ErrorCode> {
    let parse_type = |id: &i8| match id {
        0 => Some(AcknowledgeType::Gap),
        1 => Some(AcknowledgeType::Accept),
        2 => Some(AcknowledgeType::Release),
        3 => Some(AcknowledgeType::Reject),
        4 if is_renew_ack => Some(AcknowledgeType::Renew),
        _ => None,
    };
    let mut previous_last_offset = -1;
    let parse_batch = |batch: &share_fetch::AcknowledgementBatch| {
        let (first_offset, last_offset) = (batch.first_offset, batch.last_offset);
        let types: Vec<_> = batch.acknowledge_types.iter().map(parse_type).collect::<Option<_>>()?;
        let is_in_order = (previous_last_offset..=last_offset).contains(&first_offset);
        let has_its_types =
            types.len() == 1 || types.len().checked_sub(1)? as u64 == last_offset.abs_diff(first_offset);
        previous_last_offset = last_offset;
        (is_in_order && has_its_types).then_some(AcknowledgementBatch { first_offset, last_offset, types })
    };
    batches.iter().map(parse_batch).collect::<Option<_>>().ok_or(ErrorCode::InvalidRequest)
}
