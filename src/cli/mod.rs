//! The `ottla` program: its arguments, its commands and what they print.
//!
//! There are three kinds of command. `serve` and `run` start a cluster, and `schema-registry` a registry alone. Those in `control` act on a running Ottla
//! through its HTTP API. Those in `tools` stand in for Kafka's scripts, and speak Kafka's protocol to any cluster.
//!
//! A command that fails prints one line, with the cause and the remedy. The exit code is 0 for success, 1 for a failure
//! and 2 for a usage error.

mod arguments;
mod atomic_file;
mod client_hints;
mod command_error;
mod command_output;
mod container;
mod control;
mod environment;
mod findings;
mod instance;
mod ready_file;
mod run;
mod schema_registry;
mod serve;
mod server_output;
mod signals;
mod sources;
mod stdin;
mod tools;
mod url_file;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser};
use tracing::level_filters::LevelFilter;

use self::arguments::{Arguments, Command};
use self::container::Script;
use self::server_output::STDERR;
use crate::cluster::StartError;
use crate::config::{ConfigError, PropertySetting};

/// Runs the program on this process's arguments.
pub fn main() -> ExitCode {
    dispatch().unwrap_or_else(|failure| failure.report(write_stderr))
}

fn dispatch() -> Result<ExitCode, Failure> {
    let words: Vec<_> = std::env::args_os().collect();
    if let Some(script) = Script::parse_if_called(&words) {
        return script?.run();
    }
    let tools::Invocation { words, is_tool } = tools::Invocation::new(words);
    let arguments = Arguments::try_parse_from(words).map_err(usage_error);
    let arguments = arguments.map_err(|error| if is_tool { Failure::new(error) } else { error.into() })?;
    match arguments.command.unwrap_or(Command::Serve(arguments.serve)) {
        Command::Serve(flags) if schema_registry::replaces_broker(flags.from_env)? => {
            Ok(with_log(LevelFilter::INFO, schema_registry::serve))
        }
        Command::SchemaRegistry => Ok(with_log(LevelFilter::INFO, schema_registry::serve)),
        Command::Serve(flags) => Ok(with_log(LevelFilter::INFO, || serve::serve(flags))),
        // The terminal belongs to the child command, so log only warnings and errors.
        Command::Run { flags, command } => Ok(with_log(LevelFilter::WARN, || run::run(flags, &command))),
        Command::Tool(command) => tools::run(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "ottla", &mut script);
            command_output::print(script)
        }
        Command::Control(command) => control::control(command),
    }
}

/// The program's command line, and those of the scripts that it stands in for.
#[cfg(test)]
pub(crate) fn commands() -> Vec<clap::Command> {
    Script::command().get_subcommands().cloned().chain([Arguments::command()]).collect()
}

/// Writes to stderr in one call, since other processes share it. A failure is ignored, as there is nowhere to report
/// it.
fn write_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Runs a command that starts a cluster. Everything that it prints goes through [`server_output`], and so never blocks.
fn with_log(default: LevelFilter, command: impl FnOnce() -> Result<ExitCode, Failure>) -> ExitCode {
    server_output::install_panic_hook();
    let outcome = log_to_stderr(default).map_err(Failure::from).and_then(|()| command());
    let exit_code = outcome.unwrap_or_else(|failure| failure.report(|text| STDERR.print(text)));
    server_output::flush();
    exit_code
}

fn log_to_stderr(default: LevelFilter) -> Result<(), ConfigError> {
    let level = environment::variable("OTTLA_LOG")?.unwrap_or(default);
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let format = tracing_subscriber::fmt().with_max_level(level).with_target(false).with_ansi(colour);
    format.with_writer(|| &*STDERR).log_internal_errors(false).init();
    Ok(())
}

/// Turns clap's error and its tips into one line. For `--help` and `--version`, prints the whole text and exits.
fn usage_error(mut error: clap::Error) -> ConfigError {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let is_of_set = error.get(ContextKind::InvalidArg).is_some_and(|flag| flag.to_string().starts_with("--set "));
    if let Some(value) = error.get(ContextKind::InvalidValue).filter(|_| is_of_set).map(ContextValue::to_string) {
        error.insert(ContextKind::InvalidValue, ContextValue::String(PropertySetting::redact(&value)));
    }
    for kind in [ContextKind::InvalidValue, ContextKind::InvalidArg, ContextKind::InvalidSubcommand] {
        if let Some(ContextValue::String(text)) = error.get(kind) {
            let text = without_login(text);
            error.insert(kind, ContextValue::String(text));
        }
    }
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let kept = paragraphs.filter(|paragraph| !paragraph.starts_with("Usage:") && !paragraph.starts_with("For more"));
    let kept: Vec<String> = kept.map(|paragraph| paragraph.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    ConfigError::new(format!("{}; see --help", kept.join("; ")))
}

/// Returns text that is safe to quote, even if it is a URL or an address with `NAME:PASSWORD@` before its host.
fn without_login(text: &str) -> String {
    let Some((before, host)) = text.rsplit_once('@').filter(|(before, _)| before.contains(':')) else {
        return text.to_owned();
    };
    let scheme = ["http://", "https://"].into_iter().find(|scheme| before.starts_with(scheme));
    format!("{}...@{host}", scheme.unwrap_or_default())
}

/// An error that ends the program, with its message and exit code.
#[derive(Debug)]
struct Failure {
    message: String,
    exit_code: u8,
}

impl Failure {
    fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), exit_code: 1 }
    }

    fn usage(message: impl ToString) -> Self {
        Self { exit_code: 2, ..Self::new(message) }
    }

    fn report(self, print: impl FnOnce(&str)) -> ExitCode {
        print(&format!("ottla: {}\n", self.message));
        ExitCode::from(self.exit_code)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::usage(error)
    }
}

impl From<StartError> for Failure {
    fn from(error: StartError) -> Self {
        if error.is_config_error() { Self::usage(error) } else { Self::new(error) }
    }
}
