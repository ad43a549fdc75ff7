//! The records of a Streams group. Each holds one small part of the group, so that a change rewrites only that part.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::{
    AssignmentConfigs, CopartitionGroup, Endpoint, InternalTopic, StreamsGroupMetadata, StreamsMemberMetadata,
    Subtopology, Task, TaskId, TaskRole, Tasks, Topology,
};
use crate::coordinator::group::ClientInfo;
use crate::coordinator::group::modern::records::{read, read_epoch, write, write_epoch};
use crate::coordinator::group::modern::{CurrentAssignment, MemberState};
use crate::coordinator::group::records::{
    RecordReader, STREAMS_GROUP_CURRENT_MEMBER_ASSIGNMENT, STREAMS_GROUP_MEMBER_METADATA, STREAMS_GROUP_METADATA,
    STREAMS_GROUP_TARGET_ASSIGNMENT_MEMBER, STREAMS_GROUP_TARGET_ASSIGNMENT_METADATA, STREAMS_GROUP_TOPOLOGY, key,
};
use crate::coordinator::shard::CoordinatorRecord;
use crate::wire::schema::{SchemaReader, SchemaWriter};

const VALIDATED_TOPOLOGY_EPOCH_TAG: u32 = 0;
const ASSIGNMENT_CONFIGS_TAG: u32 = 1;
const ASSIGNMENT_TIMESTAMP_TAG: u32 = 0;
const ASSIGNMENT_EPOCHS_TAG: u32 = 0;
const NUM_STANDBY_REPLICAS: &str = "num.standby.replicas";
const RACK_AWARE_ASSIGNMENT_TAGS: &str = "rack.aware.assignment.tags";

/// One record of a Streams group. The string is a member id. None is a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::coordinator::group) enum StreamsGroupRecord {
    /// Its tombstone deletes the group.
    GroupMetadata(Option<StreamsGroupMetadata>),
    Topology(Option<Arc<Topology>>),
    /// Its tombstone deletes the member.
    MemberMetadata(Arc<str>, Option<StreamsMemberMetadata>),
    /// The assignment epoch, and the time of that assignment or 0.
    AssignmentEpoch(Option<(i32, i64)>),
    TargetAssignment(Arc<str>, Option<Tasks>),
    CurrentAssignment(Arc<str>, Option<CurrentAssignment<Task>>),
}

impl StreamsGroupRecord {
    pub fn is_tombstone(&self) -> bool {
        matches!(
            self,
            Self::GroupMetadata(None)
                | Self::Topology(None)
                | Self::MemberMetadata(_, None)
                | Self::AssignmentEpoch(None)
                | Self::TargetAssignment(_, None)
                | Self::CurrentAssignment(_, None)
        )
    }

    /// Returns the tombstones that delete a member, in the order that Kafka requires on replay.
    pub(super) fn member_tombstones(member_id: &Arc<str>) -> [Self; 3] {
        let id = || member_id.clone();
        [Self::CurrentAssignment(id(), None), Self::TargetAssignment(id(), None), Self::MemberMetadata(id(), None)]
    }
}

pub fn encode(group_id: &str, record: &StreamsGroupRecord) -> CoordinatorRecord {
    let (record_type, member_id, value) = match record {
        StreamsGroupRecord::GroupMetadata(metadata) => {
            (STREAMS_GROUP_METADATA, None, write(metadata, write_group_metadata))
        }
        StreamsGroupRecord::Topology(topology) => {
            (STREAMS_GROUP_TOPOLOGY, None, write(topology, |value, topology| write_topology(value, topology)))
        }
        StreamsGroupRecord::MemberMetadata(id, metadata) => {
            (STREAMS_GROUP_MEMBER_METADATA, Some(id), write(metadata, write_member_metadata))
        }
        StreamsGroupRecord::AssignmentEpoch(epoch) => {
            let value = write(epoch, |value, epoch| write_epoch(value, *epoch, ASSIGNMENT_TIMESTAMP_TAG));
            (STREAMS_GROUP_TARGET_ASSIGNMENT_METADATA, None, value)
        }
        StreamsGroupRecord::TargetAssignment(id, target) => {
            let value = write(target, |value, target| write_tasks(value, target, &BTreeMap::new()).end_struct());
            (STREAMS_GROUP_TARGET_ASSIGNMENT_MEMBER, Some(id), value)
        }
        StreamsGroupRecord::CurrentAssignment(id, current) => {
            (STREAMS_GROUP_CURRENT_MEMBER_ASSIGNMENT, Some(id), write(current, write_current_assignment))
        }
    };
    let mut key = key(record_type, group_id);
    if let Some(member_id) = member_id {
        key.string(member_id);
    }
    CoordinatorRecord { key: key.finish(), value }
}

pub fn decode(mut reader: RecordReader<'_>) -> Result<StreamsGroupRecord> {
    Ok(match reader.record_type {
        STREAMS_GROUP_METADATA => StreamsGroupRecord::GroupMetadata(read(&reader, read_group_metadata)?),
        STREAMS_GROUP_MEMBER_METADATA => {
            StreamsGroupRecord::MemberMetadata(reader.key.string()?, read(&reader, read_member_metadata)?)
        }
        STREAMS_GROUP_TARGET_ASSIGNMENT_METADATA => {
            StreamsGroupRecord::AssignmentEpoch(read(&reader, |value| read_epoch(value, ASSIGNMENT_TIMESTAMP_TAG))?)
        }
        STREAMS_GROUP_TARGET_ASSIGNMENT_MEMBER => StreamsGroupRecord::TargetAssignment(
            reader.key.string()?,
            read(&reader, |value| read_tasks(value, &mut BTreeMap::new()))?,
        ),
        STREAMS_GROUP_CURRENT_MEMBER_ASSIGNMENT => {
            StreamsGroupRecord::CurrentAssignment(reader.key.string()?, read(&reader, read_current_assignment)?)
        }
        _ => StreamsGroupRecord::Topology(read(&reader, read_topology)?.map(Arc::new)),
    })
}

fn write_group_metadata<'w>(value: &'w mut SchemaWriter, metadata: &StreamsGroupMetadata) -> &'w mut SchemaWriter {
    let validated = metadata
        .validated_topology_epoch
        .map(|epoch| (VALIDATED_TOPOLOGY_EPOCH_TAG, SchemaWriter::tagged_field().i32(epoch).finish()));
    let configs = metadata.assignment_configs.as_ref().map(|configs| {
        let mut pairs = vec![(NUM_STANDBY_REPLICAS, configs.num_standby_replicas.to_string())];
        if !configs.rack_aware_assignment_tags.is_empty() {
            pairs.push((RACK_AWARE_ASSIGNMENT_TAGS, configs.rack_aware_assignment_tags.join(",")));
        }
        let mut field = SchemaWriter::tagged_field();
        (ASSIGNMENT_CONFIGS_TAG, field.array(pairs, |field, (key, text)| write_pair(field, key, &text)).finish())
    });
    value
        .i32(metadata.epoch)
        .i64(metadata.metadata_hash)
        .tagged_fields(&Vec::from_iter(validated.into_iter().chain(configs)))
}

fn read_group_metadata(value: &mut SchemaReader<'_>) -> Result<StreamsGroupMetadata> {
    let mut metadata = StreamsGroupMetadata { epoch: value.i32()?, metadata_hash: value.i64()?, ..Default::default() };
    value.tagged_fields(|tag, field| {
        match tag {
            VALIDATED_TOPOLOGY_EPOCH_TAG => {
                metadata.validated_topology_epoch = Some(field.i32()?).filter(|it| *it >= 0)
            }
            ASSIGNMENT_CONFIGS_TAG => {
                metadata.assignment_configs = field.nullable_array(read_pair)?.and_then(parse_configs)
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(metadata)
}

fn parse_configs(pairs: BTreeMap<Arc<str>, Arc<str>>) -> Option<AssignmentConfigs> {
    let tags = pairs.get(RACK_AWARE_ASSIGNMENT_TAGS).into_iter().flat_map(|tags| tags.split(','));
    Some(AssignmentConfigs {
        num_standby_replicas: pairs.get(NUM_STANDBY_REPLICAS)?.parse().ok()?,
        rack_aware_assignment_tags: tags.map(str::to_owned).collect(),
    })
}

fn write_topology<'w>(value: &'w mut SchemaWriter, topology: &Topology) -> &'w mut SchemaWriter {
    value.i32(topology.epoch).array(&topology.subtopologies, write_subtopology).end_struct()
}

fn read_topology(value: &mut SchemaReader<'_>) -> Result<Topology> {
    Ok(Topology::new(value.i32()?, value.array(read_subtopology)?))
}

fn write_subtopology<'w>(value: &'w mut SchemaWriter, subtopology: &Subtopology) -> &'w mut SchemaWriter {
    let source_topic_regex: &[Arc<str>] = &[];
    value
        .string(&subtopology.id)
        .array(&subtopology.source_topics, |value, name| value.string(name))
        .array(source_topic_regex, |value, regex| value.string(regex))
        .array(&subtopology.state_changelog_topics, write_internal_topic)
        .array(&subtopology.repartition_sink_topics, |value, name| value.string(name))
        .array(&subtopology.repartition_source_topics, write_internal_topic)
        .array(&subtopology.copartition_groups, |value, group| {
            for indexes in [&group.source_topics, &group.source_topic_regex, &group.repartition_source_topics] {
                value.array(indexes.iter().copied(), SchemaWriter::i16);
            }
            value.end_struct()
        })
        .end_struct()
}

fn read_subtopology(value: &mut SchemaReader<'_>) -> Result<Subtopology> {
    let (id, source_topics) = (value.string()?, value.array(SchemaReader::string)?);
    let _source_topic_regex: Vec<_> = value.array(SchemaReader::string)?;
    let subtopology = Subtopology {
        id,
        source_topics,
        state_changelog_topics: value.array(read_internal_topic)?,
        repartition_sink_topics: value.array(SchemaReader::string)?,
        repartition_source_topics: value.array(read_internal_topic)?,
        copartition_groups: value.array(|value| {
            let group = CopartitionGroup {
                source_topics: value.array(SchemaReader::i16)?,
                source_topic_regex: value.array(SchemaReader::i16)?,
                repartition_source_topics: value.array(SchemaReader::i16)?,
            };
            value.end_struct().map(|()| group)
        })?,
    };
    value.end_struct().map(|()| subtopology)
}

fn write_internal_topic<'w>(value: &'w mut SchemaWriter, topic: &InternalTopic) -> &'w mut SchemaWriter {
    value.string(&topic.name).i32(topic.partitions).i16(topic.replication_factor);
    value.array(&topic.configs, |value, (key, text)| write_pair(value, key, text)).end_struct()
}

fn read_internal_topic(value: &mut SchemaReader<'_>) -> Result<InternalTopic> {
    let topic = InternalTopic {
        name: value.string()?,
        partitions: value.i32()?,
        replication_factor: value.i16()?,
        configs: value.array(read_pair)?,
    };
    value.end_struct().map(|()| topic)
}

fn write_member_metadata<'w>(value: &'w mut SchemaWriter, metadata: &StreamsMemberMetadata) -> &'w mut SchemaWriter {
    value
        .nullable_string(metadata.instance_id.as_deref())
        .nullable_string(metadata.rack_id.as_deref())
        .string(&metadata.client.id)
        .string(&metadata.client.host)
        .i32(metadata.rebalance_timeout_ms)
        .i32(metadata.topology_epoch)
        .string(&metadata.process_id);
    match &metadata.user_endpoint {
        Some(endpoint) => value.i8(1).string(&endpoint.host).i16(endpoint.port.cast_signed()).end_struct(),
        None => value.i8(-1),
    };
    value.array(&metadata.client_tags, |value, (key, text)| write_pair(value, key, text)).end_struct()
}

fn read_member_metadata(value: &mut SchemaReader<'_>) -> Result<StreamsMemberMetadata> {
    Ok(StreamsMemberMetadata {
        instance_id: value.nullable_string()?,
        rack_id: value.nullable_string()?,
        client: ClientInfo { id: value.string()?, host: value.string()? },
        rebalance_timeout_ms: value.i32()?,
        topology_epoch: value.i32()?,
        process_id: value.string()?,
        user_endpoint: (value.i8()? >= 0).then(|| read_endpoint(value)).transpose()?,
        client_tags: value.array(read_pair)?,
    })
}

fn read_endpoint(value: &mut SchemaReader<'_>) -> Result<Endpoint> {
    let endpoint = Endpoint { host: value.string()?, port: value.i16()?.cast_unsigned() };
    value.end_struct().map(|()| endpoint)
}

/// The stored states of a Streams member count from 1.
fn write_current_assignment<'w>(
    value: &'w mut SchemaWriter,
    current: &CurrentAssignment<Task>,
) -> &'w mut SchemaWriter {
    value.i32(current.epoch).i32(current.previous_epoch).i8(current.state as i8 + 1);
    write_tasks(value, &current.assigned, &current.assignment_epochs);
    write_tasks(value, &current.pending_revocation, &current.assignment_epochs).end_struct()
}

fn read_current_assignment(value: &mut SchemaReader<'_>) -> Result<CurrentAssignment<Task>> {
    let mut assignment_epochs = BTreeMap::new();
    Ok(CurrentAssignment {
        epoch: value.i32()?,
        previous_epoch: value.i32()?,
        state: match value.i8()? {
            1 => MemberState::Stable,
            2 => MemberState::UnrevokedPartitions,
            3 => MemberState::UnreleasedPartitions,
            other => bail!("a member has the unknown state {other}"),
        },
        assigned: read_tasks(value, &mut assignment_epochs)?,
        pending_revocation: read_tasks(value, &mut assignment_epochs)?,
        assignment_epochs,
    })
}

/// Writes a list for each role. A subtopology gets the tagged field of assignment epochs if `epochs` has all its tasks.
fn write_tasks<'w>(value: &'w mut SchemaWriter, tasks: &Tasks, epochs: &BTreeMap<Task, i32>) -> &'w mut SchemaWriter {
    for role in TaskRole::ALL {
        value.array(tasks.list(role), |value, (id, partitions)| {
            let epoch_of = |&partition: &i32| epochs.get(&Task { role, id: TaskId::new(&id, partition) }).copied();
            let field = partitions.iter().map(epoch_of).collect::<Option<Vec<_>>>().map(|epochs| {
                (ASSIGNMENT_EPOCHS_TAG, SchemaWriter::tagged_field().array(epochs, SchemaWriter::i32).finish())
            });
            value.string(&id).array(partitions, SchemaWriter::i32).tagged_fields(field.as_slice())
        });
    }
    value
}

/// Adds any assignment epochs to `epochs`.
fn read_tasks(value: &mut SchemaReader<'_>, epochs: &mut BTreeMap<Task, i32>) -> Result<Tasks> {
    let mut tasks = Tasks::default();
    for role in TaskRole::ALL {
        value.array::<(), ()>(|value| {
            let id = value.string()?;
            let listed: Vec<_> = value.array(|value| Ok(Task { role, id: TaskId::new(&id, value.i32()?) }))?;
            tasks.extend(listed.iter().cloned());
            value.tagged_fields(|tag, field| {
                if tag == ASSIGNMENT_EPOCHS_TAG {
                    let stored: Option<Vec<i32>> = field.nullable_array(SchemaReader::i32)?;
                    epochs.extend(listed.iter().cloned().zip(stored.unwrap_or_default()));
                }
                Ok(())
            })
        })?;
    }
    Ok(tasks)
}

fn write_pair<'w>(value: &'w mut SchemaWriter, key: &str, text: &str) -> &'w mut SchemaWriter {
    value.string(key).string(text).end_struct()
}

fn read_pair(value: &mut SchemaReader<'_>) -> Result<(Arc<str>, Arc<str>)> {
    let pair = (value.string()?, value.string()?);
    value.end_struct().map(|()| pair)
}
