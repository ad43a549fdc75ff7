//! Variable-length integers, as in Kafka's `ByteUtils`: seven bits in each byte, least significant first. Signed ones
//! are zigzag-encoded, and occur only in records.

use bytes::BufMut;

pub(super) const MAX_VARINT_BYTES: usize = 5;
pub(super) const MAX_VARLONG_BYTES: usize = 10;

#[inline]
pub(crate) fn varint(bytes: &mut &[u8]) -> Option<i32> {
    let zigzag = unsigned::<MAX_VARINT_BYTES>(bytes)? as u32;
    Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
}

#[inline]
pub(super) fn varlong(bytes: &mut &[u8]) -> Option<i64> {
    let zigzag = unsigned::<MAX_VARLONG_BYTES>(bytes)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Reads an unsigned varint. Returns `None` if it is incomplete, or longer than `MAX_BYTES`.
#[inline]
pub(super) fn unsigned<const MAX_BYTES: usize>(bytes: &mut &[u8]) -> Option<u64> {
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

pub(super) fn varlong_size(number: i64) -> usize {
    (zigzag(number) | 1).ilog2() as usize / 7 + 1
}

pub(super) fn put_varlong(number: i64, out: &mut impl BufMut) {
    put_unsigned(zigzag(number), out);
}

pub(super) fn put_unsigned(mut number: u64, out: &mut impl BufMut) {
    while number >= 0x80 {
        out.put_u8(number as u8 | 0x80);
        number >>= 7;
    }
    out.put_u8(number as u8);
}

fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}
