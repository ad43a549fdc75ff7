//! `kafka-console-producer`. One thread reads and parses, and the other batches and sends.
//!
//! A line that cannot be parsed ends the input, and all before it is still written. A record that the broker refuses
//! costs only itself. Either way the line is named, and the exit code is 1.

mod lines;
mod producer;

use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Instant;
use std::{fs, thread};

use clap::Args;
use encoding_rs_io::DecodeReaderBytes;
use indicatif::ProgressBar;

use self::lines::Syntax;
use self::producer::{Producer, Settings};
use super::error::require;
use super::interrupt::Interrupt;
use super::output::progress;
use super::properties::Properties;
use super::{Error, Output, Result, Shared};
use crate::wire::json::NewRecord;

const LINE_READERS: [&str; 2] =
    ["org.apache.kafka.tools.LineMessageReader", "kafka.tools.ConsoleProducer$LineMessageReader"];
/// How many records the reader may be ahead by.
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
    pub shared: Shared,
}

enum Event {
    /// A record, after the number of its line.
    Record(u64, NewRecord),
    /// The end of the input, or why it was cut short.
    End(Result<()>),
}

pub(super) fn run(flags: &Flags, output: &mut Output) -> Result<()> {
    let syntax = match flags.shared.json {
        true => Syntax::Json,
        false => Syntax::from_properties(Properties::gather(flags.reader_config.as_deref(), &flags.property)?)?,
    };
    let mut properties = flags.properties()?;
    let settings = Settings::take(&mut properties)?;
    let session = flags.shared.session(properties)?;

    let is_typed = io::stdin().is_terminal();
    let size = fs::metadata("/dev/stdin").ok().filter(fs::Metadata::is_file).map(|file| file.len());
    let progress = if is_typed { ProgressBar::hidden() } else { progress(size, "{bytes} read, {bytes_per_sec}") };
    let (sender, events) = mpsc::sync_channel(READ_AHEAD);
    let (waker, input, longest) = (sender.clone(), progress.wrap_read(io::stdin()), settings.buffer_memory);
    let interrupt = Interrupt::catch(move || drop(waker.send(Event::End(Ok(())))))?;
    thread::spawn(move || sender.send(Event::End(read(input, &syntax, longest, &sender))));

    let mut producer = Producer::new(session, settings, progress.clone());
    let prompt = (is_typed && output.is_terminal).then_some(output);
    let outcome = forward(flags, &events, &mut producer, prompt);
    progress.finish_and_clear();
    outcome?;
    interrupt.check()?;
    require(producer.refused == 0, format_args!("{} of {} records were refused", producer.refused, producer.accepted))
}

impl Flags {
    fn properties(&self) -> Result<Properties> {
        let mut properties = self.shared.properties(&self.producer_property)?;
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

/// Hands records to the producer until the input ends, and sends each batch that has lingered long enough.
fn forward(
    flags: &Flags,
    events: &Receiver<Event>,
    producer: &mut Producer,
    mut prompt: Option<&mut Output>,
) -> Result<()> {
    loop {
        if let (Some(output), None) = (&mut prompt, producer.due()) {
            output.write(b">").and_then(|()| output.flush())?;
        }
        let event = match producer.due() {
            Some(due) => events.recv_timeout(due.saturating_duration_since(Instant::now())),
            None => events.recv().map_err(RecvTimeoutError::from),
        };
        match event {
            Ok(Event::Record(line, record)) => {
                let topic = flags.topic.clone().or(record.topic.clone());
                let topic = topic.ok_or_else(|| bad_line(line, "it names no topic, and there is no --topic"));
                if let Err(error) = topic.and_then(|topic| producer.add(topic, line, record)) {
                    return producer.flush().and(Err(error));
                }
            }
            Ok(Event::End(outcome)) => return producer.flush().and(outcome),
            Err(_) => producer.flush()?,
        }
        if flags.sync {
            producer.flush()?;
            if producer.refused > 0 {
                return Ok(());
            }
        }
    }
}

/// As in Java, a line ends with LF, CRLF or CR. Bytes pass unchanged, unless a byte order mark names their encoding.
fn read(input: impl Read, syntax: &Syntax, longest: usize, events: &SyncSender<Event>) -> Result<()> {
    let unreadable = |error| Error::Invalid(format!("cannot read standard input: {error}"));
    let mut input = BufReader::with_capacity(1 << 16, input);
    // The decoder waits for three bytes, which would hold back a short first line.
    let may_have_mark = matches!(input.fill_buf().map_err(unreadable)?, [0xef | 0xfe | 0xff, ..]);
    let mut input: Box<dyn BufRead> =
        if may_have_mark { Box::new(BufReader::new(DecodeReaderBytes::new(input))) } else { Box::new(input) };
    let (mut number, mut text) = (0, Vec::new());
    while (&mut input).take((longest as u64).saturating_add(1)).read_until(b'\n', &mut text).map_err(unreadable)? > 0 {
        if text.len() > longest {
            return Err(bad_line(number + 1, format_args!("it is longer than buffer.memory, {longest} bytes")));
        }
        let lines = text.strip_suffix(b"\n").unwrap_or(&text);
        for line in lines.strip_suffix(b"\r").unwrap_or(lines).split(|byte| *byte == b'\r') {
            number += 1;
            if let Some(record) = syntax.parse(line).map_err(|reason| bad_line(number, reason))? {
                events.send(Event::Record(number, record)).map_err(Error::invalid)?;
            }
        }
        text.clear();
    }
    Ok(())
}

fn bad_line(number: u64, reason: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("line {number}: {reason}; nothing from this line on was written"))
}
