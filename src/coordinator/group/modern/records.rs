//! What the records of all KIP-848 groups have in common.

use std::collections::BTreeMap;

use anyhow::Result;
use bytes::Bytes;

use crate::coordinator::group::Assignment;
use crate::coordinator::group::records::RecordReader;
use crate::wire::TopicId;
use crate::wire::schema::{Encoding, SchemaReader, SchemaWriter};

const VERSION: i16 = 0;
const ASSIGNMENT_EPOCHS_TAG: u32 = 0;

pub fn write<T>(
    content: &Option<T>,
    write: impl for<'w> FnOnce(&'w mut SchemaWriter, &T) -> &'w mut SchemaWriter,
) -> Option<Bytes> {
    content.as_ref().map(|content| write(&mut SchemaWriter::versioned(VERSION, Encoding::Flexible), content).finish())
}

pub fn read<T>(reader: &RecordReader<'_>, read: impl FnOnce(&mut SchemaReader<'_>) -> Result<T>) -> Result<Option<T>> {
    reader.value(VERSION, |_, value| read(value))
}

/// Writes an epoch, and a number in a tagged field whose default is 0.
pub fn write_epoch(value: &mut SchemaWriter, (epoch, number): (i32, i64), tag: u32) -> &mut SchemaWriter {
    let field = (number != 0).then(|| (tag, SchemaWriter::tagged_field().i64(number).finish()));
    value.i32(epoch).tagged_fields(field.as_slice())
}

pub fn read_epoch(value: &mut SchemaReader<'_>, number_tag: u32) -> Result<(i32, i64)> {
    let epoch = value.i32()?;
    let mut number = 0;
    value.tagged_fields(|tag, field| {
        if tag == number_tag {
            number = field.i64()?;
        }
        Ok(())
    })?;
    Ok((epoch, number))
}

/// A topic gets the tagged field of assignment epochs if `epochs` has all of its partitions.
pub fn write_assignment<'w>(
    value: &'w mut SchemaWriter,
    assignment: &Assignment,
    epochs: &BTreeMap<(TopicId, i32), i32>,
) -> &'w mut SchemaWriter {
    value.array(assignment.by_topic(), |value, (topic, partitions)| {
        let epochs: Option<Vec<i32>> =
            partitions.iter().map(|&partition| epochs.get(&(topic, partition)).copied()).collect();
        let field = epochs.map(|epochs| {
            (ASSIGNMENT_EPOCHS_TAG, SchemaWriter::tagged_field().array(epochs, SchemaWriter::i32).finish())
        });
        value.uuid(topic.0).array(partitions, SchemaWriter::i32).tagged_fields(field.as_slice())
    })
}

/// Adds any assignment epochs to `epochs`.
pub fn read_assignment(value: &mut SchemaReader<'_>, epochs: &mut BTreeMap<(TopicId, i32), i32>) -> Result<Assignment> {
    let topics: Vec<(TopicId, Vec<i32>)> = value.array(|topic| {
        let (id, partitions): (_, Vec<i32>) = (TopicId(topic.uuid()?), topic.array(SchemaReader::i32)?);
        topic.tagged_fields(|tag, field| {
            if tag == ASSIGNMENT_EPOCHS_TAG {
                let stored: Option<Vec<i32>> = field.nullable_array(SchemaReader::i32)?;
                epochs.extend(partitions.iter().map(|&partition| (id, partition)).zip(stored.unwrap_or_default()));
            }
            Ok(())
        })?;
        Ok((id, partitions))
    })?;
    Ok(Assignment::from_topics(topics))
}
