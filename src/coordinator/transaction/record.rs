//! The records of `__transaction_state`: Kafka's `TransactionLogKey` and `TransactionLogValue`.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use super::{TransactionMetadata, TransactionStatus};
use crate::coordinator::shard::CoordinatorRecord;
use crate::release::KafkaVersion;
use crate::release::switches::transactions::RECORDS_ALWAYS_HAVE_PREVIOUS_PRODUCER_ID;
use crate::wire::schema::{Encoding, SchemaReader, SchemaWriter};
use crate::wire::{ProducerId, ProducerIdAndEpoch, TopicPartition, TransactionVersion};

const TRANSACTION_LOG: i16 = 0;
/// The first flexible version of the value. It is written if the `transaction.version` feature is at least 1.
const FLEXIBLE_VERSION: i16 = 1;

const PREVIOUS_PRODUCER_ID: u32 = 0;
const NEXT_PRODUCER_ID: u32 = 1;
const CLIENT_TRANSACTION_VERSION: u32 = 2;

pub(super) fn encode(
    id: &str,
    transaction: &TransactionMetadata,
    feature_level: i16,
    kafka_version: KafkaVersion,
) -> CoordinatorRecord {
    CoordinatorRecord {
        value: Some(write(transaction, feature_level.min(FLEXIBLE_VERSION), kafka_version)),
        ..tombstone(id)
    }
}

pub(super) fn tombstone(id: &str) -> CoordinatorRecord {
    CoordinatorRecord {
        key: SchemaWriter::versioned(TRANSACTION_LOG, Encoding::NonFlexible).string(id).finish(),
        value: None,
    }
}

/// Returns the transactional id and its metadata, which is None for a tombstone. Returns None for a record of an
/// unknown type.
pub(super) fn decode(record: &CoordinatorRecord) -> Result<Option<(Arc<str>, Option<TransactionMetadata>)>> {
    let (TRANSACTION_LOG, mut key) = SchemaReader::versioned(&record.key)? else { return Ok(None) };
    let id = key.string()?;
    let transaction = record.value.as_deref().map(read).transpose();
    let transaction = transaction.with_context(|| format!("cannot read the record of transactional id {id:?}"))?;
    Ok(Some((id, transaction)))
}

fn write(transaction: &TransactionMetadata, version: i16, kafka_version: KafkaVersion) -> Bytes {
    let TransactionMetadata { producer, state, .. } = transaction;
    let mut value = SchemaWriter::versioned(version, Encoding::for_version(version, FLEXIBLE_VERSION));
    value.i64(producer.id.0).i16(producer.epoch.0).i32(transaction.timeout_ms).i8(state.number());
    if *state == TransactionStatus::Empty {
        value.null();
    } else {
        let partitions = Vec::from_iter(&transaction.partitions);
        let topics = Vec::from_iter(partitions.chunk_by(|left, right| left.topic == right.topic));
        value.array(topics, |value, topic| {
            value.string(&topic[0].topic).array(topic.iter().map(|name| name.partition), SchemaWriter::i32).end_struct()
        });
    }
    let id_field = |tag, id: Option<ProducerId>| id.map(|id| (tag, SchemaWriter::tagged_field().i64(id.0).finish()));
    let level = Some(transaction.transaction_version.feature_level()).filter(|level| *level != 0);
    let same_id = kafka_version.has(RECORDS_ALWAYS_HAVE_PREVIOUS_PRODUCER_ID).then_some(producer.id);
    let tagged = [
        id_field(PREVIOUS_PRODUCER_ID, transaction.previous_producer_id.or(same_id)),
        id_field(NEXT_PRODUCER_ID, transaction.next_producer_id),
        level.map(|level| (CLIENT_TRANSACTION_VERSION, SchemaWriter::tagged_field().i16(level).finish())),
    ];
    let tagged = Vec::from_iter(tagged.into_iter().flatten());
    let start_ms = transaction.start_ms.filter(|_| *state != TransactionStatus::Empty);
    value.i64(transaction.last_update_ms).i64(start_ms.unwrap_or(-1)).tagged_fields(&tagged).finish()
}

fn read(value: &[u8]) -> Result<TransactionMetadata> {
    let (version, value) = SchemaReader::versioned(value)?;
    ensure!((0..=FLEXIBLE_VERSION).contains(&version), "its value has the unknown version {version}");
    let mut value = value.with_encoding(Encoding::for_version(version, FLEXIBLE_VERSION));
    let mut transaction = TransactionMetadata::empty(ProducerIdAndEpoch::new(value.i64()?, value.i16()?), value.i32()?);
    transaction.state = TransactionStatus::from_number(value.i8()?).context("its state is unknown")?;
    let topics: Option<Vec<_>> = value.nullable_array(read_topic)?;
    transaction.partitions = topics.into_iter().flatten().flatten().collect();
    transaction.last_update_ms = value.i64()?;
    transaction.start_ms = Some(value.i64()?).filter(|start_ms| *start_ms != -1);
    value.tagged_fields(|tag, field| {
        match tag {
            PREVIOUS_PRODUCER_ID => {
                transaction.previous_producer_id =
                    ProducerId::from_wire(field.i64()?).filter(|id| *id != transaction.producer.id)
            }
            NEXT_PRODUCER_ID => transaction.next_producer_id = ProducerId::from_wire(field.i64()?),
            CLIENT_TRANSACTION_VERSION => {
                transaction.transaction_version = TransactionVersion::from_feature_level(field.i16()?)
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(transaction)
}

fn read_topic(value: &mut SchemaReader<'_>) -> Result<BTreeSet<TopicPartition>> {
    let topic = value.string()?;
    let partitions = value.array(|value| Ok(TopicPartition::new(topic.clone(), value.i32()?)))?;
    value.end_struct().map(|()| partitions)
}
