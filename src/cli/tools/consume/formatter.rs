//! Prints records, as JSON or as Kafka's `DefaultMessageFormatter` does.

use std::borrow::Cow;
use std::fmt::Display;

use indicatif::ProgressBar;

use super::Flags;
use crate::cli::command_error::{CommandError, CommandResult};
use crate::cli::command_output::{Output, warn};
use crate::cli::tools::interrupt::Interrupt;
use crate::cli::tools::properties::{load_properties, report_unused};
use crate::client::consumer::RecordSink;
use crate::client::{ClientError, ClientProperties, Result};
use crate::java;
use crate::records::json::RecordJson;
use crate::registry::records::{Decoded, DecodedRecord, Decoder, Part};
use crate::wire::TopicPartition;
use crate::wire::batch::{Record, RecordBatch};

const FORMATTER_PACKAGES: [&str; 2] = ["org.apache.kafka.tools.consumer.", "kafka.tools."];
const DESERIALIZER_PACKAGE: &str = "org.apache.kafka.common.serialization.";

/// The fields in output order, each with the property that turns it on.
const FIELDS: [(Field, &str); 8] = [
    (Field::Timestamp, "print.timestamp"),
    (Field::Partition, "print.partition"),
    (Field::Offset, "print.offset"),
    // Kafka 4.1's console consumer never has a value for these two.
    (Field::Fixed("Delivery:NOT_PRESENT"), "print.delivery"),
    (Field::Fixed("Epoch:NOT_PRESENT"), "print.epoch"),
    (Field::Headers, "print.headers"),
    (Field::Key, "print.key"),
    (Field::Value, "print.value"),
];

pub(super) struct Printer<'a> {
    pub format: Format,
    pub decoder: Option<Decoder>,
    pub output: &'a mut Output,
    pub progress: ProgressBar,
    pub count: u64,
    pub limit: Option<u64>,
    pub skips_errors: bool,
    pub interrupt: Interrupt,
    /// Why the printer has cancelled the consumer: a closed pipe, a signal, or a registry that does not answer.
    pub cancelled_by: Option<CommandError>,
}

impl RecordSink for Printer<'_> {
    fn write(&mut self, partition: &TopicPartition, batch: &RecordBatch, record: &Record) -> Result<()> {
        let decoded = self.decode(partition, record)?;
        self.print(partition, batch, record, &decoded).map_err(|error| self.client_error(error))
    }

    fn flush(&mut self) -> Result<()> {
        self.output.flush().map_err(|error| self.client_error(error))
    }

    fn record_count(&self) -> u64 {
        self.count
    }

    fn is_done(&self) -> bool {
        self.limit.is_some_and(|limit| self.count >= limit)
    }

    fn check_cancelled(&mut self) -> Result<()> {
        self.interrupt.check().map_err(|error| self.client_error(error))
    }

    fn warn(&self, message: impl Display) {
        self.progress.suspend(|| warn(message));
    }
}

impl Printer<'_> {
    /// Converts the error that ended the consumer. A cancellation becomes its cause.
    pub fn command_error(&mut self, error: ClientError) -> CommandError {
        match (error, self.cancelled_by.take()) {
            (ClientError::Cancelled, Some(cause)) => cause,
            (error, _) => error.into(),
        }
    }

    /// Converts an error for the consumer, which sees a closed pipe or a signal only as a cancellation.
    fn client_error(&mut self, error: CommandError) -> ClientError {
        match error {
            CommandError::Client(error) => error,
            CommandError::OutputClosed | CommandError::Exit(_) => {
                self.cancelled_by = Some(error);
                ClientError::Cancelled
            }
        }
    }

    /// Cancels the consumer if the registry does not answer, so that no commit passes a record that was not printed.
    fn decode(&mut self, partition: &TopicPartition, record: &Record) -> Result<DecodedRecord> {
        let Some(decoder) = &mut self.decoder else { return Ok(DecodedRecord::default()) };
        decoder.decode_only(&partition.topic, record, |part| self.format.decodes(part)).map_err(|error| {
            self.cancelled_by = Some(ClientError::invalid(error).into());
            ClientError::Cancelled
        })
    }

    fn print(
        &mut self,
        partition: &TopicPartition,
        batch: &RecordBatch,
        record: &Record,
        decoded: &DecodedRecord,
    ) -> CommandResult<()> {
        self.count += 1;
        self.progress.inc(1);
        let Format::Text(text) = &self.format else {
            return self.output.json_line(&RecordJson::new(partition, record, decoded));
        };
        let problem = |reason| format!("the record at offset {} of {partition} {reason}", record.offset);
        for part in Part::BOTH {
            if let Some(Decoded::Failed(reason)) = decoded.part(part) {
                self.warn(problem(format!("has a {} that is not decoded: {reason}", part.name())));
            }
        }
        match text.line(partition, batch, record, decoded) {
            Ok(line) => self.output.write(&line),
            Err(reason) if self.skips_errors => {
                self.warn(problem(reason));
                Ok(())
            }
            Err(reason) => Err(ClientError::Invalid(problem(reason)).into()),
        }
    }
}

pub(super) enum Format {
    Json,
    Text(TextFormat),
}

pub(super) struct TextFormat {
    fields: Vec<Field>,
    field_separator: String,
    line_separator: String,
    headers_separator: String,
    null_literal: String,
    /// Without a deserializer, bytes are printed as they are.
    key: Option<Deserializer>,
    value: Option<Deserializer>,
    header: Option<Deserializer>,
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Timestamp,
    Partition,
    Offset,
    Fixed(&'static str),
    Headers,
    Key,
    Value,
}

/// Converts bytes to the text to print. Returns `None` if they are not valid for the type.
type Deserializer = fn(&[u8]) -> Option<Cow<'_, [u8]>>;

impl Format {
    pub fn new(flags: &Flags) -> Result<Self> {
        if flags.common.json {
            return Ok(Self::Json);
        }
        let mut properties = load_properties(flags.formatter_config.as_deref(), &flags.property)?;
        properties.set("key.deserializer", flags.key_deserializer.as_ref());
        properties.set("value.deserializer", flags.value_deserializer.as_ref());
        let mut text = TextFormat::from_properties(&mut properties)?;
        if let Some(class) = &flags.formatter {
            match FORMATTER_PACKAGES.iter().find_map(|package| class.strip_prefix(package)) {
                Some("DefaultMessageFormatter") => {}
                Some("NoOpMessageFormatter") => text.fields.clear(),
                _ => {
                    return Err(ClientError::Invalid(format!(
                        "--formatter {class} is not supported: it is a Java class"
                    )));
                }
            }
        }
        report_unused(properties).map(|()| Self::Text(text))
    }

    /// Whether `--decode` applies to a part: it is printed, and has no deserializer of its own.
    fn decodes(&self, part: Part) -> bool {
        match (self, part) {
            (Self::Json, _) => true,
            (Self::Text(text), Part::Key) => text.key.is_none() && text.fields.contains(&Field::Key),
            (Self::Text(text), Part::Value) => text.value.is_none() && text.fields.contains(&Field::Value),
        }
    }
}

impl TextFormat {
    fn from_properties(properties: &mut ClientProperties) -> Result<Self> {
        let mut fields = Vec::new();
        for (field, name) in FIELDS {
            fields.extend(properties.take_bool(name, field == Field::Value)?.then_some(field));
        }
        let mut deserializer = |name| properties.take_with(name, deserializer);
        let key = deserializer("key.deserializer")?;
        let value = deserializer("value.deserializer")?;
        let header = deserializer("headers.deserializer")?;
        let mut text = |name, default: &str| properties.take_raw(name).unwrap_or_else(|| default.to_owned());
        Ok(Self {
            fields,
            field_separator: text("key.separator", "\t"),
            line_separator: text("line.separator", "\n"),
            headers_separator: text("headers.separator", ","),
            null_literal: text("null.literal", "null"),
            key,
            value,
            header,
        })
    }

    fn line(
        &self,
        partition: &TopicPartition,
        batch: &RecordBatch,
        record: &Record,
        decoded: &DecodedRecord,
    ) -> Result<Vec<u8>, String> {
        let content = |part: Part, deserializer| match decoded.json(part) {
            Some(json) => Ok(json.as_bytes().into()),
            None => self.to_text(part.name(), deserializer, part.of(record)),
        };
        let mut line = Vec::new();
        for (index, field) in self.fields.iter().enumerate() {
            match field {
                Field::Timestamp if batch.has_log_append_time() => {
                    line.extend(format!("LogAppendTime:{}", record.timestamp).bytes())
                }
                Field::Timestamp => line.extend(format!("CreateTime:{}", record.timestamp).bytes()),
                Field::Partition => line.extend(format!("Partition:{}", partition.partition).bytes()),
                Field::Offset => line.extend(format!("Offset:{}", record.offset).bytes()),
                Field::Fixed(text) => line.extend(text.bytes()),
                Field::Headers => line.extend(self.headers(record)?),
                Field::Key => line.extend_from_slice(&content(Part::Key, self.key)?),
                Field::Value => line.extend_from_slice(&content(Part::Value, self.value)?),
            }
            line.extend(
                if index + 1 < self.fields.len() { &self.field_separator } else { &self.line_separator }.bytes(),
            );
        }
        Ok(line)
    }

    fn headers(&self, record: &Record) -> Result<Vec<u8>, String> {
        let pairs = record
            .headers()
            .map(|(name, value)| Ok([name, b":", &self.to_text("header", self.header, value)?].concat()));
        let pairs: Vec<Vec<u8>> = pairs.collect::<Result<_, String>>()?;
        Ok(if pairs.is_empty() { b"NO_HEADERS".to_vec() } else { pairs.join(self.headers_separator.as_bytes()) })
    }

    fn to_text<'a>(
        &'a self,
        what: &str,
        deserializer: Option<Deserializer>,
        bytes: Option<&'a [u8]>,
    ) -> Result<Cow<'a, [u8]>, String> {
        let Some(bytes) = bytes else { return Ok(self.null_literal.as_bytes().into()) };
        let Some(deserializer) = deserializer else { return Ok(bytes.into()) };
        deserializer(bytes)
            .ok_or_else(|| format!("has a {what} of {} bytes that does not fit its deserializer", bytes.len()))
    }
}

fn deserializer(class: &str) -> Result<Deserializer, &'static str> {
    fn to_text(value: impl ToString) -> Option<Cow<'static, [u8]>> {
        Some(value.to_string().into_bytes().into())
    }
    Ok(match class.strip_prefix(DESERIALIZER_PACKAGE).and_then(|name| name.strip_suffix("Deserializer")) {
        Some("String") => |bytes| to_text(String::from_utf8_lossy(bytes)),
        Some("Short") => |bytes| to_text(i16::from_be_bytes(bytes.try_into().ok()?)),
        Some("Integer") => |bytes| to_text(i32::from_be_bytes(bytes.try_into().ok()?)),
        Some("Long") => |bytes| to_text(i64::from_be_bytes(bytes.try_into().ok()?)),
        Some("Float") => |bytes| to_text(java::format_decimal(f32::from_be_bytes(bytes.try_into().ok()?))),
        Some("Double") => |bytes| to_text(java::format_decimal(f64::from_be_bytes(bytes.try_into().ok()?))),
        Some("UUID") => |bytes| to_text(uuid::Uuid::try_parse_ascii(bytes).ok()?),
        _ => {
            return Err(
                "only Kafka's deserializers for String, Short, Integer, Long, Float, Double and UUID are supported",
            );
        }
    })
}
