//! The record of a committed offset: Kafka's `OffsetCommitKey` and `OffsetCommitValue`.

use anyhow::Result;
use bytes::Bytes;

use super::{OffsetAndMetadata, OffsetCommitValue};
use crate::coordinator::group::GroupContext;
use crate::coordinator::group::records::{OFFSET_COMMIT, RecordReader, key, optional_time};
use crate::coordinator::shard::CoordinatorRecord;
use crate::release::switches::groups::OFFSETS_HAVE_TOPIC_IDS;
use crate::wire::schema::{Encoding, SchemaReader, SchemaWriter};
use crate::wire::{LeaderEpoch, TopicId, TopicPartition};

const LATEST_VERSION: i16 = 4;
/// It has the same fields, in the encoding from before flexible versions.
const OLD_COORDINATORS_VERSION: i16 = 3;
/// The only version that has an expiration timestamp.
const EXPIRING_VERSION: i16 = 1;
const TOPIC_ID_TAG: u32 = 0;

pub fn encode(
    context: &GroupContext<'_, '_>,
    partition: &TopicPartition,
    committed: Option<&OffsetCommitValue>,
) -> CoordinatorRecord {
    let version = if context.config.is_old_coordinator() { OLD_COORDINATORS_VERSION } else { LATEST_VERSION };
    let key = key(OFFSET_COMMIT, context.group_id).string(&partition.topic).i32(partition.partition).finish();
    let topic =
        context.has(OFFSETS_HAVE_TOPIC_IDS).then(|| context.operation.metadata.topic(&partition.topic)).flatten();
    CoordinatorRecord { key, value: committed.map(|committed| write(committed, version, topic.map(|topic| topic.id))) }
}

pub fn decode(mut reader: RecordReader<'_>) -> Result<(TopicPartition, Option<OffsetCommitValue>)> {
    let partition = TopicPartition::new(reader.key.string()?, reader.key.i32()?);
    Ok((partition, reader.value(LATEST_VERSION, read)?))
}

fn write(
    OffsetCommitValue { offset_and_metadata, commit_ms, expire_ms }: &OffsetCommitValue,
    version: i16,
    topic_id: Option<TopicId>,
) -> Bytes {
    // Only tools read the topic's id. Ottla deletes a topic's offsets with the topic.
    let topic_id = topic_id.map(|id| (TOPIC_ID_TAG, SchemaWriter::tagged_field().uuid(id.0).finish()));
    match expire_ms {
        Some(expire_ms) => SchemaWriter::versioned(EXPIRING_VERSION, Encoding::NonFlexible)
            .i64(offset_and_metadata.offset)
            .string(&offset_and_metadata.metadata)
            .i64(*commit_ms)
            .i64(*expire_ms)
            .finish(),
        None => SchemaWriter::versioned(version, Encoding::for_version(version, LATEST_VERSION))
            .i64(offset_and_metadata.offset)
            .i32(LeaderEpoch::to_wire(offset_and_metadata.leader_epoch))
            .string(&offset_and_metadata.metadata)
            .i64(*commit_ms)
            .tagged_fields(topic_id.as_slice())
            .finish(),
    }
}

fn read(version: i16, value: &mut SchemaReader<'_>) -> Result<OffsetCommitValue> {
    Ok(OffsetCommitValue {
        offset_and_metadata: OffsetAndMetadata {
            offset: value.i64()?,
            leader_epoch: if version >= 3 { LeaderEpoch::from_wire(value.i32()?) } else { None },
            metadata: value.string()?,
        },
        commit_ms: value.i64()?,
        expire_ms: if version == EXPIRING_VERSION { optional_time(value.i64()?) } else { None },
    })
}
