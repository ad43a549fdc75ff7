//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, Parser, Subcommand};

use super::control::Control;
use super::findings::FindingKinds;
use super::tools::Tool;
use crate::config::{Address, ConfigError, DataDir, PropertySetting, RegistryOption, StartupOptions, TopicSpec};
use crate::release::KafkaVersion;

const ENVIRONMENT_HELP: &str = "Each option has a variable, as OTTLA_DATA_DIR for --data-dir; a repeatable one takes a value \
    on each line. OTTLA_LOG sets the log level: off, error, warn, info, debug or trace. OTTLA_HTTP_TOKEN \
    makes the HTTP API ask for that bearer token; without it, a cluster with SASL, client certificates or ACLs makes one.";

/// A Kafka broker for local development and CI
#[derive(Parser)]
#[command(name = "ottla", version, args_conflicts_with_subcommands = true, after_help = ENVIRONMENT_HELP)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub serve: ServeFlags,
}

// `defer` builds the flags of only the command that runs. Building all of them would take a tenth of a broker's
// start-up time.
#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Run a cluster until SIGINT or SIGTERM (the default)
    #[command(after_help = ENVIRONMENT_HELP)]
    Serve(ServeFlags),
    /// Run a throwaway cluster on free ports, for as long as COMMAND runs
    #[command(after_help = ENVIRONMENT_HELP)]
    Run {
        #[command(flatten)]
        flags: ServeFlags,
        /// It finds the cluster in KAFKA_BOOTSTRAP_SERVERS, SPRING_KAFKA_BOOTSTRAP_SERVERS, OTTLA_BOOTSTRAP and
        /// OTTLA_URL, and where they apply SCHEMA_REGISTRY_URL, OTTLA_REGISTRY_URL, OTTLA_CA_FILE and OTTLA_HTTP_TOKEN
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Run a schema registry alone, with the SCHEMA_REGISTRY_* variables of Confluent's image
    SchemaRegistry,
    #[command(flatten)]
    Tool(Tool),
    #[command(flatten)]
    Control(Control),
    /// Print a script that completes this program's commands and flags in a shell
    Completions { shell: clap_complete::Shell },
}

// The options of `serve` and `run`, from the command line or from the `OTTLA_*` variables. This is not a doc comment,
// because clap would then show it in place of those commands' summaries.
#[derive(Args)]
pub(super) struct ServeFlags {
    /// Where to listen; port 0 picks free ports [default: 127.0.0.1:9092; for run, 127.0.0.1:0]
    #[arg(long, value_name = "HOST:PORT")]
    pub listen: Option<Address>,

    /// Where clients are told to connect [default: the address on which each connection arrived]
    #[arg(long, value_name = "HOST:PORT")]
    pub advertise: Option<Address>,

    /// How many brokers to run, each on the next port [default: 1, or as many as the data directory had]
    #[arg(long, value_name = "N")]
    pub brokers: Option<usize>,

    /// Where to keep the data [default: ./.ottla]
    #[arg(long, value_name = "DIR", conflicts_with = "ephemeral")]
    pub data_dir: Option<PathBuf>,

    /// Keep the data in a temporary directory, removed on exit [the default of run]
    #[arg(long)]
    pub ephemeral: bool,

    /// Create a topic if it is missing; repeatable; a list value goes in [brackets]
    #[allow(rustdoc::broken_intra_doc_links, reason = "the comment is help text")]
    #[arg(long, value_name = "NAME[:PARTITIONS[:REPLICAS[:KEY=VALUE,...]]]")]
    pub topic: Vec<TopicSpec>,

    /// Set a broker property, by Kafka's name; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<PropertySetting>,

    /// Read broker properties from a Kafka server.properties
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Also read the KAFKA_* variables of Kafka's container images, and log.dirs
    #[arg(long)]
    pub from_env: bool,

    /// Add a user, and turn SASL on with PLAIN and both SCRAMs; repeatable
    #[arg(long, value_name = "NAME:PASSWORD")]
    pub sasl_user: Vec<String>,

    /// Store a SCRAM credential, as kafka-storage does; repeatable
    #[arg(long, value_name = "MECHANISM=[name=NAME,password=PASSWORD]")]
    pub add_scram: Vec<String>,

    /// Turn TLS on, with certificates made under the data directory
    #[arg(long)]
    pub tls: bool,

    /// Serve a schema registry [default: 127.0.0.1:8081, or a free port where --listen's port is 0]
    #[arg(long, value_name = "HOST:PORT", num_args = 0..=1, default_missing_value = "on")]
    pub registry: Option<RegistryOption>,

    /// Start from a copy of what `ottla snapshot` wrote
    #[arg(long, value_name = "DIR")]
    pub restore: Option<PathBuf>,

    /// The release of Kafka to answer as: 3.9, 4.1 or 4.4 [default: 4.4]
    #[arg(long, value_name = "X.Y")]
    pub kafka_version: Option<KafkaVersion>,

    /// Keep Kafka's own timing, and lose every race that Kafka sometimes loses
    #[arg(long)]
    pub strict: bool,

    /// Run a repeatable schedule of the faults that a real cluster produces
    #[arg(long, value_name = "SEED")]
    pub chaos: Option<u64>,

    /// Exit 1 at the end if one of these findings was made, as in lost-records,unfed-topic; repeatable
    #[arg(long, value_name = "KIND,...")]
    pub fail_on: Vec<FindingKinds>,

    /// Where to serve the HTTP API [default: 127.0.0.1:9080, or a free port]
    #[arg(long, value_name = "HOST:PORT|off")]
    pub http: Option<HttpOption>,

    /// Write the addresses and the process id here, as JSON, once clients can connect
    #[arg(long, value_name = "PATH")]
    pub ready_file: Option<PathBuf>,

    /// Stop when standard input closes, so that the cluster cannot outlive what started it
    #[arg(long)]
    pub exit_with_stdin: bool,
}

impl ServeFlags {
    /// Returns the options that configure the cluster, without those of the program, such as `--http`.
    pub fn into_options(self) -> StartupOptions {
        StartupOptions {
            listen: self.listen,
            advertise: self.advertise,
            brokers: self.brokers,
            data_dir: self.data_dir.map(DataDir::At).or(self.ephemeral.then_some(DataDir::Ephemeral)),
            topics: self.topic,
            set: self.set,
            restore: self.restore,
            kafka_version: self.kafka_version,
            strict: self.strict,
            chaos: self.chaos,
            sasl_users: self.sasl_user,
            add_scram: self.add_scram,
            tls: self.tls,
            registry: self.registry,
            ..StartupOptions::default()
        }
    }
}

#[derive(Clone)]
pub(super) enum HttpOption {
    Off,
    At(Address),
}

impl FromStr for HttpOption {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        if text.eq_ignore_ascii_case("off") { Ok(Self::Off) } else { text.parse().map(Self::At) }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn building_a_commands_flags_keeps_its_summary() {
        let listed = Arguments::command();
        let mut built = Arguments::command();
        built.build();

        for (listed, built) in listed.get_subcommands().zip(built.get_subcommands()) {
            assert!(listed.get_about().is_some(), "{listed}");
            assert_eq!(built.get_about(), listed.get_about(), "{listed}");
        }
    }
}
