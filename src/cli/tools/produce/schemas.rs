//! Writes the keys and values of the input, which are JSON, as schemas of the registry.

use std::sync::Arc;

use clap::Args;

use super::line_reader::LineReader;
use crate::cli::tools::registry_client::RegistryFlags;
use crate::client::{ClientProperties, Result};
use crate::records::json::{ProducerRecord, RecordSchemas};
use crate::registry::records::{Encoder, SchemaChoice};

#[derive(Args)]
pub(super) struct SchemaFlags {
    /// Read each value as JSON, and write it as this subject's schema
    #[arg(long, value_name = "SUBJECT")]
    value_subject: Option<String>,
    /// The subject's version [default: its latest]
    #[arg(long, value_name = "N", requires = "value_subject")]
    value_version: Option<i32>,
    /// The full name of a Protobuf message [default: the schema's first]
    #[arg(long, value_name = "NAME", requires = "value_subject")]
    value_message: Option<String>,
    /// The same for keys
    #[arg(long, value_name = "SUBJECT")]
    key_subject: Option<String>,
    /// The same for keys
    #[arg(long, value_name = "N", requires = "key_subject")]
    key_version: Option<i32>,
    /// The same for keys
    #[arg(long, value_name = "NAME", requires = "key_subject")]
    key_message: Option<String>,
    #[command(flatten)]
    registry: RegistryFlags,
}

/// Turns a line into a record that is ready to send. It asks the registry only when a record has a schema.
pub(super) struct RecordReader {
    lines: LineReader,
    topic: Option<Arc<str>>,
    /// For the lines that name none.
    schemas: RecordSchemas,
    encoder: Encoder,
}

impl RecordReader {
    pub fn new(
        lines: LineReader,
        topic: Option<Arc<str>>,
        flags: &SchemaFlags,
        properties: &mut ClientProperties,
    ) -> Result<Self> {
        let choice = |subject: &Option<String>, version, message: &Option<String>| {
            let subject = Some(subject.clone()?);
            Some(SchemaChoice { subject, version, message: message.clone(), ..SchemaChoice::default() })
        };
        let schemas = RecordSchemas {
            key: choice(&flags.key_subject, flags.key_version, &flags.key_message),
            value: choice(&flags.value_subject, flags.value_version, &flags.value_message),
        };
        Ok(Self { lines, topic, schemas, encoder: Encoder::new(flags.registry.client(properties)?) })
    }

    /// Returns the record with its topic, or `None` for a line that is skipped.
    pub fn read(&mut self, line: &[u8]) -> Result<Option<(Arc<str>, ProducerRecord)>, String> {
        let Some((mut record, schemas)) = self.lines.parse(line, &self.schemas)? else { return Ok(None) };
        let topic = self.topic.clone().or(record.topic.take()).ok_or("it names no topic, and there is no --topic")?;
        record.encode(&topic, &schemas, &mut self.encoder).map_err(|error| error.to_string())?;
        Ok(Some((topic, record)))
    }
}
