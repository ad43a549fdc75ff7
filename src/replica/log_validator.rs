//! Validation of a produced batch, with Kafka's checks in Kafka's order. It covers Kafka's
//! `ProduceRequest.validateRecords`, `UnifiedLog.analyzeAndValidateRecords` and `LogValidator`.
//!
//! These checks need no replica, so they run outside the partition's lock. Sequence numbers and producer epochs are
//! checked later, during the append.
//!
//! An error carries a message only where Kafka sends one. The reason for every rejection is logged.

use std::fmt::Display;

use bytes::Bytes;

use super::record_validator::RecordValidator;
use super::{LogConfig, TimestampType, up_conversion};
use crate::wire::batch::legacy::{LOG_OVERHEAD, MIN_LENGTH};
use crate::wire::batch::{
    BatchBuilder, BatchHeader, Codec, HEADER_BYTES, MAGIC, MalformedBatch, NO_TIMESTAMP, RecordBatch,
};
use crate::wire::{ErrorCode, KafkaError, ProducerEpoch, ProducerId, TopicPartition};

const FIRST_VERSION_WITH_ZSTD: i16 = 7;
/// Every message format has its length and its magic byte at these positions.
const LENGTH_POSITION: usize = 8;
pub(super) const MAGIC_POSITION: usize = 16;

/// A batch that is ready to be appended. The append assigns its base offset and leader epoch.
pub(crate) struct ValidatedBatch {
    pub(super) header: BatchHeader,
    pub(super) body: Bytes,
    pub(super) origin: AppendOrigin,
}

/// Who wrote a batch, which decides how its sequence number is checked.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AppendOrigin {
    Client,
    /// A client that uses transaction version 2 (KIP-890).
    TransactionsV2Client,
    /// A group or transaction coordinator. Its batches have no sequence numbers to check.
    Coordinator,
}

/// Why a batch was rejected. It is Kafka's `RecordValidationException`.
#[derive(Debug, PartialEq)]
pub(crate) struct RecordValidationError {
    pub error: KafkaError,
    /// The invalid records: each one's index in the batch, and a message.
    pub record_errors: Vec<(i32, Option<String>)>,
}

impl From<KafkaError> for RecordValidationError {
    fn from(error: KafkaError) -> Self {
        Self { error, record_errors: Vec::new() }
    }
}

/// Whether the first batch in `records` is transactional. Kafka checks this before anything else, so an error here
/// fails the whole request.
pub(crate) fn is_transactional(records: &[u8]) -> Result<bool, KafkaError> {
    let first = split_batch(records).map_err(|reason| KafkaError::new(ErrorCode::CorruptMessage, reason))?;
    Ok(first.and_then(|(batch, _)| BatchHeader::parse(batch)).is_some_and(|header| header.is_transactional()))
}

/// The checks that Kafka makes before it looks up the partition: `records` must be exactly one batch of format 2, with
/// a codec that this Produce version supports.
pub(crate) fn check_produce_version(records: &[u8], name: &TopicPartition, version: i16) -> Result<(), KafkaError> {
    let (_, rest) = first_batch(records, name)?;
    if version < FIRST_VERSION_WITH_ZSTD
        && let Some(header) = BatchHeader::parse_unchecked(records)
        && known_codec(&header, name)? == Codec::Zstd
    {
        return Err(reject_batch(name, ErrorCode::UnsupportedCompressionType, "zstd needs Produce version 7"));
    }
    match split_batch(rest).map_err(|reason| reject_batch(name, ErrorCode::CorruptMessage, reason))? {
        Some(_) => {
            Err(reject_batch(name, ErrorCode::InvalidRecord, "a request may hold only one batch for a partition"))
        }
        None => Ok(()),
    }
}

/// Checks the length and the magic byte of each batch or message. For Produce 0 to 2, which skip
/// [`check_produce_version`], an error here fails the whole request.
pub(crate) fn check_framing(mut records: &[u8]) -> Result<(), KafkaError> {
    while let Some((_, rest)) =
        split_batch(records).map_err(|reason| KafkaError::new(ErrorCode::CorruptMessage, reason))?
    {
        records = rest;
    }
    Ok(())
}

/// Whether `records` starts with a whole batch or message.
pub(crate) fn has_complete_entry(records: &[u8]) -> bool {
    complete_entries(records).next().is_some()
}

/// Validates records that have passed [`check_produce_version`] or [`check_framing`], and applies the topic's
/// `compression.type` and `message.timestamp.type`. A message set of an older format becomes one batch.
pub(crate) fn validate_batch(
    records: Bytes,
    name: &TopicPartition,
    config: &LogConfig,
    now_ms: i64,
) -> Result<ValidatedBatch, RecordValidationError> {
    let max_expanded = config.max_expanded_bytes;
    validate_batch_within(max_expanded, &records, name, config, now_ms)?.ok_or_else(|| {
        let reason =
            format_args!("its records expand to more than {max_expanded} bytes (ottla.max.expanded.batch.bytes)");
        reject_batch(name, ErrorCode::MessageTooLarge, reason).into()
    })
}

/// Like [`validate_batch`], but returns `Ok(None)` as soon as the decompressed records exceed `max_expanded` bytes. The
/// caller can then retry off the reactor.
pub(crate) fn validate_batch_within(
    max_expanded: usize,
    records: &Bytes,
    name: &TopicPartition,
    config: &LogConfig,
    now_ms: i64,
) -> Result<Option<ValidatedBatch>, RecordValidationError> {
    let max_expanded = max_expanded.min(config.max_expanded_bytes);
    let (batch, source_codec) = match split_batch(records) {
        Ok(Some((batch, rest))) if batch[MAGIC_POSITION] == MAGIC && !has_complete_entry(rest) => {
            check_batch(batch, name, config)?
        }
        _ => return up_conversion::validate_message_set(max_expanded, records, name, config, now_ms),
    };
    let batch =
        batch.with_max_expanded_bytes(max_expanded).with_max_record_bytes(config.max_decompressed_message_bytes);
    let codec = config.compression_type.unwrap_or(source_codec);
    let stays_compressed = codec == source_codec && codec != Codec::None;
    let mut validator = RecordValidator::new(name, config, now_ms, batch.has_log_append_time(), stays_compressed);
    let mut builder = (codec != source_codec).then(|| BatchBuilder::from_header(&batch, None));
    let mut min_timestamp = NO_TIMESTAMP;
    let visited = match &mut builder {
        None => batch.visit_partial_records(|record| validator.validate(&record)),
        Some(builder) => batch.visit_records_checking_lengths(|record| {
            validator.validate(&record.to_partial());
            min_timestamp = min_timestamp.min(record.timestamp);
            builder.append(record);
        }),
    };
    match visited {
        Err(MalformedBatch::TooLarge(_)) => return Ok(None),
        visited => visited.map_err(|cause| reject_malformed_batch(name, cause))?,
    }
    let has_consecutive_offsets = validator.has_consecutive_offsets;
    let max_timestamp = validator.finish()?;

    // These are the batches on which Kafka throws while it rewrites them.
    let cannot_rewrite = |reason| Err(reject_batch(name, ErrorCode::UnknownServerError, reason).into());
    let validated = match builder {
        Some(_) if min_timestamp < NO_TIMESTAMP => return cannot_rewrite("a record's timestamp is negative"),
        Some(_) if !batch.has_consistent_producer() => {
            return cannot_rewrite("its producer id, epoch and sequence are not all set");
        }
        Some(builder) => ValidatedBatch::from_rebuilt(builder, codec, config),
        // The offsets inside an uncompressed batch are accepted as they are.
        None if stays_compressed && !has_consecutive_offsets => {
            return cannot_rewrite("the offset deltas of its compressed records are not 0, 1, 2 and so on");
        }
        None => {
            let body = records.slice(HEADER_BYTES..batch.size());
            ValidatedBatch { header: *batch, body, origin: AppendOrigin::Client }
        }
    };
    Ok(Some(validated.finish(max_timestamp, name, config, now_ms)?))
}

impl ValidatedBatch {
    /// Wraps a batch that the broker built itself, with [`crate::wire::batch::build`] or
    /// [`crate::wire::batch::build_marker`]. It needs no validation.
    pub fn from_coordinator(batch: Bytes) -> Self {
        Self::from_built(batch, AppendOrigin::Coordinator)
    }

    /// Applies the rule of Produce version 12 and later: a producer that the partition has no state for must start at
    /// sequence 0.
    pub fn with_transactions_v2(self) -> Self {
        Self { origin: AppendOrigin::TransactionsV2Client, ..self }
    }

    /// Sets the LogAppendTime flag on a batch that the broker built, if the topic uses that timestamp type.
    pub fn with_timestamp_type_of(mut self, config: &LogConfig) -> Self {
        if let TimestampType::LogAppendTime = config.message_timestamp_type {
            self.header.set_log_append_time(self.header.max_timestamp(), &self.body);
        }
        self
    }

    pub fn is_marker(&self) -> bool {
        self.header.is_control()
    }

    pub fn producer(&self) -> Option<(ProducerId, ProducerEpoch)> {
        Some((self.header.producer_id()?, self.header.producer_epoch()))
    }

    pub fn is_transactional(&self) -> bool {
        self.header.is_transactional()
    }

    pub fn base_sequence(&self) -> i32 {
        self.header.base_sequence()
    }

    pub fn size_in_bytes(&self) -> usize {
        self.header.size()
    }

    pub(super) fn from_rebuilt(builder: BatchBuilder, codec: Codec, config: &LogConfig) -> Self {
        Self::from_built(builder.finish(codec, config.compression_level(codec)), AppendOrigin::Client)
    }

    /// Checks the size again, since a rewrite changes it, and applies the topic's timestamp type.
    pub(super) fn finish(
        mut self,
        max_timestamp: i64,
        name: &TopicPartition,
        config: &LogConfig,
        now_ms: i64,
    ) -> Result<Self, KafkaError> {
        check_size(self.size_in_bytes(), name, config)?;
        match config.message_timestamp_type {
            TimestampType::CreateTime => self.header.set_create_time(max_timestamp, &self.body),
            TimestampType::LogAppendTime => self.header.set_log_append_time(now_ms, &self.body),
        }
        Ok(self)
    }

    fn from_built(built: Bytes, origin: AppendOrigin) -> Self {
        let header = BatchHeader::parse(&built).expect("the broker builds whole batches");
        Self { header, body: built.slice(HEADER_BYTES..), origin }
    }
}

/// Logs why a batch is rejected, and returns the error for the client, which has no message.
pub(super) fn reject_batch(name: &TopicPartition, code: ErrorCode, reason: impl Display) -> KafkaError {
    tracing::info!("refused a batch for {:?} with {code}: {reason}", name.to_string());
    code.into()
}

pub(super) fn check_size(size: usize, name: &TopicPartition, config: &LogConfig) -> Result<(), KafkaError> {
    if size as i64 <= config.max_message_bytes {
        return Ok(());
    }
    let reason = format_args!("it has {size} bytes, and max.message.bytes is {}", config.max_message_bytes);
    Err(reject_batch(name, ErrorCode::MessageTooLarge, reason))
}

/// The first batch, and the bytes after it.
type SplitBatch<'a> = (&'a [u8], &'a [u8]);

fn first_batch<'a>(records: &'a [u8], name: &TopicPartition) -> Result<SplitBatch<'a>, KafkaError> {
    match split_batch(records).map_err(|reason| reject_batch(name, ErrorCode::CorruptMessage, reason))? {
        Some((batch, rest)) if batch[MAGIC_POSITION] == MAGIC => Ok((batch, rest)),
        Some(_) => Err(reject_batch(name, ErrorCode::InvalidRecord, "its message format is older than 2")),
        None => Err(reject_batch(name, ErrorCode::InvalidRecord, "the record set holds no whole batch")),
    }
}

/// Iterates over the whole batches and messages in `records`, up to the first with an invalid length or magic byte.
pub(super) fn complete_entries(mut records: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let entry;
        (entry, records) = split_batch(records).ok()??;
        Some(entry)
    })
}

/// Splits off the first batch, in any message format. Returns `Ok(None)` for an incomplete batch, which Kafka ignores,
/// and Kafka's message for an invalid length or magic byte.
fn split_batch(bytes: &[u8]) -> Result<Option<SplitBatch<'_>>, String> {
    let Some(length) = bytes.get(LENGTH_POSITION..).and_then(<[u8]>::first_chunk) else { return Ok(None) };
    let length = i32::from_be_bytes(*length);
    if length < MIN_LENGTH {
        return Err(format!("Record size {length} is less than the minimum record overhead ({MIN_LENGTH})"));
    }
    if let Some(magic) = bytes.get(MAGIC_POSITION).filter(|magic| **magic > MAGIC) {
        return Err(format!("Invalid magic found in record: {}", magic.cast_signed()));
    }
    Ok(bytes.split_at_checked(LOG_OVERHEAD + length as usize))
}

pub(super) fn check_batch<'a>(
    bytes: &'a [u8],
    name: &TopicPartition,
    config: &LogConfig,
) -> Result<(RecordBatch<'a>, Codec), KafkaError> {
    let invalid = |reason| Err(reject_batch(name, ErrorCode::InvalidRecord, reason));
    if !bytes.starts_with(&[0; LENGTH_POSITION]) {
        return invalid("its base offset is not 0");
    }
    check_size(bytes.len(), name, config)?;
    let Some(batch) = RecordBatch::parse(bytes).filter(RecordBatch::has_valid_checksum) else {
        return Err(reject_batch(name, ErrorCode::CorruptMessage, "it does not match its checksum"));
    };
    let codec = known_codec(&batch, name)?;
    if batch.record_count() <= 0 || batch.next_offset() != i64::from(batch.record_count()) {
        invalid("its count of records is not positive, or does not match its last offset")
    } else if batch.is_control() {
        invalid("clients may not write control records")
    } else if batch.producer_id().is_some() && batch.base_sequence() < 0 {
        invalid("it has a producer id and a negative sequence")
    } else {
        Ok((batch, codec))
    }
}

fn known_codec(header: &BatchHeader, name: &TopicPartition) -> Result<Codec, KafkaError> {
    header.codec().ok_or_else(|| reject_batch(name, ErrorCode::UnknownServerError, "its codec is unknown"))
}

pub(super) fn reject_malformed_batch(name: &TopicPartition, cause: MalformedBatch) -> KafkaError {
    let code = match cause {
        MalformedBatch::InvalidRecord | MalformedBatch::TrailingBytes | MalformedBatch::RecordTooLarge(_) => {
            ErrorCode::InvalidRecord
        }
        MalformedBatch::Compression(_) | MalformedBatch::TruncatedChecksum | MalformedBatch::OverlongLength => {
            ErrorCode::UnknownServerError
        }
        MalformedBatch::ShortMessage => ErrorCode::CorruptMessage,
        MalformedBatch::TooLarge(_) => ErrorCode::MessageTooLarge,
    };
    reject_batch(name, code, cause)
}
