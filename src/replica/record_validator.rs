//! Validation of the individual records in a produced batch, with Kafka's messages. It corresponds to
//! `LogValidator.validateRecord`.

use super::log_validator::reject_batch;
use super::{LogConfig, RecordValidationError, TimestampType};
use crate::wire::batch::{NO_TIMESTAMP, PartialRecord};
use crate::wire::{ErrorCode, KafkaError, TopicPartition};

/// The most record errors to report. An uncompressed batch of the default maximum size has fewer records than this, but
/// a compressed one could have millions.
const MAX_RECORD_ERRORS: usize = 150_000;

/// Checks a batch's records one at a time, and collects their errors and their max timestamp.
pub(super) struct RecordValidator<'a> {
    name: &'a TopicPartition,
    config: &'a LogConfig,
    now_ms: i64,
    claims_log_append_time: bool,
    /// Whether Kafka would read these records as `PartialDefaultRecord`, which it does for a compressed batch that it
    /// need not recompress. That class prints differently in error messages.
    is_partial_record: bool,
    index: i32,
    max_timestamp: i64,
    pub has_consecutive_offsets: bool,
    has_bad_timestamp: bool,
    error_count: usize,
    errors: Vec<(i32, String)>,
}

impl<'a> RecordValidator<'a> {
    pub fn new(
        name: &'a TopicPartition,
        config: &'a LogConfig,
        now_ms: i64,
        claims_log_append_time: bool,
        is_partial_record: bool,
    ) -> Self {
        Self {
            name,
            config,
            now_ms,
            claims_log_append_time,
            is_partial_record,
            index: 0,
            max_timestamp: NO_TIMESTAMP,
            has_consecutive_offsets: true,
            has_bad_timestamp: false,
            error_count: 0,
            errors: Vec::new(),
        }
    }

    #[inline]
    pub fn validate(&mut self, record: &PartialRecord) {
        if self.config.compact && record.key_size.is_none() {
            self.add_record_error(|this| {
                format!("Compacted topic cannot accept message without key in topic partition {}", this.name)
            });
        } else if self.config.message_timestamp_type == TimestampType::CreateTime && record.timestamp != NO_TIMESTAMP {
            // Wrap on overflow as Java does, so that extreme timestamps get the same result as in Kafka.
            let age = self.now_ms.wrapping_sub(record.timestamp);
            if age > self.config.message_timestamp_before_max_ms
                || age.wrapping_neg() > self.config.message_timestamp_after_max_ms
            {
                self.has_bad_timestamp = true;
                self.add_record_error(|this| this.timestamp_out_of_range_message(record));
            }
        } else if self.claims_log_append_time {
            self.has_bad_timestamp = true;
            self.add_record_error(|this| this.wrong_timestamp_type_message(record));
        }
        self.max_timestamp = self.max_timestamp.max(record.timestamp);
        self.has_consecutive_offsets &= record.offset == i64::from(self.index);
        self.index += 1;
    }

    /// Counts the next record as invalid, for a reason that the caller has found.
    pub fn reject(&mut self, reason: &str) {
        self.add_record_error(|_| reason.to_owned());
        self.index += 1;
    }

    #[cold]
    fn add_record_error(&mut self, message: impl FnOnce(&Self) -> String) {
        self.error_count += 1;
        if self.errors.len() < MAX_RECORD_ERRORS {
            self.errors.push((self.index, message(self)));
        }
    }

    fn timestamp_out_of_range_message(&self, record: &PartialRecord) -> String {
        let earliest = self.now_ms.wrapping_sub(self.config.message_timestamp_before_max_ms);
        let latest = self.now_ms.wrapping_add(self.config.message_timestamp_after_max_ms);
        format!(
            "Timestamp {} of message with offset {} is out of range. \
             The timestamp should be within [{earliest}, {latest}]",
            record.timestamp, record.offset
        )
    }

    fn wrong_timestamp_type_message(&self, record: &PartialRecord) -> String {
        let (class, null_size) =
            if self.is_partial_record { ("PartialDefaultRecord", -1) } else { ("DefaultRecord", 0) };
        let [key, value] = [record.key_size, record.value_size].map(|size| size.map_or(null_size, |size| size as i64));
        format!(
            "Invalid timestamp type in message {class}(offset={}, timestamp={}, key={key} bytes, value={value} bytes). \
             Producer should not set timestamp type to LogAppendTime.",
            record.offset, record.timestamp
        )
    }

    /// Returns the batch's max timestamp if every record is valid, and otherwise Kafka's error.
    pub fn finish(self) -> Result<i64, RecordValidationError> {
        let Some((_, first_error)) = self.errors.first() else { return Ok(self.max_timestamp) };
        let (code, message) = if self.has_bad_timestamp {
            (ErrorCode::InvalidTimestamp, "One or more records have been rejected due to invalid timestamp".to_owned())
        } else {
            let print =
                |(index, message): &(i32, String)| format!("RecordError(batchIndex={index}, message='{message}')");
            let message = format!(
                "One or more records have been rejected due to {} record errors in total, \
                 and only showing the first three errors at most: [{}]",
                self.error_count,
                self.errors.iter().take(3).map(print).collect::<Vec<_>>().join(", ")
            );
            (ErrorCode::InvalidRecord, message)
        };
        let error = KafkaError { message: Some(message), ..reject_batch(self.name, code, first_error) };
        Err(RecordValidationError {
            error,
            record_errors: self.errors.into_iter().map(|(index, text)| (index, Some(text))).collect(),
        })
    }
}
