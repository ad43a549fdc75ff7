//! The records of a consumer group. Each holds one small part of the group, so that a change rewrites only that part.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::{ClassicMemberMetadata, MemberMetadata, ResolvedRegex};
use crate::coordinator::group::modern::records::{
    read, read_assignment, read_epoch, write, write_assignment, write_epoch,
};
use crate::coordinator::group::modern::{CurrentAssignment, MemberState};
use crate::coordinator::group::records::{
    CONSUMER_GROUP_CURRENT_MEMBER_ASSIGNMENT, CONSUMER_GROUP_MEMBER_METADATA, CONSUMER_GROUP_METADATA,
    CONSUMER_GROUP_PARTITION_METADATA, CONSUMER_GROUP_REGULAR_EXPRESSION, CONSUMER_GROUP_TARGET_ASSIGNMENT_MEMBER,
    CONSUMER_GROUP_TARGET_ASSIGNMENT_METADATA, RecordReader, key,
};
use crate::coordinator::group::{Assignment, ClientInfo, SupportedProtocol};
use crate::coordinator::shard::CoordinatorRecord;
use crate::wire::schema::{SchemaReader, SchemaWriter};

const METADATA_HASH_TAG: u32 = 0;
const CLASSIC_MEMBER_TAG: u32 = 0;
const ASSIGNMENT_TIMESTAMP_TAG: u32 = 0;

/// One record of a consumer group. The string is a member id, except in `ResolvedRegex`. None is a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::coordinator::group) enum ConsumerGroupRecord {
    /// The group epoch and the metadata hash. Its tombstone deletes the group.
    GroupEpoch(Option<(i32, i64)>),
    /// Its tombstone deletes the member.
    MemberMetadata(Arc<str>, Option<MemberMetadata>),
    /// The assignment epoch, and the time of that assignment or 0.
    AssignmentEpoch(Option<(i32, i64)>),
    TargetAssignment(Arc<str>, Option<Assignment>),
    CurrentAssignment(Arc<str>, Option<CurrentAssignment>),
    ResolvedRegex(Arc<str>, Option<ResolvedRegex>),
    /// Kafka 4.0 stored the subscribed topics' metadata in this record. Kafka 4.1 writes only its tombstone.
    PartitionMetadataTombstone,
}

impl ConsumerGroupRecord {
    pub fn is_tombstone(&self) -> bool {
        matches!(
            self,
            Self::GroupEpoch(None)
                | Self::MemberMetadata(_, None)
                | Self::AssignmentEpoch(None)
                | Self::TargetAssignment(_, None)
                | Self::CurrentAssignment(_, None)
                | Self::ResolvedRegex(_, None)
                | Self::PartitionMetadataTombstone
        )
    }

    /// Returns the tombstones that delete a member, in the order that Kafka requires on replay.
    pub(super) fn member_tombstones(member_id: &Arc<str>) -> [Self; 3] {
        let id = || member_id.clone();
        [Self::CurrentAssignment(id(), None), Self::TargetAssignment(id(), None), Self::MemberMetadata(id(), None)]
    }
}

pub fn encode(group_id: &str, record: &ConsumerGroupRecord) -> CoordinatorRecord {
    let (record_type, name, value) = match record {
        ConsumerGroupRecord::GroupEpoch(epoch) => {
            (CONSUMER_GROUP_METADATA, None, write(epoch, |value, epoch| write_epoch(value, *epoch, METADATA_HASH_TAG)))
        }
        ConsumerGroupRecord::PartitionMetadataTombstone => (CONSUMER_GROUP_PARTITION_METADATA, None, None),
        ConsumerGroupRecord::MemberMetadata(id, metadata) => {
            (CONSUMER_GROUP_MEMBER_METADATA, Some(id), write(metadata, write_member_metadata))
        }
        ConsumerGroupRecord::AssignmentEpoch(epoch) => (
            CONSUMER_GROUP_TARGET_ASSIGNMENT_METADATA,
            None,
            write(epoch, |value, epoch| write_epoch(value, *epoch, ASSIGNMENT_TIMESTAMP_TAG)),
        ),
        ConsumerGroupRecord::TargetAssignment(id, target) => {
            let value = write(target, |value, target| write_assignment(value, target, &BTreeMap::new()).end_struct());
            (CONSUMER_GROUP_TARGET_ASSIGNMENT_MEMBER, Some(id), value)
        }
        ConsumerGroupRecord::CurrentAssignment(id, current) => {
            (CONSUMER_GROUP_CURRENT_MEMBER_ASSIGNMENT, Some(id), write(current, write_current_assignment))
        }
        ConsumerGroupRecord::ResolvedRegex(regex, resolved) => {
            (CONSUMER_GROUP_REGULAR_EXPRESSION, Some(regex), write(resolved, write_resolved_regex))
        }
    };
    let mut key = key(record_type, group_id);
    if let Some(name) = name {
        key.string(name);
    }
    CoordinatorRecord { key: key.finish(), value }
}

pub fn decode(mut reader: RecordReader<'_>) -> Result<ConsumerGroupRecord> {
    Ok(match reader.record_type {
        CONSUMER_GROUP_METADATA => {
            ConsumerGroupRecord::GroupEpoch(read(&reader, |value| read_epoch(value, METADATA_HASH_TAG))?)
        }
        CONSUMER_GROUP_MEMBER_METADATA => {
            ConsumerGroupRecord::MemberMetadata(reader.key.string()?, read(&reader, read_member_metadata)?)
        }
        CONSUMER_GROUP_TARGET_ASSIGNMENT_METADATA => {
            ConsumerGroupRecord::AssignmentEpoch(read(&reader, |value| read_epoch(value, ASSIGNMENT_TIMESTAMP_TAG))?)
        }
        CONSUMER_GROUP_TARGET_ASSIGNMENT_MEMBER => ConsumerGroupRecord::TargetAssignment(
            reader.key.string()?,
            read(&reader, |value| read_assignment(value, &mut BTreeMap::new()))?,
        ),
        CONSUMER_GROUP_CURRENT_MEMBER_ASSIGNMENT => {
            ConsumerGroupRecord::CurrentAssignment(reader.key.string()?, read(&reader, read_current_assignment)?)
        }
        CONSUMER_GROUP_REGULAR_EXPRESSION => {
            ConsumerGroupRecord::ResolvedRegex(reader.key.string()?, read(&reader, read_resolved_regex)?)
        }
        _ => ConsumerGroupRecord::PartitionMetadataTombstone,
    })
}

fn write_member_metadata<'w>(value: &'w mut SchemaWriter, metadata: &MemberMetadata) -> &'w mut SchemaWriter {
    // Write the field even when it is null, as Kafka does. Kafka's reader takes an absent field to mean a classic
    // member.
    let mut field = SchemaWriter::tagged_field();
    field.i8(metadata.classic.is_some().into());
    if let Some(classic) = &metadata.classic {
        field
            .i32(classic.session_timeout_ms)
            .array(&classic.protocols, |field, protocol| {
                field.string(&protocol.name).bytes(&protocol.metadata).end_struct()
            })
            .end_struct();
    }
    value
        .nullable_string(metadata.instance_id.as_deref())
        .nullable_string(metadata.rack_id.as_deref())
        .string(&metadata.client.id)
        .string(&metadata.client.host)
        .array(&metadata.subscribed_topic_names, |value, topic| value.string(topic))
        .string(metadata.subscribed_topic_regex.as_deref().unwrap_or_default())
        .i32(metadata.rebalance_timeout_ms)
        .nullable_string(metadata.server_assignor.as_deref())
        .tagged_fields(&[(CLASSIC_MEMBER_TAG, field.finish())])
}

fn read_member_metadata(value: &mut SchemaReader<'_>) -> Result<MemberMetadata> {
    let mut metadata = MemberMetadata {
        instance_id: value.nullable_string()?,
        rack_id: value.nullable_string()?,
        client: ClientInfo { id: value.string()?, host: value.string()? },
        subscribed_topic_names: value.array(SchemaReader::string)?,
        subscribed_topic_regex: value.nullable_string()?.filter(|regex| !regex.is_empty()),
        rebalance_timeout_ms: value.i32()?,
        server_assignor: value.nullable_string()?,
        classic: None,
    };
    value.tagged_fields(|tag, field| {
        if tag == CLASSIC_MEMBER_TAG && field.i8()? > 0 {
            let session_timeout_ms = field.i32()?;
            metadata.classic =
                Some(ClassicMemberMetadata { session_timeout_ms, protocols: field.array(read_protocol)? });
        }
        Ok(())
    })?;
    Ok(metadata)
}

fn read_protocol(value: &mut SchemaReader<'_>) -> Result<SupportedProtocol> {
    let protocol = SupportedProtocol { name: value.string()?, metadata: value.bytes()? };
    value.end_struct()?;
    Ok(protocol)
}

fn write_current_assignment<'w>(value: &'w mut SchemaWriter, current: &CurrentAssignment) -> &'w mut SchemaWriter {
    value.i32(current.epoch).i32(current.previous_epoch).i8(current.state as i8);
    write_assignment(value, &current.assigned, &current.assignment_epochs);
    write_assignment(value, &current.pending_revocation, &current.assignment_epochs).end_struct()
}

fn read_current_assignment(value: &mut SchemaReader<'_>) -> Result<CurrentAssignment> {
    let mut assignment_epochs = BTreeMap::new();
    Ok(CurrentAssignment {
        epoch: value.i32()?,
        previous_epoch: value.i32()?,
        state: match value.i8()? {
            0 => MemberState::Stable,
            1 => MemberState::UnrevokedPartitions,
            2 => MemberState::UnreleasedPartitions,
            other => bail!("a member has the unknown state {other}"),
        },
        assigned: read_assignment(value, &mut assignment_epochs)?,
        pending_revocation: read_assignment(value, &mut assignment_epochs)?,
        assignment_epochs,
    })
}

fn write_resolved_regex<'w>(value: &'w mut SchemaWriter, resolved: &ResolvedRegex) -> &'w mut SchemaWriter {
    // Kafka stores the metadata log offset of the resolution here. Zero tells it that the topics may be out of date.
    value.array(&resolved.topics, |value, topic| value.string(topic)).i64(0).i64(resolved.resolved_at_ms).end_struct()
}

fn read_resolved_regex(value: &mut SchemaReader<'_>) -> Result<ResolvedRegex> {
    let topics = value.array(SchemaReader::string)?;
    let _metadata_offset = value.i64()?;
    Ok(ResolvedRegex { topics, resolved_at_ms: value.i64()? })
}
