//! `kafka-topics`.

mod change;
mod describe;

use clap::{ArgGroup, Args};
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;

use super::error::require;
use super::net::Session;
use super::output::{joined, warn};
use super::{Error, Output, Result, Shared, java};

#[derive(Args)]
#[command(
    group = ArgGroup::new("action").required(true).args(["list", "describe", "create", "alter", "delete", "version"]),
    group = ArgGroup::new("health")
        .multiple(true)
        .args(["under_replicated_partitions", "unavailable_partitions", "under_min_isr_partitions", "at_min_isr_partitions"])
        .conflicts_with_all(["list", "create", "alter", "delete", "topics_with_overrides"]),
)]
pub(in crate::cli) struct Flags {
    /// Print the names of topics
    #[arg(long)]
    list: bool,
    /// Print the configs and partitions of topics
    #[arg(long)]
    describe: bool,
    /// Create a topic
    #[arg(long, requires = "topic")]
    create: bool,
    /// Add partitions to topics
    #[arg(long, requires_all = ["topic", "partitions"])]
    alter: bool,
    /// Delete topics
    #[arg(long, requires = "topic")]
    delete: bool,

    /// A name; except with --create, a regular expression
    #[arg(long)]
    topic: Option<String>,
    /// Describe the topic with this id
    #[arg(long, value_name = "ID", conflicts_with_all = ["list", "create", "alter", "delete"])]
    topic_id: Option<String>,
    /// How many partitions the topic is to have [default: the cluster's]
    // Older tools took `--partition` as short for this, and today it is the start of two flags.
    #[arg(long, alias = "partition", value_name = "N", conflicts_with_all = ["list", "describe", "delete"])]
    partitions: Option<i32>,
    /// How many replicas each partition is to have [default: the cluster's]
    #[arg(long, value_name = "N", conflicts_with_all = ["list", "describe", "alter", "delete", "replica_assignment"])]
    replication_factor: Option<i32>,
    /// The brokers of each partition, as in 1:2,2:3
    #[arg(long, value_name = "LIST", conflicts_with_all = ["list", "describe", "delete"])]
    replica_assignment: Option<String>,
    /// A config of the new topic; repeatable. `ottla configs` alters them later
    #[arg(long, value_name = "KEY=VALUE", conflicts_with_all = ["list", "describe", "alter", "delete"])]
    config: Vec<String>,
    /// Succeed even if no topic matches
    #[arg(long, conflicts_with_all = ["list", "create"])]
    if_exists: bool,
    /// Succeed even if the topic exists
    #[arg(long, conflicts_with_all = ["list", "describe", "alter", "delete"])]
    if_not_exists: bool,
    /// Leave out Kafka's own topics
    #[arg(long, conflicts_with_all = ["create", "alter", "delete"])]
    exclude_internal: bool,

    /// Describe only partitions with a replica out of sync
    #[arg(long)]
    under_replicated_partitions: bool,
    /// Describe only partitions without a leader
    #[arg(long)]
    unavailable_partitions: bool,
    /// Describe only partitions with fewer replicas in sync than min.insync.replicas
    #[arg(long)]
    under_min_isr_partitions: bool,
    /// Describe only partitions with exactly min.insync.replicas in sync
    #[arg(long)]
    at_min_isr_partitions: bool,
    /// Describe only topics with configs that are not the default, without their partitions
    #[arg(long, conflicts_with_all = ["list", "create", "alter", "delete"])]
    topics_with_overrides: bool,
    /// How many partitions to ask for at a time
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = clap::value_parser!(i32).range(1..))]
    partition_size_limit_per_response: i32,

    #[arg(long, hide = true)]
    delete_config: Vec<String>,
    /// Before Kafka 3 this turned off a prompt, and there is none here.
    #[arg(long = "force", hide = true)]
    _force: bool,

    #[command(flatten)]
    pub shared: Shared,
}

pub(super) fn run(flags: &Flags, output: &mut Output) -> Result<()> {
    let names_a_topic = flags.topic.is_some() || flags.topic_id.is_some();
    require(names_a_topic || !flags.if_exists, "--if-exists needs --topic or --topic-id")?;
    let has_two_shapes = flags.create && flags.partitions.is_some() && flags.replica_assignment.is_some();
    require(!has_two_shapes, "--create takes --partitions or --replica-assignment, and not both")?;
    if !flags.delete_config.is_empty() {
        warn("--delete-config has had no effect since Kafka 4.0: use `ottla configs --alter --delete-config`");
    }
    let session = &mut flags.shared.admin()?;
    let outcome = match flags {
        Flags { create: true, .. } => change::create(flags, session, output),
        Flags { alter: true, .. } => change::grow(flags, session, output),
        Flags { delete: true, .. } => change::delete(flags, session, output),
        Flags { describe: true, .. } => describe::describe(flags, session, output),
        _ => list(flags, session, output),
    };
    match outcome {
        Err(error) if !output.json && !matches!(error, Error::OutputClosed) => {
            // Whether or not anyone reads the line, the command has failed.
            let _ = output.line(format_args!("Error while executing topic command : {error}"));
            Err(Error::Exit(1))
        }
        outcome => outcome,
    }
}

fn list(flags: &Flags, session: &mut Session, output: &mut Output) -> Result<()> {
    let topics = matching(flags, session)?;
    let names: Vec<&str> = topics.iter().map(name).collect();
    output.report(&names, joined(&names, "\n") + "\n")
}

/// Like [`matching`], where no match is a failure unless `--if-exists` allows it.
fn existing(flags: &Flags, session: &mut Session) -> Result<Vec<MetadataResponseTopic>> {
    let topics = matching(flags, session)?;
    let pattern = flags.topic.as_deref().unwrap_or_default();
    let is_content = !topics.is_empty() || pattern.is_empty() || flags.if_exists;
    require(is_content, format_args!("Topic '{pattern}' does not exist as expected"))?;
    Ok(topics)
}

/// The topics that `--topic` matches, by name. Its commas separate alternatives, and quotes and spaces do not count.
fn matching(flags: &Flags, session: &mut Session) -> Result<Vec<MetadataResponseTopic>> {
    let pattern = flags.topic.as_deref().unwrap_or(".*").trim().replace(',', "|").replace(' ', "");
    let pattern = java::whole_match(pattern.trim_matches(['"', '\'']))?;
    let mut topics = visible(flags, session)?;
    topics.retain(|topic| pattern.is_match(name(topic)));
    topics.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(topics)
}

fn visible(flags: &Flags, session: &mut Session) -> Result<Vec<MetadataResponseTopic>> {
    let mut topics = session.all_topics()?.topics;
    topics.retain(|topic| !(topic.is_internal && flags.exclude_internal));
    Ok(topics)
}

fn name(topic: &MetadataResponseTopic) -> &str {
    topic.name.as_ref().map_or("", |name| name.as_str())
}
