//! The brokers under comparison, and how each is started.

use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::workloads::{Workload, bulk, first_record, idle, ready, round_trips, throwaway_runs, transactions};

pub const OTTLA: &str = "Ottla";
pub const OTTLA_OF_THREE: &str = "Ottla, 3 brokers";
pub const KAFKA: &str = "Kafka 4.4.0";

const TRAFFIC: &[Workload] = &[bulk, round_trips, transactions];

/// Kafka comes last, because its JVM goes on compiling after a launch.
pub const PEERS: &[Peer] = &[
    Peer {
        name: OTTLA,
        command: ottla,
        inner_process: None,
        at_launch: &[first_record, idle, throwaway_runs],
        traffic: TRAFFIC,
    },
    Peer {
        name: OTTLA_OF_THREE,
        command: ottla_of_three,
        inner_process: None,
        at_launch: &[first_record, idle],
        traffic: &[],
    },
    Peer {
        name: KAFKA,
        command: kafka,
        inner_process: Some(kafkas_jvm),
        at_launch: &[ready, first_record, idle],
        traffic: TRAFFIC,
    },
];

pub struct Peer {
    pub name: &'static str,
    /// Serves from the working directory until SIGTERM. Given `--ready-file PATH`, it writes `{"bootstrap": ...}` there.
    pub command: fn() -> Command,
    /// For a command that only launches the broker: finds it, from the working directory and the ready file.
    pub inner_process: Option<FindProcess>,
    /// What is measured after each launch, in this order.
    pub at_launch: &'static [Workload],
    /// What it serves in each round.
    pub traffic: &'static [Workload],
}

type FindProcess = fn(&Path, &Value) -> Result<Process>;

pub struct Process {
    pub id: u64,
    pub launched: SystemTime,
}

fn ottla() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ottla"));
    command.args(["--listen", "127.0.0.1:0"]);
    command
}

fn ottla_of_three() -> Command {
    let mut command = ottla();
    command.args(["--brokers", "3", "--set", "default.replication.factor=3"]);
    command
}

fn kafka() -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/compat/kafka"));
    command.args(["--version", "4.4.0", "start", "--kafkas-jvm", "--dir", "."]);
    command
}

/// Kafka's clock starts when its properties have been written, so the launcher's own time is not held against it.
fn kafkas_jvm(directory: &Path, ready: &Value) -> Result<Process> {
    let launched = directory.join("node-1/server.properties").metadata()?.modified()?;
    Ok(Process { id: ready["brokers"]["1"].as_u64().context("the ready file names no broker")?, launched })
}
