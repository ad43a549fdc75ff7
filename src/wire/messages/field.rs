//! How each type of field is read and written, like Kafka's `Readable` and `Writable`.
//!
//! Reads are made as `kafka-protocol` makes them, which is what bounded decoding relies on: a varint byte by byte, and
//! the bytes of a string straight after their length.

use anyhow::{Context, Result};
use bytes::Bytes;
use kafka_protocol::messages::{BrokerId, GroupId, ProducerId, TopicName, TransactionalId};
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::protocol::buf::{ByteBuf, ByteBufMut};
use uuid::Uuid;

use crate::wire::varint::{MAX_VARINT_BYTES, put_unsigned};

#[derive(Clone, Copy)]
pub(super) struct Format {
    pub version: i16,
    /// Whether lengths are varints, and each struct ends in tagged fields (KIP-482).
    pub is_flexible: bool,
}

/// Takes the encoded bytes, piece by piece. A field of bytes arrives as its own slice, so that a response frame can
/// recognize the placeholder of a file range.
pub(super) type Sink<'a> = dyn FnMut(&[u8]) + 'a;

pub(super) trait Field: Sized {
    fn read(input: &mut impl ByteBuf, format: Format) -> Result<Self>;
    fn write(&self, out: &mut Sink<'_>, format: Format) -> Result<()>;
}

/// A field that a schema may allow to be null. The provided methods are those of a struct, which has a byte in front
/// that says whether it is there.
pub(super) trait Nullable: Field {
    fn read_nullable(input: &mut impl ByteBuf, format: Format) -> Result<Option<Self>> {
        (input.try_get_i8()? >= 0).then(|| Self::read(input, format)).transpose()
    }

    fn write_nullable(value: Option<&Self>, out: &mut Sink<'_>, format: Format) -> Result<()> {
        out(&[if value.is_some() { 1 } else { 0xff }]);
        value.map_or(Ok(()), |value| value.write(out, format))
    }
}

/// All of a request or a response but its header.
pub(super) trait Body: Sized {
    fn read_body(input: &mut impl ByteBuf, format: Format) -> Result<Self>;
    fn write_body(&self, out: &mut impl ByteBufMut, format: Format) -> Result<()>;
    fn body_size(&self, format: Format) -> Result<usize>;
}

impl<T: Field> Body for T {
    fn read_body(input: &mut impl ByteBuf, format: Format) -> Result<Self> {
        Self::read(input, format)
    }

    fn write_body(&self, out: &mut impl ByteBufMut, format: Format) -> Result<()> {
        self.write(&mut |bytes| out.put_slice(bytes), format)
    }

    fn body_size(&self, format: Format) -> Result<usize> {
        let mut size = 0;
        self.write(&mut |bytes| size += bytes.len(), format)?;
        Ok(size)
    }
}

impl Format {
    /// Skips the tagged fields at the end of a struct. No declared message has one that Kafka knows.
    pub fn skip_tagged_fields(self, input: &mut impl ByteBuf) -> Result<()> {
        for _ in 0..if self.is_flexible { read_varint(input)? } else { 0 } {
            let _tag = read_varint(input)?;
            let length = read_varint(input)?;
            input.try_get_bytes(length)?;
        }
        Ok(())
    }

    pub fn write_no_tagged_fields(self, out: &mut Sink<'_>) {
        if self.is_flexible {
            out(&[0]);
        }
    }

    /// Reads a length, which is an `N` where the format is not flexible. None stands for null.
    fn read_length<N: Field + TryInto<usize>>(self, input: &mut impl ByteBuf) -> Result<Option<usize>> {
        Ok(if self.is_flexible { read_varint(input)?.checked_sub(1) } else { N::read(input, self)?.try_into().ok() })
    }

    fn write_length<N: Field + TryFrom<i64>>(self, length: Option<usize>, out: &mut Sink<'_>) -> Result<()> {
        let length = length.map_or(Ok(-1), i64::try_from)?;
        let fixed = N::try_from(length).ok().with_context(|| format!("a length of {length} is too large"))?;
        if !self.is_flexible {
            return fixed.write(out, self);
        }
        let mut varint = [0; MAX_VARINT_BYTES];
        let mut unused = &mut varint[..];
        put_unsigned((length + 1) as u64, &mut unused);
        let used = MAX_VARINT_BYTES - unused.len();
        out(&varint[..used]);
        Ok(())
    }
}

fn read_varint(input: &mut impl ByteBuf) -> Result<usize> {
    let mut number = 0_u32;
    for index in 0..MAX_VARINT_BYTES {
        let byte = input.try_get_u8()?;
        number |= u32::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok(number as usize);
        }
    }
    anyhow::bail!("a varint is too long")
}

macro_rules! numbers {
    ($($number:ty: $get:ident),*) => {$(
        impl Field for $number {
            fn read(input: &mut impl ByteBuf, _: Format) -> Result<Self> {
                Ok(input.$get()?)
            }

            fn write(&self, out: &mut Sink<'_>, _: Format) -> Result<()> {
                out(&self.to_be_bytes());
                Ok(())
            }
        }
    )*};
}

numbers!(i8: try_get_i8, i16: try_get_i16, u16: try_get_u16, i32: try_get_i32, i64: try_get_i64);

impl Field for bool {
    fn read(input: &mut impl ByteBuf, _: Format) -> Result<Self> {
        Ok(input.try_get_i8()? != 0)
    }

    fn write(&self, out: &mut Sink<'_>, format: Format) -> Result<()> {
        i8::from(*self).write(out, format)
    }
}

impl Field for Uuid {
    fn read(input: &mut impl ByteBuf, _: Format) -> Result<Self> {
        Ok(Self::from_u128(input.try_get_u128()?))
    }

    fn write(&self, out: &mut Sink<'_>, _: Format) -> Result<()> {
        out(self.as_bytes());
        Ok(())
    }
}

impl Nullable for StrBytes {
    fn read_nullable(input: &mut impl ByteBuf, format: Format) -> Result<Option<Self>> {
        let Some(length) = format.read_length::<i16>(input)? else { return Ok(None) };
        Ok(Some(Self::from_utf8(input.try_get_bytes(length)?)?))
    }

    fn write_nullable(value: Option<&Self>, out: &mut Sink<'_>, format: Format) -> Result<()> {
        format.write_length::<i16>(value.map(|text| text.len()), out)?;
        value.into_iter().for_each(|text| out(text.as_bytes()));
        Ok(())
    }
}

impl Nullable for Bytes {
    fn read_nullable(input: &mut impl ByteBuf, format: Format) -> Result<Option<Self>> {
        Ok(format.read_length::<i32>(input)?.map(|length| input.try_get_bytes(length)).transpose()?)
    }

    fn write_nullable(value: Option<&Self>, out: &mut Sink<'_>, format: Format) -> Result<()> {
        format.write_length::<i32>(value.map(Bytes::len), out)?;
        value.into_iter().for_each(|bytes| out(bytes));
        Ok(())
    }
}

impl<T: Field> Nullable for Vec<T> {
    /// The list grows with the items that are there, not with the count that is declared.
    fn read_nullable(input: &mut impl ByteBuf, format: Format) -> Result<Option<Self>> {
        let Some(count) = format.read_length::<i32>(input)? else { return Ok(None) };
        (0..count).map(|_| T::read(input, format)).collect::<Result<_>>().map(Some)
    }

    fn write_nullable(value: Option<&Self>, out: &mut Sink<'_>, format: Format) -> Result<()> {
        format.write_length::<i32>(value.map(Vec::len), out)?;
        value.into_iter().flatten().try_for_each(|item| item.write(out, format))
    }
}

/// Implements [`Field`] for the types that start with a length, of which -1 means null.
macro_rules! not_null {
    ($($type:ty $(where $item:ident)?),*) => {$(
        impl$(<$item: Field>)? Field for $type {
            fn read(input: &mut impl ByteBuf, format: Format) -> Result<Self> {
                Self::read_nullable(input, format)?.context("a field is null that may not be")
            }

            fn write(&self, out: &mut Sink<'_>, format: Format) -> Result<()> {
                Self::write_nullable(Some(self), out, format)
            }
        }
    )*};
}

not_null!(StrBytes, Bytes, Vec<T> where T);

impl<T: Nullable> Field for Option<T> {
    fn read(input: &mut impl ByteBuf, format: Format) -> Result<Self> {
        T::read_nullable(input, format)
    }

    fn write(&self, out: &mut Sink<'_>, format: Format) -> Result<()> {
        T::write_nullable(self.as_ref(), out, format)
    }
}

/// Implements [`Field`] for the crate's types that only give a name to a number or a string.
macro_rules! newtypes {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn read(input: &mut impl ByteBuf, format: Format) -> Result<Self> {
                Field::read(input, format).map(Self)
            }

            fn write(&self, out: &mut Sink<'_>, format: Format) -> Result<()> {
                self.0.write(out, format)
            }
        }
    )*};
}

newtypes!(BrokerId, ProducerId, GroupId, TopicName, TransactionalId);

impl Nullable for TopicName {
    fn read_nullable(input: &mut impl ByteBuf, format: Format) -> Result<Option<Self>> {
        Ok(StrBytes::read_nullable(input, format)?.map(Self))
    }

    fn write_nullable(value: Option<&Self>, out: &mut Sink<'_>, format: Format) -> Result<()> {
        StrBytes::write_nullable(value.map(|name| &name.0), out, format)
    }
}
