//! Parsing a record in place, and encoding one. The format is that of Kafka's `DefaultRecord`.

use super::{BatchHeader, MalformedBatch, RecordBatch};
use crate::wire::Offset;
use crate::wire::varint::{MAX_VARINT_BYTES, MAX_VARLONG_BYTES, put_varlong, varint, varlong, varlong_size};

/// A borrowed view of a record, with the absolute offset and timestamp that a consumer sees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Record<'a> {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// The headers in their encoded form, including their count, so that a rewrite preserves their order and any
    /// duplicate keys.
    pub(super) headers: &'a [u8],
}

/// A copy of a record that does not borrow its batch.
pub(crate) struct OwnedRecord {
    offset: Offset,
    timestamp: i64,
    key: Option<Box<[u8]>>,
    value: Option<Box<[u8]>>,
    headers: Box<[u8]>,
}

impl OwnedRecord {
    pub fn copy_of(record: &Record<'_>) -> Self {
        let Record { offset, timestamp, key, value, headers } = *record;
        Self { offset, timestamp, key: key.map(Into::into), value: value.map(Into::into), headers: headers.into() }
    }

    pub fn as_record(&self) -> Record<'_> {
        let Self { offset, timestamp, key, value, headers } = self;
        Record { offset: *offset, timestamp: *timestamp, key: key.as_deref(), value: value.as_deref(), headers }
    }
}

impl Record<'_> {
    /// The total size of the key, the value and the encoded headers, in bytes.
    pub fn content_size(&self) -> usize {
        [self.key, self.value, Some(self.headers)].into_iter().flatten().map(<[u8]>::len).sum()
    }
}

/// A record without its key, value and headers, so its size is fixed. It is Kafka's `PartialDefaultRecord`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PartialRecord {
    pub offset: Offset,
    pub timestamp: i64,
    pub key_size: Option<usize>,
    pub value_size: Option<usize>,
}

/// The encoded records of a batch: either a slice in memory, or a stream that decompresses on demand.
pub(super) trait RecordInput {
    /// Returns the next bytes without consuming them: at least `wanted`, unless the input ends first.
    fn peek(&mut self, wanted: usize) -> Result<&[u8], MalformedBatch>;
    fn skip(&mut self, length: usize) -> Result<(), MalformedBatch>;

    /// Fails if the input has ended because it cannot be decompressed any further.
    fn check_source(&mut self) -> Result<(), MalformedBatch> {
        Ok(())
    }

    /// The error for a record that needs more bytes than the input has.
    #[cold]
    fn premature_end(&mut self) -> MalformedBatch {
        self.check_source().err().unwrap_or(MalformedBatch::InvalidRecord)
    }

    /// Calls `read` once for each record that `batch` declares, then checks that no bytes remain.
    fn read_all<E: From<MalformedBatch>>(
        &mut self,
        batch: &BatchHeader,
        mut read: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        (0..batch.record_count()).try_for_each(|_| read(self))?;
        if self.peek(1)?.is_empty() { Ok(self.check_source()?) } else { Err(MalformedBatch::TrailingBytes.into()) }
    }

    /// Reads a record whose fields must fill the length that it declares.
    #[inline]
    fn read_record<E: From<MalformedBatch>>(
        &mut self,
        batch: &RecordBatch<'_>,
        visit: impl FnOnce(Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let length = self.read_length(batch)?.ok_or(MalformedBatch::InvalidRecord)?;
        let Some(mut fields) = self.peek(length)?.get(..length) else { return Err(self.premature_end().into()) };
        let record = Record::parse(&mut fields, batch).filter(|_| fields.is_empty());
        visit(record.ok_or(MalformedBatch::InvalidRecord)?)?;
        Ok(self.skip(length)?)
    }

    /// Reads any record that [`Self::read_partial_record`] accepts. Its declared length serves only as a guess.
    fn read_record_by_fields<E: From<MalformedBatch>>(
        &mut self,
        batch: &RecordBatch<'_>,
        visit: impl FnOnce(Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut wanted = self.read_length(batch)?.unwrap_or(0);
        loop {
            let mut bytes = self.peek(wanted)?;
            let available = bytes.len();
            if let Some(record) = Record::parse(&mut bytes, batch) {
                let used = available - bytes.len();
                visit(record)?;
                return Ok(self.skip(used)?);
            }
            if available < wanted {
                return Err(self.premature_end().into());
            }
            wanted = 2 * available + 1;
        }
    }

    /// Reads a record without buffering its content. Like Kafka's `readPartiallyFrom`, it follows the fields and
    /// ignores the length that the record declares.
    #[inline]
    fn read_partial_record(&mut self, batch: &RecordBatch<'_>) -> Result<PartialRecord, MalformedBatch> {
        let _length = self.read_length(batch)?;
        // Kafka takes a buffer that runs out here for an invalid record, even if the buffer is the codec's.
        self.read_partial_fields(batch).map_err(|cause| match cause {
            MalformedBatch::TruncatedChecksum => MalformedBatch::InvalidRecord,
            cause => cause,
        })
    }

    #[inline]
    fn read_partial_fields(&mut self, batch: &RecordBatch<'_>) -> Result<PartialRecord, MalformedBatch> {
        let (offset, timestamp) =
            self.parse(1 + MAX_VARLONG_BYTES + MAX_VARINT_BYTES, |bytes| read_offset_and_timestamp(bytes, batch))?;
        let key_size = self.skip_nullable_bytes()?;
        let value_size = self.skip_nullable_bytes()?;
        for _ in 0..self.read_size()?.ok_or(MalformedBatch::InvalidRecord)? {
            let _name = self.skip_nullable_bytes()?.ok_or(MalformedBatch::InvalidRecord)?;
            let _value = self.skip_nullable_bytes()?;
        }
        Ok(PartialRecord { offset, timestamp, key_size, value_size })
    }

    /// Reads the length that a record declares. Returns `None` if it is negative.
    #[inline]
    fn read_length(&mut self, batch: &RecordBatch<'_>) -> Result<Option<usize>, MalformedBatch> {
        match (self.read_size()?, batch.max_record_bytes) {
            (None, Some(_)) => Err(MalformedBatch::InvalidRecord),
            (Some(length), Some(most)) if length > most => Err(MalformedBatch::RecordTooLarge(most)),
            (length, _) => Ok(length),
        }
    }

    #[inline]
    fn skip_nullable_bytes(&mut self) -> Result<Option<usize>, MalformedBatch> {
        let size = self.read_size()?;
        self.skip(size.unwrap_or(0)).map(|()| size)
    }

    /// Reads a varint length or count. Returns `None` if it is negative, which means null.
    #[inline]
    fn read_size(&mut self) -> Result<Option<usize>, MalformedBatch> {
        Ok(usize::try_from(self.parse(MAX_VARINT_BYTES, varint)?).ok())
    }

    #[inline]
    fn parse<T>(&mut self, max_bytes: usize, parse: impl FnOnce(&mut &[u8]) -> Option<T>) -> Result<T, MalformedBatch> {
        let mut bytes = self.peek(max_bytes)?;
        let available = bytes.len();
        let Some(value) = parse(&mut bytes) else {
            return Err(if bytes.is_empty() { self.premature_end() } else { MalformedBatch::InvalidRecord });
        };
        let used = available - bytes.len();
        self.skip(used).map(|()| value)
    }
}

impl RecordInput for &[u8] {
    #[inline]
    fn peek(&mut self, _: usize) -> Result<&[u8], MalformedBatch> {
        Ok(self)
    }

    #[inline]
    fn skip(&mut self, length: usize) -> Result<(), MalformedBatch> {
        self.split_off(..length).map(drop).ok_or(MalformedBatch::InvalidRecord)
    }

    #[inline]
    fn read_length(&mut self, _: &RecordBatch<'_>) -> Result<Option<usize>, MalformedBatch> {
        let available = self.len();
        match varint(self) {
            Some(length) => Ok(usize::try_from(length).ok()),
            None if available >= MAX_VARINT_BYTES => Err(MalformedBatch::OverlongLength),
            None => Err(MalformedBatch::InvalidRecord),
        }
    }
}

impl<'a> Record<'a> {
    pub(super) fn new(offset: Offset, timestamp: i64, key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Self {
        Self { offset, timestamp, key, value, headers: &[0] }
    }

    // Release builds optimize for size, and would otherwise make a call here for every produced record.
    #[inline(always)]
    fn parse(fields: &mut &'a [u8], batch: &BatchHeader) -> Option<Self> {
        let (offset, timestamp) = read_offset_and_timestamp(fields, batch)?;
        let key = nullable_bytes(fields)?;
        let value = nullable_bytes(fields)?;
        let headers = *fields;
        for _ in 0..u32::try_from(varint(fields)?).ok()? {
            let _name = nullable_bytes(fields)??;
            let _value = nullable_bytes(fields)?;
        }
        Some(Self { offset, timestamp, key, value, headers: &headers[..headers.len() - fields.len()] })
    }

    #[inline]
    pub fn to_partial(self) -> PartialRecord {
        let key_size = self.key.map(<[u8]>::len);
        let value_size = self.value.map(<[u8]>::len);
        PartialRecord { offset: self.offset, timestamp: self.timestamp, key_size, value_size }
    }

    /// Iterates over the name and value of each header, in order.
    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        let mut rest = self.headers;
        let count = varint(&mut rest).unwrap_or(0);
        (0..count).map_while(move |_| Some((nullable_bytes(&mut rest)??, nullable_bytes(&mut rest)?)))
    }

    pub(super) fn write(&self, base_offset: Offset, base_timestamp: i64, out: &mut Vec<u8>) {
        let length_of = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
        let key = self.key.unwrap_or_default();
        let value = self.value.unwrap_or_default();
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

/// Encodes one of a record's headers.
pub(super) fn put_header(name: &[u8], value: Option<&[u8]>, out: &mut Vec<u8>) {
    for field in [Some(name), value] {
        put_varlong(field.map_or(-1, |bytes| bytes.len() as i64), out);
        out.extend_from_slice(field.unwrap_or_default());
    }
}

/// Reads a record's attributes, timestamp delta and offset delta. Returns its absolute offset and timestamp.
#[inline]
fn read_offset_and_timestamp(fields: &mut &[u8], batch: &BatchHeader) -> Option<(Offset, i64)> {
    let _attributes = fields.split_off_first()?;
    let created = batch.base_timestamp().wrapping_add(varlong(fields)?);
    let timestamp = if batch.has_log_append_time() { batch.max_timestamp() } else { created };
    Some((batch.base_offset().wrapping_add(varint(fields)?.into()), timestamp))
}

/// Reads a length-prefixed field. Returns `None` if it is malformed, and `Some(None)` for null, which in Kafka is any
/// negative length.
#[inline]
fn nullable_bytes<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(varint(bytes)?) {
        Ok(length) => bytes.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}
