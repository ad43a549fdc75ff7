//! Runs Apache Kafka as a target, and waits for metadata changes to take effect on it.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::connection::{Connection, RESPONSE_TIMEOUT};
use super::secured;
use super::target::{Setup, Target};
use super::value::Value;
use crate::release::KafkaVersion;

/// For each broker, the controller writes a no-op record at this interval. [`settle`] waits for those records.
const METADATA_TICK_MS: u64 = 50;

/// A running Kafka cluster. It stops when dropped, or when this process exits.
pub struct Kafka {
    control: Mutex<Control>,
    release: KafkaVersion,
    bootstrap: String,
    is_secured: bool,
    stopped: Mutex<BTreeSet<i32>>,
    /// Every change made before this instant has taken effect on all brokers.
    settled: Mutex<Instant>,
}

/// The `compat/kafka control` process. It prints a description of the cluster once it is ready, and after each command.
struct Control {
    process: Child,
    descriptions: Lines<BufReader<ChildStdout>>,
}

impl Kafka {
    pub fn start(release: KafkaVersion, setup: &Setup) -> Result<Self> {
        let mut command = Command::new("compat/kafka");
        command.args(["--version", release.name(), "control", &format!("--brokers={}", setup.brokers)]);
        command.arg(format!("--set=metadata.max.idle.interval.ms={}", METADATA_TICK_MS * setup.brokers as u64));
        command.args(setup.is_secured.then(|| format!("--listener={}", secured::LISTENER)));
        command.args(setup.properties.iter().map(|(key, value)| format!("--set={key}={value}")));
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("running compat/kafka")?;
        let descriptions = BufReader::new(process.stdout.take().context("no output")?).lines();
        let mut control = Control { process, descriptions };
        Ok(Self {
            release,
            bootstrap: control.wait_until_ready()?,
            is_secured: setup.is_secured,
            control: control.into(),
            stopped: Mutex::default(),
            settled: Instant::now().into(),
        })
    }

    fn connect(&self, address: &str) -> Result<Connection> {
        let mut connection = Connection::open(address, Value::Null)?;
        if self.is_secured {
            secured::log_in(&mut connection, secured::ADMIN)?;
        }
        Ok(connection)
    }

    fn command(&self, verb: &str, broker: i32) -> Result<()> {
        let mut control = self.control.lock();
        writeln!(control.process.stdin.as_ref().context("no input")?, "{verb} {broker}")?;
        control.wait_until_ready()?;
        self.settle()
    }
}

impl Target for Kafka {
    fn release(&self) -> KafkaVersion {
        self.release
    }

    fn bootstrap(&self) -> String {
        self.bootstrap.clone()
    }

    /// Kafka needs time to load its coordinators and its first producer ids.
    fn warm_up(&self) -> &'static str {
        "settle\nListGroups v0 until error_code=NONE"
    }

    /// Concurrent callers share a wait: one wait covers everyone who called before it began.
    fn settle(&self) -> Result<()> {
        let asked = Instant::now();
        let mut settled = self.settled.lock();
        if *settled > asked {
            return Ok(());
        }
        let begun = Instant::now();
        let stopped = self.stopped.lock().clone();
        let mut running = self.bootstrap.split(',').zip(1..).filter(|(_, id)| !stopped.contains(id));
        running.try_for_each(|(address, _)| settle(&mut self.connect(address)?))?;
        *settled = begun;
        Ok(())
    }

    fn stop_broker(&self, id: i32) -> Result<()> {
        self.stopped.lock().insert(id);
        self.command("stop", id)
    }

    fn start_broker(&self, id: i32) -> Result<()> {
        self.stopped.lock().remove(&id);
        self.command("start", id)
    }
}

impl Control {
    /// Waits for the next description of the cluster, and returns the brokers' addresses.
    fn wait_until_ready(&mut self) -> Result<String> {
        let description: serde_json::Value =
            serde_json::from_str(&self.descriptions.next().context("Kafka did not start")??)?;
        Ok(description["bootstrap"].as_str().context("no addresses")?.to_owned())
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        // `wait` closes the process's standard input, which makes it exit.
        let _ = self.process.wait();
    }
}

/// Waits until a broker has applied everything that the controller has committed.
///
/// ApiVersions reports the metadata offset that the broker has begun to apply. A single thread applies metadata, so the
/// change has taken effect once a later offset is reported.
fn settle(broker: &mut Connection) -> Result<()> {
    let partition = Value::of([("partition_index", Value::Int(0))]);
    let topic = Value::of([("topic_name", Value::text("__cluster_metadata")), ("partitions", partition)]);
    let committed = broker.call("DescribeQuorum", 0, &Value::of([("topics", topic)]))?.at("high_watermark")?.int()?;
    let begun = wait_for_offset(broker, committed - 1)?;
    wait_for_offset(broker, begun + 1).map(drop)
}

fn wait_for_offset(broker: &mut Connection, offset: i64) -> Result<i64> {
    let software = Value::of(["client_software_name", "client_software_version"].map(|name| (name, Value::text("x"))));
    let deadline = Instant::now() + RESPONSE_TIMEOUT;
    loop {
        let shown = broker.call("ApiVersions", 3, &software)?.at("finalized_features_epoch")?.int()?;
        if shown >= offset {
            return Ok(shown);
        }
        ensure!(Instant::now() < deadline, "Kafka's metadata did not reach offset {offset}");
        std::thread::sleep(Duration::from_millis(METADATA_TICK_MS / 2));
    }
}
