//! The records of `__share_group_state`: Kafka's `ShareSnapshot` and `ShareUpdate`.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use super::{SharePartitionKey, ShareState, StateBatch, UNKNOWN_DELIVERY_COMPLETE_COUNT};
use crate::coordinator::shard::CoordinatorRecord;
use crate::wire::TopicId;
use crate::wire::schema::{Encoding, SchemaReader, SchemaWriter};

const SHARE_SNAPSHOT: i16 = 0;
const SHARE_UPDATE: i16 = 1;
const VERSION: i16 = 0;
const DELIVERY_COMPLETE_COUNT: u32 = 0;

#[derive(Debug, PartialEq)]
pub(super) enum ShareRecord {
    /// Replaces a share partition's state.
    Snapshot(Snapshot),
    /// Adds to the last snapshot. It stores neither the state epoch nor the timestamps.
    Update(Snapshot),
    Tombstone,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Snapshot {
    pub snapshot_epoch: i32,
    pub state: ShareState,
    pub create_timestamp_ms: i64,
    /// Later than `create_timestamp_ms` if the snapshot was written again because its partition is cold.
    pub write_timestamp_ms: i64,
}

pub(super) fn encode(key: &SharePartitionKey, record: &ShareRecord) -> CoordinatorRecord {
    let (record_type, value) = match record {
        ShareRecord::Snapshot(snapshot) => (SHARE_SNAPSHOT, Some(write(SHARE_SNAPSHOT, snapshot))),
        ShareRecord::Update(update) => (SHARE_UPDATE, Some(write(SHARE_UPDATE, update))),
        ShareRecord::Tombstone => (SHARE_SNAPSHOT, None),
    };
    let mut writer = SchemaWriter::versioned(record_type, Encoding::NonFlexible);
    CoordinatorRecord { key: writer.string(&key.group_id).uuid(key.topic_id.0).i32(key.partition).finish(), value }
}

/// Returns None for a record of an unknown type.
pub(super) fn decode(record: &CoordinatorRecord) -> Result<Option<(SharePartitionKey, ShareRecord)>> {
    let (record_type @ (SHARE_SNAPSHOT | SHARE_UPDATE), mut key) = SchemaReader::versioned(&record.key)? else {
        return Ok(None);
    };
    let key = SharePartitionKey::new(key.string()?, TopicId(key.uuid()?), key.i32()?);
    let value = record.value.as_deref().map(|value| read(record_type, value)).transpose();
    let record = match value.with_context(|| format!("cannot read the record of {:?}", key.to_string()))? {
        None => ShareRecord::Tombstone,
        Some(snapshot) if record_type == SHARE_SNAPSHOT => ShareRecord::Snapshot(snapshot),
        Some(update) => ShareRecord::Update(update),
    };
    Ok(Some((key, record)))
}

fn write(record_type: i16, snapshot: &Snapshot) -> Bytes {
    let state = &snapshot.state;
    let mut value = SchemaWriter::versioned(VERSION, Encoding::Flexible);
    value.i32(snapshot.snapshot_epoch);
    if record_type == SHARE_SNAPSHOT {
        value.i32(state.state_epoch);
    }
    value.i32(state.leader_epoch).i64(state.start_offset);
    if record_type == SHARE_SNAPSHOT {
        value.i64(snapshot.create_timestamp_ms).i64(snapshot.write_timestamp_ms);
    }
    value.array(&state.batches, |value, batch| {
        value.i64(batch.first_offset).i64(batch.last_offset);
        value.i8(batch.delivery_state).i16(batch.delivery_count).end_struct()
    });
    let count = (state.delivery_complete_count != UNKNOWN_DELIVERY_COMPLETE_COUNT)
        .then(|| (DELIVERY_COMPLETE_COUNT, SchemaWriter::tagged_field().i32(state.delivery_complete_count).finish()));
    value.tagged_fields(count.as_slice()).finish()
}

fn read(record_type: i16, value: &[u8]) -> Result<Snapshot> {
    let (version, value) = SchemaReader::versioned(value)?;
    ensure!(version == VERSION, "its value has the unknown version {version}");
    let mut value = value.with_encoding(Encoding::Flexible);
    let mut snapshot = Snapshot { snapshot_epoch: value.i32()?, ..Snapshot::default() };
    let state = &mut snapshot.state;
    if record_type == SHARE_SNAPSHOT {
        state.state_epoch = value.i32()?;
    }
    (state.leader_epoch, state.start_offset) = (value.i32()?, value.i64()?);
    if record_type == SHARE_SNAPSHOT {
        (snapshot.create_timestamp_ms, snapshot.write_timestamp_ms) = (value.i64()?, value.i64()?);
    }
    state.batches = value.array(|value| {
        let batch = StateBatch {
            first_offset: value.i64()?,
            last_offset: value.i64()?,
            delivery_state: value.i8()?,
            delivery_count: value.i16()?,
        };
        value.end_struct().map(|()| batch)
    })?;
    value.tagged_fields(|tag, field| {
        if tag == DELIVERY_COMPLETE_COUNT {
            state.delivery_complete_count = field.i32()?;
        }
        Ok(())
    })?;
    Ok(snapshot)
}
