//! The brokers under comparison, and how each is started.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Advice, fadvise};
use serde_json::Value;

use crate::floor;

pub const OTTLA: Peer = Peer::direct("Ottla", || Ok(ottla("")));
pub const OTTLA_OF_THREE: Peer =
    Peer::direct("Ottla, 3 brokers", || Ok(ottla("--brokers 3 --set default.replication.factor=3")));
pub const OTTLA_WITH_10: Peer = Peer::direct("Ottla, 10 partitions", || Ok(hurried_ottla(10)));
pub const OTTLA_WITH_1000: Peer = Peer::direct("Ottla, 1,000 partitions", || Ok(hurried_ottla(1000)));
pub const FLOOR: Peer = Peer::direct("the floor", floor::command);
pub const KFAKE_IN_MEMORY: Peer = Peer::direct("kfake in memory", || kfake(""));
pub const KFAKE_ON_DISK: Peer = Peer::direct("kfake on disk", || kfake("--data-dir data"));
pub const KAFKA: Peer = Peer { name: "Kafka 4.4.0", command: || Ok(kafka(KAFKAS_START)), inner: Some(kafkas_jvms) };
pub const KAFKA_OF_THREE: Peer = Peer {
    name: "Kafka 4.4.0, 3 brokers",
    command: || Ok(kafka(&format!("{KAFKAS_START} --brokers 3 --set default.replication.factor=3"))),
    inner: Some(kafkas_jvms),
};

const KAFKAS_START: &str = "start --kafkas-jvm --dir .";

pub struct Peer {
    pub name: &'static str,
    /// Serves from the working directory until SIGTERM. Given `--ready-file PATH`, it writes `{"bootstrap": ...}` there.
    pub command: fn() -> Result<Command>,
    /// For a command that only launches the brokers: finds them, from the working directory and the ready file.
    pub inner: Option<FindProcesses>,
}

type FindProcesses = fn(&Path, &Value) -> Result<Processes>;

pub struct Processes {
    pub ids: Vec<i32>,
    pub launched: SystemTime,
}

impl Peer {
    const fn direct(name: &'static str, command: fn() -> Result<Command>) -> Self {
        Self { name, command, inner: None }
    }
}

/// This checkout's program, or `OTTLA_BIN`.
pub fn program() -> Command {
    Command::new(std::env::var_os("OTTLA_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_ottla").into()))
}

/// Makes Linux read the program from disk again. The linker leaves it cached in large blocks, which are mapped whole,
/// so until then it seems to use more memory than any installed copy does.
pub fn evict_program() -> Result<()> {
    let file = File::open(program().get_program()).context("opening the program, which `OTTLA_BIN` may name")?;
    file.sync_all()?;
    Ok(fadvise(file, 0, None, Advice::DontNeed)?)
}

pub fn kafka(arguments: &str) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/compat/kafka"));
    command.args(["--version", "4.4.0"]).args(arguments.split_whitespace());
    command
}

fn ottla(arguments: &str) -> Command {
    let mut command = program();
    command.args(["--listen", "127.0.0.1:0"]).args(arguments.split_whitespace());
    command
}

/// With all of Kafka's periodic work brought forward to ten times a second.
fn hurried_ottla(partitions: usize) -> Command {
    let mut command = ottla(&format!("--set num.partitions={partitions} --set log.initial.task.delay.ms=0"));
    for schedule in [
        "log.retention.check.interval.ms",
        "log.cleaner.backoff.ms",
        "offsets.retention.check.interval.ms",
        "producer.id.expiration.check.interval.ms",
    ] {
        command.args(["--set", &format!("{schedule}=100")]);
    }
    command
}

fn kfake(arguments: &str) -> Result<Command> {
    let program = concat!(env!("CARGO_TARGET_TMPDIR"), "/kfake");
    let module = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/comparison/kfake");
    let built = Command::new("go").args(["build", "-C", module, "-buildvcs=false", "-o", program]).status();
    ensure!(built.context("kfake needs Go")?.success(), "kfake did not build");
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace());
    Ok(command)
}

/// Kafka's clock starts when its properties have been written, so the launcher's own time is not held against it.
fn kafkas_jvms(directory: &Path, ready: &Value) -> Result<Processes> {
    let launched = directory.join("node-1/server.properties").metadata()?.modified()?;
    let brokers = ready["brokers"].as_object().context("the ready file names no broker")?;
    Ok(Processes { ids: brokers.values().filter_map(Value::as_i64).map(|id| id as i32).collect(), launched })
}
