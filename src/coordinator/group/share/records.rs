//! The records of a share group in `__consumer_offsets`.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::{ShareMemberMetadata, StatePartitions};
use crate::coordinator::group::modern::CurrentAssignment;
use crate::coordinator::group::modern::records::{
    read, read_assignment, read_epoch, write, write_assignment, write_epoch,
};
use crate::coordinator::group::records::{
    RecordReader, SHARE_GROUP_CURRENT_MEMBER_ASSIGNMENT, SHARE_GROUP_MEMBER_METADATA, SHARE_GROUP_METADATA,
    SHARE_GROUP_STATE_PARTITION_METADATA, SHARE_GROUP_TARGET_ASSIGNMENT_MEMBER, SHARE_GROUP_TARGET_ASSIGNMENT_METADATA,
    key,
};
use crate::coordinator::group::{Assignment, ClientInfo};
use crate::coordinator::shard::CoordinatorRecord;
use crate::wire::TopicId;
use crate::wire::schema::{SchemaReader, SchemaWriter};

const ASSIGNMENT_TIMESTAMP_TAG: u32 = 0;

/// One record of a share group. The string is a member id. None is a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::coordinator::group) enum ShareGroupRecord {
    /// The group epoch and the metadata hash. Its tombstone deletes the group.
    GroupEpoch(Option<(i32, i64)>),
    /// Its tombstone deletes the member.
    MemberMetadata(Arc<str>, Option<ShareMemberMetadata>),
    /// The assignment epoch, and the time of that assignment or 0.
    AssignmentEpoch(Option<(i32, i64)>),
    TargetAssignment(Arc<str>, Option<Assignment>),
    CurrentAssignment(Arc<str>, Option<CurrentAssignment>),
    StatePartitions(Option<StatePartitions>),
}

impl ShareGroupRecord {
    pub fn is_tombstone(&self) -> bool {
        matches!(
            self,
            Self::GroupEpoch(None)
                | Self::MemberMetadata(_, None)
                | Self::AssignmentEpoch(None)
                | Self::TargetAssignment(_, None)
                | Self::CurrentAssignment(_, None)
                | Self::StatePartitions(None)
        )
    }

    /// Returns the tombstones that delete a member, in the order that Kafka requires on replay.
    pub(super) fn member_tombstones(member_id: &Arc<str>) -> [Self; 3] {
        let id = || member_id.clone();
        [Self::CurrentAssignment(id(), None), Self::TargetAssignment(id(), None), Self::MemberMetadata(id(), None)]
    }
}

pub fn encode(group_id: &str, record: &ShareGroupRecord) -> CoordinatorRecord {
    let (record_type, member_id, value) = match record {
        ShareGroupRecord::GroupEpoch(epoch) => {
            (SHARE_GROUP_METADATA, None, write(epoch, |value, (epoch, hash)| value.i32(*epoch).i64(*hash).end_struct()))
        }
        ShareGroupRecord::MemberMetadata(id, metadata) => {
            (SHARE_GROUP_MEMBER_METADATA, Some(id), write(metadata, write_member_metadata))
        }
        ShareGroupRecord::AssignmentEpoch(epoch) => {
            let value = write(epoch, |value, epoch| write_epoch(value, *epoch, ASSIGNMENT_TIMESTAMP_TAG));
            (SHARE_GROUP_TARGET_ASSIGNMENT_METADATA, None, value)
        }
        ShareGroupRecord::TargetAssignment(id, target) => {
            let value = write(target, |value, target| write_assignment(value, target, &BTreeMap::new()).end_struct());
            (SHARE_GROUP_TARGET_ASSIGNMENT_MEMBER, Some(id), value)
        }
        ShareGroupRecord::CurrentAssignment(id, current) => {
            (SHARE_GROUP_CURRENT_MEMBER_ASSIGNMENT, Some(id), write(current, write_current_assignment))
        }
        ShareGroupRecord::StatePartitions(state) => {
            (SHARE_GROUP_STATE_PARTITION_METADATA, None, write(state, write_state_partitions))
        }
    };
    let mut key = key(record_type, group_id);
    if let Some(member_id) = member_id {
        key.string(member_id);
    }
    CoordinatorRecord { key: key.finish(), value }
}

pub fn decode(mut reader: RecordReader<'_>) -> Result<ShareGroupRecord> {
    Ok(match reader.record_type {
        SHARE_GROUP_METADATA => ShareGroupRecord::GroupEpoch(read(&reader, |value| Ok((value.i32()?, value.i64()?)))?),
        SHARE_GROUP_MEMBER_METADATA => {
            ShareGroupRecord::MemberMetadata(reader.key.string()?, read(&reader, read_member_metadata)?)
        }
        SHARE_GROUP_TARGET_ASSIGNMENT_METADATA => {
            ShareGroupRecord::AssignmentEpoch(read(&reader, |value| read_epoch(value, ASSIGNMENT_TIMESTAMP_TAG))?)
        }
        SHARE_GROUP_TARGET_ASSIGNMENT_MEMBER => ShareGroupRecord::TargetAssignment(
            reader.key.string()?,
            read(&reader, |value| read_assignment(value, &mut BTreeMap::new()))?,
        ),
        SHARE_GROUP_CURRENT_MEMBER_ASSIGNMENT => {
            ShareGroupRecord::CurrentAssignment(reader.key.string()?, read(&reader, read_current_assignment)?)
        }
        _ => ShareGroupRecord::StatePartitions(read(&reader, read_state_partitions)?),
    })
}

fn write_member_metadata<'w>(value: &'w mut SchemaWriter, metadata: &ShareMemberMetadata) -> &'w mut SchemaWriter {
    value
        .nullable_string(metadata.rack_id.as_deref())
        .string(&metadata.client.id)
        .string(&metadata.client.host)
        .array(&metadata.subscribed_topic_names, |value, topic| value.string(topic))
        .end_struct()
}

fn read_member_metadata(value: &mut SchemaReader<'_>) -> Result<ShareMemberMetadata> {
    Ok(ShareMemberMetadata {
        rack_id: value.nullable_string()?,
        client: ClientInfo { id: value.string()?, host: value.string()? },
        subscribed_topic_names: value.array(SchemaReader::string)?,
    })
}

fn write_current_assignment<'w>(value: &'w mut SchemaWriter, current: &CurrentAssignment) -> &'w mut SchemaWriter {
    value.i32(current.epoch).i32(current.previous_epoch).i8(current.state as i8);
    write_assignment(value, &current.assigned, &BTreeMap::new()).end_struct()
}

fn read_current_assignment(value: &mut SchemaReader<'_>) -> Result<CurrentAssignment> {
    let (epoch, previous_epoch, _always_stable) = (value.i32()?, value.i32()?, value.i8()?);
    let assigned = read_assignment(value, &mut BTreeMap::new())?;
    Ok(CurrentAssignment { epoch, previous_epoch, assigned, ..CurrentAssignment::default() })
}

fn write_state_partitions<'w>(value: &'w mut SchemaWriter, state: &StatePartitions) -> &'w mut SchemaWriter {
    let name = |topic: &TopicId| state.names.get(topic).map_or("", |name| &**name);
    for partitions in [&state.initializing, &state.initialized] {
        value.array(partitions.by_topic(), |value, (topic, indexes)| {
            value.uuid(topic.0).string(name(&topic)).array(indexes, SchemaWriter::i32).end_struct()
        });
    }
    value.array(&state.deleting, |value, topic| value.uuid(topic.0).string(name(topic)).end_struct()).end_struct()
}

fn read_state_partitions(value: &mut SchemaReader<'_>) -> Result<StatePartitions> {
    let mut names = BTreeMap::new();
    let mut read_topic = |value: &mut SchemaReader<'_>| -> Result<TopicId> {
        let id = TopicId(value.uuid()?);
        names.insert(id, value.string()?);
        Ok(id)
    };
    let mut read_partitions = |value: &mut SchemaReader<'_>| -> Result<Assignment> {
        let topics: Vec<(TopicId, Vec<i32>)> = value.array(|value| {
            let topic = (read_topic(value)?, value.array(SchemaReader::i32)?);
            value.end_struct().map(|()| topic)
        })?;
        Ok(Assignment::from_topics(topics))
    };
    let (initializing, initialized) = (read_partitions(value)?, read_partitions(value)?);
    let deleting = value.array(|value| read_topic(value).and_then(|topic| value.end_struct().map(|()| topic)))?;
    Ok(StatePartitions { initializing, initialized, deleting, names })
}
