//! `ottla run -- COMMAND`

use std::ffi::OsString;
use std::io;
use std::process::{ExitCode, ExitStatus, Stdio};
use std::time::Duration;

use tokio::process::{Child, Command};

use super::arguments::ServeFlags;
use super::instance::Instance;
use super::server_output::STDERR;
use super::signals::{self, SignalForwarder, Signals};
use super::{Failure, findings, stdin};
use crate::config::{Address, StartupOptions};

/// The exit codes with which a shell reports a command that it could not start.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
/// How long a command has to exit after standard input has closed, before it is killed.
const TERMINATION_TIMEOUT: Duration = Duration::from_secs(5);

/// Starts a cluster, runs the command, and stops the cluster. Signals go to the command, and the cluster stays up until
/// it exits, since it may need the cluster to shut down cleanly.
pub(super) fn run(flags: ServeFlags, command: &[OsString]) -> Result<ExitCode, Failure> {
    let (runtime, mut signals) = Signals::catch(signals::FORWARDED_SIGNALS)?;
    let mut command = prepare(command);
    let instance = Instance::start(
        flags,
        StartupOptions { listen: Some(Address::loopback(0)), ..StartupOptions::default() },
        None,
    )?;
    // Stdout belongs to the command. Finish writing to stderr, so that the command's own lines come after these.
    instance.print_startup_message(&STDERR);
    STDERR.wait_until_written();

    let stdin_closed = stdin::closed(instance.exit_with_stdin)?;
    let status = runtime.block_on(async {
        let mut forwarder = SignalForwarder::new();
        let mut child = spawn(&mut command, &instance)?;
        let mut stdin_closed = std::pin::pin!(stdin_closed);
        let status = loop {
            tokio::select! {
                status = child.wait() => break status,
                signal = signals.next() => forwarder.forward(signal, &child).await,
                () = &mut stdin_closed => break terminate(&mut child).await,
            }
        };
        status.map_err(|error| Failure::new(format!("lost the command: {error}")))
    })?;
    findings::report_findings(&instance.cluster, &instance.fail_on)?;
    Ok(exit_code(status))
}

/// Asks the command to exit, and kills it if it does not. Whoever could have done that by hand has gone.
async fn terminate(child: &mut Child) -> io::Result<ExitStatus> {
    tracing::warn!("ending the command, because standard input has closed");
    signals::terminate(child)?;
    if tokio::time::timeout(TERMINATION_TIMEOUT, child.wait()).await.is_err() {
        child.start_kill()?;
    }
    child.wait().await
}

/// Builds the command, with the current limit on open files. Call it before the cluster raises that limit.
fn prepare(words: &[OsString]) -> Command {
    let (program, arguments) = words.split_first().expect("clap requires a command");
    // Windows itself adds only `.exe`, and `mvn` and `npx` are `.cmd` files. Try each extension in PATHEXT, as a shell
    // does.
    #[cfg(windows)]
    let program = which::which(program).unwrap_or_else(|_| program.into());
    let mut command = Command::new(program);
    command.args(arguments);
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
    }
    command
}

fn spawn(command: &mut Command, instance: &Instance) -> Result<Child, Failure> {
    let program = command.as_std().get_program().to_owned();
    let bootstrap = instance.cluster.bootstrap_servers();
    for name in ["KAFKA_BOOTSTRAP_SERVERS", "SPRING_KAFKA_BOOTSTRAP_SERVERS", "OTTLA_BOOTSTRAP"] {
        command.env(name, &bootstrap);
    }
    // Only one process can read the input. A cluster that the command starts would take its empty input as closed.
    command.env_remove("OTTLA_EXIT_WITH_STDIN");
    if instance.exit_with_stdin {
        command.stdin(Stdio::null());
    }
    match &instance.url {
        Some(url) => command.env("OTTLA_URL", url),
        // An inherited `OTTLA_URL` would name another cluster.
        None => command.env_remove("OTTLA_URL"),
    };
    // Without `--registry`, an inherited variable names a registry of the user's own.
    if let Some(url) = &instance.registry_url {
        command.env("SCHEMA_REGISTRY_URL", url);
    }
    match &instance.registry_url {
        Some(url) => command.env("OTTLA_REGISTRY_URL", url),
        None => command.env_remove("OTTLA_REGISTRY_URL"),
    };
    match &instance.token {
        Some(token) => command.env("OTTLA_HTTP_TOKEN", token.secret()),
        None => command.env_remove("OTTLA_HTTP_TOKEN"),
    };
    match instance.cluster.ca_file() {
        Some(file) => command.env("OTTLA_CA_FILE", file),
        None => command.env_remove("OTTLA_CA_FILE"),
    };
    command.spawn().map_err(|error| Failure {
        message: format!("cannot run {program:?}: {error}; name an executable, by its path or from PATH"),
        exit_code: if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE },
    })
}

/// Returns the command's exit code or, as a shell does, 128 plus the number of the signal that killed it.
fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(signals::fatal_signal(status).map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
