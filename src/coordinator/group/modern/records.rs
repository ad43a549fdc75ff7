//! What the records of all KIP-848 groups have in common.

use anyhow::Result;
use bytes::Bytes;

use crate::coordinator::group::records::RecordReader;
use crate::wire::schema::{Encoding, SchemaReader, SchemaWriter};

const VERSION: i16 = 0;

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
