//! Decoding of untrusted messages, without allocating for sizes that a message merely declares.
//!
//! `kafka-protocol` reserves memory for an array from its declared count, before it reads any element. So a request of
//! a few bytes could allocate gigabytes. [`BoundedReader`] is the buffer that the crate reads from. It cannot tell
//! whether an integer is an array count, a length or plain data, so it masks every large number until it is known not
//! to be a count:
//!
//! - A large varint is returned as 2. The crate's next read must then be of a byte string, which gets the real length.
//!   Any other read is an error.
//! - A large `i32` is clamped, in a trial pass. If it was an array count, that pass runs out of input or exceeds the
//!   field limit. If the trial succeeds, no clamped value was a count, and a second pass reads the real values.
//!
//! Java reads text that is not UTF-8 with replacement characters, and the crate fails on it. The reader cannot tell text
//! from bytes either. So after such a failure it starts again, and repairs the byte string that it had read last.
//!
//! All this depends on the order of the crate's reads, which is why its version is pinned.

use std::ops::Range;
use std::str::Utf8Error;

use anyhow::ensure;
use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

use super::schema::MAX_STRING_BYTES;
use super::varint::{MAX_VARINT_BYTES, unsigned};

/// Varints of up to two bytes are never masked, so that unknown tagged fields still decode.
const MAX_UNMASKED_VARINT: u64 = 0x3fff;
/// How many strings of one message may be other than UTF-8. Each costs another pass over the message.
const MAX_INVALID_STRINGS: usize = 16;

/// The size of a decoded message, for estimating how much memory it needs.
pub(crate) struct MessageStats {
    /// How many numbers and lengths were read. Each byte of a varint counts as one.
    pub field_count: usize,
    /// The length of its longest string or byte string.
    pub longest_field: usize,
}

/// Decodes a response, with no limit on its fields other than its size: the configs of 10,000 topics have millions.
pub(crate) fn decode<T: Decodable>(bytes: &mut Bytes, version: i16) -> anyhow::Result<T> {
    decode_bounded(bytes, version, usize::MAX).map(|(message, _)| message)
}

/// Decodes a message from the start of `bytes`, and advances `bytes` past it. Fails if the message has more than
/// `max_fields` fields, which also bounds the array counts that the crate sees.
pub(crate) fn decode_bounded<T: Decodable>(
    bytes: &mut Bytes,
    version: i16,
    max_fields: usize,
) -> anyhow::Result<(T, MessageStats)> {
    let mut reader = BoundedReader::new(bytes.clone(), max_fields, DecodePass::Trial, Vec::new());
    loop {
        let message = T::decode(&mut reader, version);
        if message.as_ref().is_err_and(|error| error.is::<Utf8Error>()) {
            let mut invalid_strings = reader.invalid_strings;
            ensure!(invalid_strings.len() < MAX_INVALID_STRINGS, "over {MAX_INVALID_STRINGS} strings are not UTF-8");
            invalid_strings.push(reader.rest.len());
            reader = BoundedReader::new(bytes.clone(), max_fields, reader.pass, invalid_strings);
            continue;
        }
        ensure!(!reader.has_too_many_fields, "it has more than {max_fields} fields (ottla.max.working.bytes)");
        let message = message?;
        ensure!(!reader.failed && !reader.expects_bytes, "a length in the message is out of bounds");
        if !reader.has_clamped {
            *bytes = reader.rest;
            return Ok((message, MessageStats { field_count: reader.reads, longest_field: reader.longest_field }));
        }
        reader = BoundedReader::new(bytes.clone(), max_fields, DecodePass::Final, reader.invalid_strings);
    }
}

#[derive(Default, PartialEq)]
enum DecodePass {
    /// Large `i32` values are clamped. If there are none, this is the only pass.
    #[default]
    Trial,
    /// The trial has shown that no large `i32` is a count, so all are returned as they are.
    Final,
}

#[derive(Default)]
struct BoundedReader {
    rest: Bytes,
    reads: usize,
    max_reads: usize,
    pass: DecodePass,
    has_clamped: bool,
    /// The real value of the last number read, minus the value that was returned to the crate.
    masked: usize,
    /// Whether the last read was a masked varint, so that the next must be of a byte string.
    expects_bytes: bool,
    longest_field: usize,
    failed: bool,
    has_too_many_fields: bool,
    /// The strings that are not UTF-8, each by the number of bytes that follow it.
    invalid_strings: Vec<usize>,
}

impl BoundedReader {
    fn new(rest: Bytes, max_reads: usize, pass: DecodePass, invalid_strings: Vec<usize>) -> Self {
        Self { rest, max_reads, pass, invalid_strings, ..Self::default() }
    }

    fn fail(&mut self) -> TryGetError {
        self.failed = true;
        self.rest.clear();
        TryGetError { requested: 1, available: 0 }
    }

    /// The most elements that an array at this position could really have.
    fn max_possible_count(&self) -> usize {
        self.rest.len().min(self.max_reads)
    }
}

impl Buf for BoundedReader {
    fn remaining(&self) -> usize {
        self.rest.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.rest
    }

    fn advance(&mut self, count: usize) {
        let masked = std::mem::take(&mut self.masked);
        self.reads += 1;
        if self.expects_bytes || self.reads > self.max_reads {
            // If the count exceeds the remaining bytes, the message is malformed. Do not report that as exceeding the
            // limit, since raising the limit would not help.
            self.has_too_many_fields |= !self.expects_bytes || masked <= self.rest.len();
            self.fail();
        } else {
            self.rest.advance(count);
        }
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let value = self.chunk().try_get_i32()?;
        self.advance(4);
        let returned = i32::try_from(self.max_possible_count() + 1).unwrap_or(i32::MAX);
        if self.pass == DecodePass::Trial && value > returned {
            self.has_clamped = true;
            self.masked = (value - returned) as usize;
            return Ok(returned);
        }
        Ok(value)
    }

    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let first = self.chunk().try_get_u8()?;
        if first >= 0x80 {
            let mut after = self.chunk();
            let Some(value) = unsigned::<MAX_VARINT_BYTES>(&mut after) else { return Err(self.fail()) };
            if value > MAX_UNMASKED_VARINT.max(self.max_possible_count() as u64) {
                self.advance(self.rest.len() - after.len());
                self.expects_bytes = true;
                self.masked = usize::try_from(value - 2).unwrap_or(usize::MAX);
                return Ok(2);
            }
        }
        self.advance(1);
        Ok(first)
    }
}

impl ByteBuf for BoundedReader {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.rest.slice(range)
    }

    fn get_bytes(&mut self, length: usize) -> Bytes {
        self.rest.split_to(length)
    }

    fn try_get_bytes(&mut self, returned: usize) -> Result<Bytes, NotEnoughBytesError> {
        let length = returned.saturating_add(std::mem::take(&mut self.masked));
        self.expects_bytes = false;
        let mut field = self.rest.try_get_bytes(length)?;
        if self.invalid_strings.contains(&self.rest.len()) {
            field = repair_string(&field).ok_or(NotEnoughBytesError)?;
        }
        self.longest_field = self.longest_field.max(field.len());
        Ok(field)
    }
}

/// Replaces what is not UTF-8. Returns None if the result is too long to be stored or sent as a string.
fn repair_string(bytes: &[u8]) -> Option<Bytes> {
    let text = (bytes.len() <= MAX_STRING_BYTES).then(|| String::from_utf8_lossy(bytes).into_owned())?;
    (text.len() <= MAX_STRING_BYTES).then(|| text.into())
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
    use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
    use kafka_protocol::messages::{DescribeGroupsRequest, FetchRequest, GroupId, MetadataRequest, ProduceRequest};
    use kafka_protocol::protocol::Encodable;

    use super::*;

    fn encoded(message: &impl Encodable, version: i16) -> Bytes {
        let mut bytes = BytesMut::new();
        message.encode(&mut bytes, version).unwrap();
        bytes.freeze()
    }

    fn fetch(partitions: usize) -> FetchRequest {
        let partitions = vec![FetchPartition::default().with_partition_max_bytes(i32::MAX); partitions];
        FetchRequest::default().with_topics(vec![FetchTopic::default().with_partitions(partitions)])
    }

    #[test]
    fn a_count_that_is_only_declared_is_an_error() {
        assert!(decode::<MetadataRequest>(&mut Bytes::from_static(&[0x7f, 0xff, 0xff, 0xff]), 1).is_err());
        assert!(decode::<MetadataRequest>(&mut Bytes::from_static(&[0xff, 0xff, 0xff, 0xff, 0x0f, 0]), 12).is_err());
    }

    #[test]
    fn large_numbers_and_long_fields_keep_their_values() {
        let data = PartitionProduceData::default().with_records(Some(vec![7; 3_000_000].into()));
        let produce = ProduceRequest::default()
            .with_topic_data(vec![TopicProduceData::default().with_partition_data(vec![data])]);
        for version in [7, 12] {
            assert!(decode::<ProduceRequest>(&mut encoded(&produce, version), version).unwrap() == produce);
            assert!(decode::<FetchRequest>(&mut encoded(&fetch(160_000), version), version).unwrap() == fetch(160_000));
        }
    }

    #[test]
    fn a_message_of_too_many_fields_is_refused_as_such() {
        let request = DescribeGroupsRequest::default().with_groups(vec![GroupId::default(); 20_000]);
        for version in [0, 5] {
            let within = |most| decode_bounded::<DescribeGroupsRequest>(&mut encoded(&request, version), version, most);

            assert!(within(20_010).is_ok_and(|(_, stats)| stats.field_count > 20_000));
            assert!(within(19_000).is_err_and(|error| error.to_string().contains("more than 19000 fields")));
        }
    }

    #[test]
    fn text_that_is_not_utf8_is_repaired_within_bounds() {
        let groups = |count: usize, length: usize| {
            let request = DescribeGroupsRequest::default().with_groups(vec![GroupId("?".repeat(length).into()); count]);
            let mut latin1 = encoded(&request, 0).iter().map(|byte| if *byte == b'?' { 0xe9 } else { *byte }).collect();
            decode::<DescribeGroupsRequest>(&mut latin1, 0).map(|request| request.groups)
        };

        assert_eq!(groups(16, 1).unwrap(), vec![GroupId("\u{fffd}".into()); 16]);
        assert!(groups(17, 1).is_err_and(|error| error.to_string().contains("not UTF-8")));
        assert!(groups(1, 10_000).is_ok() && groups(1, 20_000).is_err());
    }

    /// If a corrupt count were allocated, this test would abort the process.
    #[test]
    fn a_damaged_message_is_refused_or_decodes_as_the_crate_would() {
        let mut random = fastrand::Rng::with_seed(1);
        for version in [4, 11, 12, 18].repeat(5000) {
            let mut damaged = encoded(&fetch(2), version).to_vec();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..damaged.len());
                damaged[at] = random.choice([0, 1, 0x7f, 0x80, 0xff]).unwrap();
            }
            if let Ok(decoded) = decode::<FetchRequest>(&mut damaged.clone().into(), version) {
                match FetchRequest::decode(&mut Bytes::from(damaged), version) {
                    Ok(expected) => assert_eq!(decoded, expected),
                    Err(error) => assert!(error.is::<Utf8Error>(), "{error}"),
                }
            }
        }
    }
}
