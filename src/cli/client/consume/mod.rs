//! `kafka-console-consumer`: its flags, and how they become settings.

mod assignor;
mod classic;
mod consumer;
mod fetcher;
mod format;
mod membership;
mod modern;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{ArgGroup, Args};
use indicatif::ProgressBar;

use self::consumer::{Consumer, Plan, Subscription};
use self::fetcher::{Fetcher, Start};
use self::format::{Format, Printer};
use self::membership::Membership;
use super::error::require;
use super::interrupt::Interrupt;
use super::net::{EARLIEST, LATEST};
use super::output::{note, progress, warn};
use super::properties::Properties;
use super::{Error, Output, Result, Shared, java};
use crate::wire::TopicPartition;

#[derive(Args)]
#[command(
    group = ArgGroup::new("topics").required(true).args(["topic", "include", "version"]),
    group = ArgGroup::new("formatting")
        .multiple(true)
        .args(["property", "formatter", "formatter_config", "key_deserializer", "value_deserializer"])
        .conflicts_with("json"),
    mut_arg("command_config", |flag| flag.visible_alias("consumer.config")),
)]
pub(in crate::cli) struct Flags {
    /// The topic to read
    #[arg(long)]
    topic: Option<Arc<str>>,
    /// Read all topics that match
    #[arg(long, alias = "whitelist", value_name = "REGEX")]
    include: Option<String>,
    /// The group to join and to commit for [default: a new one, which commits nothing]
    #[arg(long, value_name = "ID")]
    group: Option<String>,
    /// Read only this partition, outside any group
    #[arg(long, value_name = "N", conflicts_with_all = ["include", "group"])]
    partition: Option<i32>,
    /// Where in the partition to start: a number, earliest or latest
    #[arg(long, requires = "partition", conflicts_with = "from_beginning", value_parser = parse_offset)]
    offset: Option<Start>,
    /// Where the group has no offset, start at the first record and not at the end
    #[arg(long)]
    from_beginning: bool,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    max_messages: Option<i64>,
    /// Stop when no record has come for this long
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<i64>,
    /// read_committed leaves out aborted transactions, and waits for open ones [default: read_uncommitted]
    #[arg(long, value_name = "LEVEL")]
    isolation_level: Option<String>,
    /// A property of the consumer; repeatable
    #[arg(long, alias = "command-property", value_name = "KEY=VALUE")]
    consumer_property: Vec<String>,

    /// What to print; repeatable: print.timestamp, print.partition, print.offset, print.headers, print.key,
    /// print.value, key.separator, line.separator, headers.separator, null.literal, headers.deserializer
    #[arg(long, alias = "formatter-property", value_name = "KEY=VALUE")]
    property: Vec<String>,
    /// A file of such properties
    #[arg(long, value_name = "FILE")]
    formatter_config: Option<PathBuf>,
    /// Kafka's DefaultMessageFormatter or NoOpMessageFormatter
    #[arg(long, value_name = "CLASS")]
    formatter: Option<String>,
    /// One of Kafka's own, as in org.apache.kafka.common.serialization.LongDeserializer
    #[arg(long, value_name = "CLASS")]
    key_deserializer: Option<String>,
    /// The same for values
    #[arg(long, value_name = "CLASS")]
    value_deserializer: Option<String>,
    /// Go on after a record that does not fit its deserializer
    #[arg(long)]
    skip_message_on_error: bool,
    /// Before Kafka 2 this chose what is now the only way.
    #[arg(long = "new-consumer", hide = true)]
    _new_consumer: bool,

    #[command(flatten)]
    pub shared: Shared,
}

pub(super) fn run(flags: &Flags, output: &mut Output) -> Result<()> {
    let format = Format::new(flags)?;
    let mut consumer = flags.consumer()?;
    let interrupt = Interrupt::catch(|| ())?;
    // In a pipe, the next program may be writing to the terminal.
    let is_saved = fs::metadata("/dev/stdout").is_ok_and(|file| file.is_file());
    let limit = flags.max_messages.and_then(|count| u64::try_from(count).ok());
    let progress = if is_saved { progress(limit, "{human_pos} records") } else { ProgressBar::hidden() };
    let mut printer = Printer { format, output, progress, count: 0, limit, skips_errors: flags.skip_message_on_error };

    let outcome = consumer.run(&mut printer, &interrupt);
    printer.progress.finish_and_clear();
    let closed = consumer.close();
    if !matches!(outcome, Err(Error::OutputClosed)) {
        note(format_args!("Processed a total of {} messages", printer.count));
    }
    if let (Err(_), Err(error)) = (&outcome, &closed) {
        warn(error);
    }
    outcome.and(closed)
}

impl Flags {
    fn consumer(&self) -> Result<Consumer> {
        let mut properties = self.shared.properties(&self.consumer_property)?;
        properties.set_default("client.id", "console-consumer");
        properties.set("isolation.level", self.isolation_level.as_ref());
        let group = self.group(&mut properties)?;
        let fetcher = Fetcher::take(&mut properties, self.from_beginning)?;
        let commits = properties.switch("enable.auto.commit", group.is_some())?;
        let plan = Plan {
            subscription: match (&self.topic, &self.include) {
                (Some(topic), _) => Subscription::Topic(topic.clone()),
                (None, pattern) => Subscription::Pattern {
                    pattern: java::whole_match(pattern.as_deref().unwrap_or_default())?,
                    with_internal: !properties.switch("exclude.internal.topics", true)?,
                },
            },
            creates_topics: properties.switch("allow.auto.create.topics", true)?,
            commit_interval: Some(properties.milliseconds("auto.commit.interval.ms", 5000)?).filter(|_| commits),
            metadata_max_age: properties.milliseconds("metadata.max.age.ms", 5000)?,
            idle_limit: self.timeout_ms.and_then(|time| u64::try_from(time).ok()).map(Duration::from_millis),
        };
        if let (Some(topic), Some(partition)) = (&self.topic, self.partition) {
            let start = self.offset.unwrap_or(Start::Time(if self.from_beginning { EARLIEST } else { LATEST }));
            let session = self.shared.session(properties)?;
            return Ok(Consumer::of_partition(
                session,
                plan,
                fetcher,
                TopicPartition::new(topic.clone(), partition),
                start,
            ));
        }
        let group = group.unwrap_or_else(|| format!("console-consumer-{}", fastrand::u32(..100_000)));
        let protocol = membership::protocol(group, &mut properties)?;
        let session = self.shared.session(properties)?;
        let membership = Membership::start(protocol, session.settings.clone());
        Ok(Consumer::in_group(session, plan, fetcher, membership))
    }

    fn group(&self, properties: &mut Properties) -> Result<Option<String>> {
        let as_property = properties.take::<String>("group.id")?;
        let agree = self.group.is_none() || as_property.is_none() || self.group == as_property;
        require(agree, "--group and the property group.id name different groups")?;
        require(self.partition.is_none() || as_property.is_none(), "--partition does not go with group.id")?;
        Ok(self.group.clone().or(as_property))
    }
}

fn parse_offset(text: &str) -> Result<Start, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "earliest" => Ok(Start::Time(EARLIEST)),
        "latest" => Ok(Start::Time(LATEST)),
        number => number
            .parse()
            .ok()
            .filter(|offset| *offset >= 0)
            .map(Start::Offset)
            .ok_or("write a number from 0, earliest or latest"),
    }
}
