//! One record: reading it in place, and writing it.

use super::{Header, Malformed};
use crate::wire::Offset;

const MAX_VARINT_BYTES: usize = 5;
const MAX_VARLONG_BYTES: usize = 10;

/// A view of a record, with its offset and timestamp as a consumer sees them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Record<'a> {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Still encoded, count and all, so that a rewrite keeps their order and their repeated keys.
    pub(super) headers: &'a [u8],
}

/// Takes the fields of the first record off `bytes`, or leaves `bytes` alone if the record is not all there.
#[inline]
pub(super) fn split_off<'a>(bytes: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Malformed> {
    let mut rest = *bytes;
    let Some(length) = varint(&mut rest) else {
        return if bytes.len() < MAX_VARINT_BYTES { Ok(None) } else { Err(Malformed::Record) };
    };
    let length = usize::try_from(length).map_err(|_| Malformed::Record)?;
    Ok(rest.split_off(..length).inspect(|_| *bytes = rest))
}

impl<'a> Record<'a> {
    pub(super) fn new(offset: Offset, timestamp: i64, key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Self {
        Self { offset, timestamp, key, value, headers: &[0] }
    }

    #[inline]
    pub(super) fn parse(mut fields: &'a [u8], batch: &Header) -> Option<Self> {
        let fields = &mut fields;
        let _attributes = fields.split_off_first()?;
        let created = batch.base_timestamp().wrapping_add(varlong(fields)?);
        let timestamp = if batch.has_log_append_time() { batch.max_timestamp() } else { created };
        let offset = batch.base_offset().wrapping_add(varint(fields)?.into());
        let (key, value) = (nullable_bytes(fields)?, nullable_bytes(fields)?);
        let headers = *fields;
        for _ in 0..u32::try_from(varint(fields)?).ok()? {
            let _name = nullable_bytes(fields)??;
            let _value = nullable_bytes(fields)?;
        }
        fields.is_empty().then_some(Self { offset, timestamp, key, value, headers })
    }

    pub(super) fn write(&self, base_offset: Offset, base_timestamp: i64, out: &mut Vec<u8>) {
        let length_of = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
        let (key, value) = (self.key.unwrap_or_default(), self.value.unwrap_or_default());
        let numbers = [
            self.timestamp.wrapping_sub(base_timestamp),
            self.offset.wrapping_sub(base_offset),
            length_of(self.key),
            length_of(self.value),
        ];
        let length = 1 + numbers.map(varlong_size).iter().sum::<usize>() + key.len() + value.len() + self.headers.len();
        put_varlong(length as i64, out);
        out.push(0);
        for (number, bytes) in numbers.into_iter().zip([&[], &[], key, value]) {
            put_varlong(number, out);
            out.extend_from_slice(bytes);
        }
        out.extend_from_slice(self.headers);
    }
}

/// The outer `None` is a failure. Kafka reads any negative length as null.
#[inline]
fn nullable_bytes<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(varint(bytes)?) {
        Ok(length) => bytes.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

#[inline]
fn varint(bytes: &mut &[u8]) -> Option<i32> {
    let zigzag = unsigned::<MAX_VARINT_BYTES>(bytes)? as u32;
    Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
}

#[inline]
fn varlong(bytes: &mut &[u8]) -> Option<i64> {
    let zigzag = unsigned::<MAX_VARLONG_BYTES>(bytes)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

#[inline]
fn unsigned<const MAX_BYTES: usize>(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for index in 0..MAX_BYTES {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

fn varlong_size(number: i64) -> usize {
    (zigzag(number) | 1).ilog2() as usize / 7 + 1
}

fn put_varlong(number: i64, out: &mut Vec<u8>) {
    let mut rest = zigzag(number);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}
