//! `ottla produce`, which follows `kafka-console-producer`. One thread reads and parses lines, and the main thread
//! batches and sends them.
//!
//! A line that cannot be parsed ends the input, and all lines before it are still written. A record that the broker
//! rejects is skipped, and the others are written. In both cases the line number is printed and the exit code is 1.

mod line_reader;
mod schemas;

use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Instant;
use std::{fs, thread};

use clap::Args;
use encoding_rs_io::DecodeReaderBytes;
use indicatif::ProgressBar;

use self::line_reader::LineReader;
use self::schemas::{RecordReader, SchemaFlags};
use super::CommonFlags;
use super::interrupt::Interrupt;
use crate::cli::command_error::{CommandError, CommandResult};
use crate::cli::command_output::{Output, progress, warn};
use crate::cli::tools::properties::load_properties;
use crate::client::producer::{Producer, ProducerConfig, RejectionCallback, SendError};
use crate::client::{ClientError, ClientProperties, Result, require};
use crate::records::json::ProducerRecord;

const LINE_READERS: [&str; 2] =
    ["org.apache.kafka.tools.LineMessageReader", "kafka.tools.ConsoleProducer$LineMessageReader"];
/// How many parsed records may wait for the producer.
const READ_AHEAD: usize = 256;

#[derive(Args)]
#[command(mut_arg("command_config", |flag| flag.visible_alias("producer.config")))]
pub(in crate::cli) struct Flags {
    /// Where to write; with --json, each line may name its own instead
    #[arg(long, required_unless_present = "json")]
    topic: Option<Arc<str>>,
    /// How to read a line; repeatable: parse.key, key.separator, parse.headers, headers.delimiter, headers.separator,
    /// headers.key.separator, null.marker, ignore.error
    #[arg(long, alias = "reader-property", value_name = "KEY=VALUE", conflicts_with = "json")]
    property: Vec<String>,
    /// A file of such properties
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    reader_config: Option<PathBuf>,
    #[arg(long, hide = true, value_parser = LINE_READERS, conflicts_with = "json")]
    line_reader: Option<String>,
    /// A property of the producer; repeatable
    #[arg(long, alias = "command-property", value_name = "KEY=VALUE")]
    producer_property: Vec<String>,

    /// none, gzip, snappy, lz4 or zstd [default: none; with no value, gzip]
    #[arg(long, value_name = "CODEC", num_args = 0..=1, default_missing_value = "gzip")]
    compression_codec: Option<String>,
    /// Send each record before reading the next, and stop at the first that is refused
    #[arg(long)]
    sync: bool,
    /// acks: 0, 1 or all [default: all]
    #[arg(long, value_name = "ACKS")]
    request_required_acks: Option<String>,
    /// batch.size [default: 16384]
    #[arg(long, value_name = "BYTES")]
    batch_size: Option<u32>,
    /// batch.size again; this one wins
    #[arg(long, value_name = "BYTES")]
    max_partition_memory_bytes: Option<u32>,
    /// linger.ms [default: 5]
    #[arg(long, value_name = "MS")]
    timeout: Option<u64>,
    /// retries [default: as many as delivery.timeout.ms allows]
    #[arg(long, value_name = "N")]
    message_send_max_retries: Option<u32>,
    /// retry.backoff.ms [default: 100]
    #[arg(long, value_name = "MS")]
    retry_backoff_ms: Option<u64>,
    /// request.timeout.ms [default: 30000]
    #[arg(long, value_name = "MS")]
    request_timeout_ms: Option<u64>,
    /// metadata.max.age.ms [default: 300000]
    #[arg(long, value_name = "MS")]
    metadata_expiry_ms: Option<u64>,
    /// max.block.ms: how long to wait for the cluster and the topic [default: 60000]
    #[arg(long, value_name = "MS")]
    max_block_ms: Option<u64>,
    /// buffer.memory [default: 33554432]
    #[arg(long, value_name = "BYTES")]
    max_memory_bytes: Option<u64>,
    /// send.buffer.bytes [default: the system's]
    #[arg(long, value_name = "BYTES")]
    socket_buffer_size: Option<i32>,

    #[command(flatten)]
    schemas: SchemaFlags,
    #[command(flatten)]
    pub common: CommonFlags,
}

enum InputEvent {
    /// A line number and its record, with the topic.
    Record(u64, Arc<str>, ProducerRecord),
    /// The end of the input, with the error if it could not be read to its end.
    End(Result<()>),
}

pub(super) fn run(flags: &Flags, output: &mut Output) -> CommandResult<()> {
    let lines = match flags.common.json {
        true => LineReader::Json,
        false => LineReader::from_properties(load_properties(flags.reader_config.as_deref(), &flags.property)?)?,
    };
    let mut properties = flags.properties()?;
    let mut reader = RecordReader::new(lines, flags.topic.clone(), &flags.schemas, &mut properties)?;
    let config = ProducerConfig::from_properties(&mut properties)?;
    let client = flags.common.client(properties)?;

    let is_interactive = io::stdin().is_terminal();
    let size = fs::metadata("/dev/stdin").ok().filter(fs::Metadata::is_file).map(|file| file.len());
    let progress = if is_interactive { ProgressBar::hidden() } else { progress(size, "{bytes} read, {bytes_per_sec}") };
    let (sender, events) = mpsc::sync_channel(READ_AHEAD);
    let waker = sender.clone();
    let input = progress.wrap_read(io::stdin());
    let max_line_bytes = config.buffer_memory;
    let interrupt = Interrupt::catch(move || drop(waker.send(InputEvent::End(Ok(())))))?;
    thread::spawn(move || drop(sender.send(InputEvent::End(read(input, &mut reader, max_line_bytes, &sender)))));

    let mut producer = Producer::new(client, config, warn_of_rejections(progress.clone()));
    let prompt = (is_interactive && output.is_terminal).then_some(output);
    let outcome = forward(flags, &events, &mut producer, prompt);
    progress.finish_and_clear();
    outcome?;
    interrupt.check()?;
    require(
        producer.rejected == 0,
        format_args!("{} of {} records were refused", producer.rejected, producer.submitted),
    )?;
    Ok(())
}

/// The producer knows each record by its line number.
fn warn_of_rejections(progress: ProgressBar) -> RejectionCallback {
    Box::new(move |line, reason| progress.suspend(|| warn(format_args!("line {line} was not written: {reason}"))))
}

impl From<SendError> for CommandError {
    fn from(error: SendError) -> Self {
        Self::Client(match error {
            SendError::Partitioning { record: line, cause } => bad_line(line, cause),
            SendError::Delivery { partition, first_unconfirmed: line, cause } => ClientError::Invalid(format!(
                "cannot write to {partition}: {cause}; from line {line} on, records may be missing"
            )),
        })
    }
}

impl Flags {
    fn properties(&self) -> Result<ClientProperties> {
        let mut properties = self.common.properties(&self.producer_property)?;
        properties.set_default("client.id", "console-producer");
        properties.set("compression.type", self.compression_codec.as_ref());
        properties.set("acks", self.request_required_acks.as_ref());
        properties.set("batch.size", self.max_partition_memory_bytes.or(self.batch_size));
        properties.set("linger.ms", self.timeout);
        properties.set("retries", self.message_send_max_retries);
        properties.set("retry.backoff.ms", self.retry_backoff_ms);
        properties.set("request.timeout.ms", self.request_timeout_ms);
        properties.set("metadata.max.age.ms", self.metadata_expiry_ms);
        properties.set("max.block.ms", self.max_block_ms);
        properties.set("buffer.memory", self.max_memory_bytes);
        properties.set("send.buffer.bytes", self.socket_buffer_size);
        Ok(properties)
    }
}

/// Passes records to the producer until the input ends, and flushes whenever `linger.ms` has passed.
fn forward(
    flags: &Flags,
    events: &Receiver<InputEvent>,
    producer: &mut Producer,
    mut prompt: Option<&mut Output>,
) -> CommandResult<()> {
    loop {
        if let (Some(output), None) = (&mut prompt, producer.flush_deadline()) {
            output.write(b">").and_then(|()| output.flush())?;
        }
        let event = match producer.flush_deadline() {
            Some(deadline) => events.recv_timeout(deadline.saturating_duration_since(Instant::now())),
            None => events.recv().map_err(RecvTimeoutError::from),
        };
        match event {
            Ok(InputEvent::Record(line, topic, record)) => {
                let sent = producer.send(topic, line, record).map_err(CommandError::from);
                if sent.is_err() {
                    producer.flush()?;
                    return sent;
                }
            }
            Ok(InputEvent::End(outcome)) => {
                producer.flush()?;
                return Ok(outcome?);
            }
            Err(_) => producer.flush()?,
        }
        if flags.sync {
            producer.flush()?;
            if producer.rejected > 0 {
                return Ok(());
            }
        }
    }
}

/// Reads and parses the input. As in Java, a line ends with LF, CRLF or CR. Bytes pass through unchanged, unless a byte
/// order mark names their encoding.
fn read(
    input: impl Read,
    reader: &mut RecordReader,
    max_line_bytes: usize,
    events: &SyncSender<InputEvent>,
) -> Result<()> {
    let unreadable = |error| ClientError::Invalid(format!("cannot read standard input: {error}"));
    let mut input = BufReader::with_capacity(1 << 16, input);
    // Use the decoder only if a byte order mark may follow: it waits for three bytes, which would delay a short first
    // line.
    let may_have_mark = matches!(input.fill_buf().map_err(unreadable)?, [0xef | 0xfe | 0xff, ..]);
    let mut input: Box<dyn BufRead> =
        if may_have_mark { Box::new(BufReader::new(DecodeReaderBytes::new(input))) } else { Box::new(input) };
    let mut number = 0;
    let mut text = Vec::new();
    while (&mut input)
        .take((max_line_bytes as u64).saturating_add(1))
        .read_until(b'\n', &mut text)
        .map_err(unreadable)?
        > 0
    {
        if text.len() > max_line_bytes {
            return Err(bad_line(number + 1, format_args!("it is longer than buffer.memory, {max_line_bytes} bytes")));
        }
        let lines = text.strip_suffix(b"\n").unwrap_or(&text);
        for line in lines.strip_suffix(b"\r").unwrap_or(lines).split(|byte| *byte == b'\r') {
            number += 1;
            if let Some((topic, record)) = reader.read(line).map_err(|reason| bad_line(number, reason))? {
                events.send(InputEvent::Record(number, topic, record)).map_err(ClientError::invalid)?;
            }
        }
        text.clear();
    }
    Ok(())
}

fn bad_line(number: u64, reason: impl std::fmt::Display) -> ClientError {
    ClientError::Invalid(format!("line {number}: {reason}; nothing from this line on was written"))
}
