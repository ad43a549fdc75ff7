//! `ottla consume`, which follows `kafka-console-consumer`. Builds a consumer from the flags, and prints its records.

mod formatter;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{ArgGroup, Args};
use indicatif::ProgressBar;

use self::formatter::{Format, Printer};
use super::interrupt::Interrupt;
use super::registry_client::RegistryFlags;
use super::{CommonFlags, java_compat};
use crate::cli::command_error::{CommandError, CommandResult};
use crate::cli::command_output::{Output, note, progress, warn};
use crate::client::consumer::{
    Consumer, ConsumerConfig, Fetcher, MembershipManager, OffsetReset, StartPosition, Subscription, group_client,
};
use crate::client::{
    ClientError, ClientProperties, EARLIEST_TIMESTAMP, LATEST_TIMESTAMP, Result, TopicCreation, require,
};
use crate::registry::records::Decoder;
use crate::wire::TopicPartition;

#[derive(Args)]
#[command(
    group = ArgGroup::new("topics").required(true).args(["topic", "include", "version"]),
    group = ArgGroup::new("formatting")
        .multiple(true)
        .args(["property", "formatter", "formatter_config", "key_deserializer", "value_deserializer"])
        .conflicts_with("json"),
    mut_arg("registry_url", |flag| flag.requires("decode")),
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
    offset: Option<StartPosition>,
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
    /// Print keys and values that have a schema in the registry as JSON
    #[arg(long)]
    decode: bool,
    #[command(flatten)]
    registry: RegistryFlags,
    /// Before Kafka 2 this chose what is now the only way.
    #[arg(long = "new-consumer", hide = true)]
    _new_consumer: bool,

    #[command(flatten)]
    pub common: CommonFlags,
}

pub(super) fn run(flags: &Flags, output: &mut Output) -> CommandResult<()> {
    let format = Format::new(flags)?;
    let mut properties = flags.common.properties(&flags.consumer_property)?;
    let decoder = flags.decode.then(|| flags.decoder(&mut properties)).transpose()?;
    let mut consumer = flags.consumer(properties)?;
    let interrupt = Interrupt::catch(|| ())?;
    // Show progress only when writing to a file. In a pipe, the next program may be writing to the terminal.
    let writes_to_file = fs::metadata("/dev/stdout").is_ok_and(|file| file.is_file());
    let limit = flags.max_messages.and_then(|count| u64::try_from(count).ok());
    let progress = if writes_to_file { progress(limit, "{human_pos} records") } else { ProgressBar::hidden() };
    let mut printer = Printer {
        format,
        decoder,
        output,
        progress,
        count: 0,
        limit,
        skips_errors: flags.skip_message_on_error,
        interrupt,
        cancelled_by: None,
    };

    let outcome = consumer.run(&mut printer).map_err(|error| printer.command_error(error));
    printer.progress.finish_and_clear();
    let closed = consumer.close();
    if !matches!(outcome, Err(CommandError::OutputClosed)) {
        note(format_args!("Processed a total of {} messages", printer.count));
    }
    if let (Err(_), Err(error)) = (&outcome, &closed) {
        warn(error);
    }
    outcome.and(closed.map_err(CommandError::from))
}

impl Flags {
    /// Asks the registry now, so that a wrong address does not wait for the first record that has a schema.
    fn decoder(&self, properties: &mut ClientProperties) -> Result<Decoder> {
        let registry = self.registry.client(properties)?;
        let remedy = "start Ottla with --registry, or name another with --registry-url";
        registry.check().map_err(|error| ClientError::Invalid(format!("{error}; {remedy}")))?;
        Ok(Decoder::new(registry))
    }

    fn consumer(&self, mut properties: ClientProperties) -> Result<Consumer> {
        properties.set_default("client.id", "console-consumer");
        properties.set("isolation.level", self.isolation_level.as_ref());
        let group = self.group(&mut properties)?;
        let reset = self.offset_reset(&mut properties)?;
        let fetcher = Fetcher::from_properties(&mut properties, reset)?;
        let commits = properties.take_bool("enable.auto.commit", group.is_some())?;
        let config = ConsumerConfig {
            subscription: match (&self.topic, &self.include) {
                (Some(topic), _) => Subscription::Topic(topic.clone()),
                (None, pattern) => Subscription::Pattern {
                    pattern: java_compat::whole_match(pattern.as_deref().unwrap_or_default())?,
                    with_internal: !properties.take_bool("exclude.internal.topics", true)?,
                },
            },
            topic_creation: match properties.take_bool("allow.auto.create.topics", true)? {
                true => TopicCreation::Allowed,
                false => TopicCreation::Forbidden,
            },
            commit_interval: Some(properties.take_millis("auto.commit.interval.ms", 5000)?).filter(|_| commits),
            metadata_max_age: properties.take_millis("metadata.max.age.ms", 5000)?,
            idle_timeout: self.timeout_ms.and_then(|time| u64::try_from(time).ok()).map(Duration::from_millis),
        };
        if let (Some(topic), Some(partition)) = (&self.topic, self.partition) {
            let start = self.offset.unwrap_or(StartPosition::Time(if self.from_beginning {
                EARLIEST_TIMESTAMP
            } else {
                LATEST_TIMESTAMP
            }));
            let client = self.common.client(properties)?;
            return Ok(Consumer::of_partition(
                client,
                config,
                fetcher,
                TopicPartition::new(topic.clone(), partition),
                start,
            ));
        }
        let group = group.unwrap_or_else(|| format!("console-consumer-{}", fastrand::u32(..100_000)));
        let member = group_client(group, &mut properties)?;
        let client = self.common.client(properties)?;
        let membership = MembershipManager::start(member, client.config.clone());
        Ok(Consumer::in_group(client, config, fetcher, membership))
    }

    fn offset_reset(&self, properties: &mut ClientProperties) -> Result<OffsetReset> {
        if self.from_beginning {
            properties.set_default("auto.offset.reset", "earliest");
        }
        let reset = OffsetReset::from_properties(properties)?;
        let is_earliest = reset == OffsetReset::ToTimestamp(EARLIEST_TIMESTAMP);
        require(!self.from_beginning || is_earliest, "--from-beginning contradicts auto.offset.reset")?;
        Ok(reset)
    }

    fn group(&self, properties: &mut ClientProperties) -> Result<Option<String>> {
        let as_property = properties.take::<String>("group.id")?;
        let agree = self.group.is_none() || as_property.is_none() || self.group == as_property;
        require(agree, "--group and the property group.id name different groups")?;
        require(self.partition.is_none() || as_property.is_none(), "--partition does not go with group.id")?;
        Ok(self.group.clone().or(as_property))
    }
}

fn parse_offset(text: &str) -> Result<StartPosition, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "earliest" => Ok(StartPosition::Time(EARLIEST_TIMESTAMP)),
        "latest" => Ok(StartPosition::Time(LATEST_TIMESTAMP)),
        number => number
            .parse()
            .ok()
            .filter(|offset| *offset >= 0)
            .map(StartPosition::Offset)
            .ok_or("write a number from 0, earliest or latest"),
    }
}
