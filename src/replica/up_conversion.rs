//! Validates what Produce 0 to 2 may carry besides one batch, which is a message set of format 0 or 1, and converts it
//! to one batch. The checks are those of Kafka 3.9's `LogValidator`, in its order.
//!
//! Those versions have no field for a message, so only the codes of the errors reach a client.

use super::log_validator::{self, MAGIC_POSITION, reject_batch, reject_malformed_batch};
use super::record_validator::RecordValidator;
use super::{LogConfig, RecordValidationError, ValidatedBatch};
use crate::wire::batch::legacy::LegacyMessage;
use crate::wire::batch::{BatchBuilder, Codec, MAGIC, MalformedBatch, NO_TIMESTAMP, Record};
use crate::wire::{ErrorCode, KafkaError, TopicPartition};

/// Returns `Ok(None)` if the messages take more than `max_expanded` bytes, as they are or decompressed.
pub(super) fn validate_message_set(
    max_expanded: usize,
    records: &[u8],
    name: &TopicPartition,
    config: &LogConfig,
    now_ms: i64,
) -> Result<Option<ValidatedBatch>, RecordValidationError> {
    if records.len() > max_expanded {
        return Ok(None);
    }
    let builder = BatchBuilder::for_producer(None);
    let mut converter = UpConverter { name, config, now_ms, builder, has_unwritable_message: false };
    let (first, source_codec) = converter.check_entries(records)?;
    let codec = config.compression_type.unwrap_or(source_codec);
    if source_codec == Codec::None {
        // For an uncompressed batch, Kafka first measures every key and value.
        if codec == Codec::None {
            let mut messages = log_validator::complete_entries(records).filter_map(LegacyMessage::new);
            messages.try_for_each(|message| {
                if message.magic() < MAGIC { converter.record_of(message).map(drop) } else { Ok(()) }
            })?;
        }
        for entry in log_validator::complete_entries(records) {
            converter.append_uncompressed(entry, first.magic())?;
        }
    } else if !converter.append_compressed(first, max_expanded)? {
        return Ok(None);
    }
    if converter.has_unwritable_message {
        let reason = "a message's timestamp is negative, or its key or value extends past its end";
        return Err(reject_batch(name, ErrorCode::UnknownServerError, reason).into());
    }
    let converted = ValidatedBatch::from_rebuilt(converter.builder, codec, config);
    let max_timestamp = converted.header.max_timestamp();
    Ok(Some(converted.finish(max_timestamp, name, config, now_ms)?))
}

struct UpConverter<'a> {
    name: &'a TopicPartition,
    config: &'a LogConfig,
    now_ms: i64,
    builder: BatchBuilder,
    /// Kafka finds such a message only when it writes the batch, so any other error comes first.
    has_unwritable_message: bool,
}

impl<'a> UpConverter<'a> {
    /// Checks each entry's size and checksum. Returns the first message, and the codec of the set.
    fn check_entries<'b>(&self, records: &'b [u8]) -> Result<(LegacyMessage<'b>, Codec), KafkaError> {
        let mut source_codec = Codec::None;
        for entry in log_validator::complete_entries(records) {
            let codec = match LegacyMessage::new(entry).filter(|message| message.magic() < MAGIC) {
                Some(message) => {
                    log_validator::check_size(entry.len(), self.name, self.config)?;
                    self.check_checksum(message)?;
                    self.known_codec(message)?
                }
                None => log_validator::check_batch(entry, self.name, self.config)?.1,
            };
            source_codec = if codec == Codec::None { source_codec } else { codec };
        }
        let mut entries = log_validator::complete_entries(records);
        let first = entries.next().filter(|entry| entry[MAGIC_POSITION] < MAGIC).and_then(LegacyMessage::new);
        match first {
            Some(first) if source_codec == Codec::None || entries.next().is_none() => Ok((first, source_codec)),
            _ => Err(self.invalid("a compressed message, or a batch of format 2, must be alone in its record set")),
        }
    }

    fn append_uncompressed(&mut self, entry: &[u8], magic: u8) -> Result<(), RecordValidationError> {
        let message = LegacyMessage::new(entry).filter(|message| message.magic() == magic);
        let message = message.ok_or_else(|| self.invalid("its messages differ in their format"))?;
        let mut validator = self.validator_for(message);
        self.append(message, None, &mut validator)?;
        validator.finish().map(drop)
    }

    /// Appends the messages inside `wrapper`. Returns false if they take more than `max_expanded` bytes.
    fn append_compressed(
        &mut self,
        wrapper: LegacyMessage<'_>,
        max_expanded: usize,
    ) -> Result<bool, RecordValidationError> {
        let outer = self.record_of(wrapper)?;
        let timestamp = wrapper.has_log_append_time().then_some(outer.timestamp);
        let mut validator = self.validator_for(wrapper);
        let mut last_offset = None;
        // Kafka decompresses all messages before it looks into any, so an error in the stream comes first.
        let mut appended = Ok(());
        let visited = wrapper.visit_inner_messages(max_expanded, |message| {
            last_offset = Some(message.offset());
            if appended.is_ok() {
                appended = self.append_inner(message, wrapper.magic(), timestamp, &mut validator);
            }
        });
        match visited {
            Err(MalformedBatch::TooLarge(_)) => return Ok(false),
            visited => visited.map_err(|cause| reject_malformed_batch(self.name, cause))?,
        }
        let last_offset = last_offset.ok_or_else(|| self.invalid("a compressed message holds no others"))?;
        // Some versions of librdkafka leave the wrapper's offset at 0.
        if wrapper.magic() > 0 && outer.offset != 0 && outer.offset < last_offset {
            return Err(self.invalid("a compressed message has a lower offset than the last inside it").into());
        }
        appended?;
        validator.finish().map(|_| true)
    }

    fn append_inner(
        &mut self,
        message: LegacyMessage<'_>,
        wrapper_magic: u8,
        wrapper_timestamp: Option<i64>,
        validator: &mut RecordValidator<'_>,
    ) -> Result<(), KafkaError> {
        if self.known_codec(message)? != Codec::None {
            return Err(self.invalid("a compressed message holds another that is compressed"));
        }
        if message.magic() != wrapper_magic {
            self.record_of(message)?;
            validator.reject("a compressed message holds one of another format");
            return Ok(());
        }
        self.check_checksum(message)?;
        self.append(message, wrapper_timestamp, validator)
    }

    fn append(
        &mut self,
        message: LegacyMessage<'_>,
        wrapper_timestamp: Option<i64>,
        validator: &mut RecordValidator<'_>,
    ) -> Result<(), KafkaError> {
        let mut partial = message.to_partial().ok_or_else(|| self.unreadable())?;
        partial.timestamp = wrapper_timestamp.unwrap_or(partial.timestamp);
        validator.validate(&partial);
        match message.to_record().filter(|_| partial.timestamp >= NO_TIMESTAMP) {
            Some(mut record) => {
                record.timestamp = partial.timestamp;
                self.builder.append(record);
            }
            None => self.has_unwritable_message = true,
        }
        Ok(())
    }

    fn validator_for(&self, message: LegacyMessage<'_>) -> RecordValidator<'a> {
        RecordValidator::new(self.name, self.config, self.now_ms, message.has_log_append_time(), false)
    }

    fn check_checksum(&self, message: LegacyMessage<'_>) -> Result<(), KafkaError> {
        let corrupt = || reject_batch(self.name, ErrorCode::CorruptMessage, "a message does not match its checksum");
        message.has_valid_checksum().then_some(()).ok_or_else(corrupt)
    }

    fn known_codec(&self, message: LegacyMessage<'_>) -> Result<Codec, KafkaError> {
        message.codec().ok_or_else(|| reject_batch(self.name, ErrorCode::UnknownServerError, "its codec is unknown"))
    }

    fn record_of<'b>(&self, message: LegacyMessage<'b>) -> Result<Record<'b>, KafkaError> {
        message.to_record().ok_or_else(|| self.unreadable())
    }

    fn unreadable(&self) -> KafkaError {
        reject_batch(self.name, ErrorCode::UnknownServerError, "a message's key or value extends past its end")
    }

    fn invalid(&self, reason: &str) -> KafkaError {
        reject_batch(self.name, ErrorCode::InvalidRecord, reason)
    }
}
