//! A running Apache Kafka, and how to wait until a change is in force on it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kafka_protocol::messages::ApiKey;

use super::connection::{Connection, PATIENCE};
use super::value::Value;

/// The controller writes an empty record this often, which is what [`settle`] waits for.
const METADATA_TICK_MS: u64 = 25;

/// What a scenario asks of its cluster.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setup {
    pub brokers: usize,
    pub properties: Vec<(String, String)>,
}

/// Stops when dropped, or when this process ends.
pub struct Kafka {
    process: Child,
    pub bootstrap: String,
}

impl Kafka {
    pub fn start(setup: &Setup) -> Result<Self> {
        let mut command = Command::new("compat/kafka");
        command.args(["run", &format!("--brokers={}", setup.brokers)]);
        command.arg(format!("--set=metadata.max.idle.interval.ms={METADATA_TICK_MS}"));
        command.args(setup.properties.iter().map(|(key, value)| format!("--set={key}={value}")));
        command.args(["--", "sh", "-c", "echo $KAFKA_BOOTSTRAP_SERVERS; cat"]);
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("running compat/kafka")?;
        let bootstrap = BufReader::new(process.stdout.take().context("no output")?).lines().next();
        Ok(Self { process, bootstrap: bootstrap.context("Kafka did not start")?? })
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        // Waiting closes its standard input, which ends it.
        let _ = self.process.wait();
    }
}

/// Whether Kafka answers this API before its brokers have learned of the change.
pub fn takes_effect_later(api: ApiKey) -> bool {
    use ApiKey::*;
    matches!(
        api,
        CreateTopics
            | DeleteTopics
            | CreatePartitions
            | AlterConfigs
            | IncrementalAlterConfigs
            | AlterClientQuotas
            | AlterUserScramCredentials
            | CreateAcls
            | DeleteAcls
            | ElectLeaders
            | AlterPartitionReassignments
            | UpdateFeatures
    )
}

/// Waits until a broker has acted on all that the controller has committed.
///
/// ApiVersions shows the offset of the metadata that the broker has begun to apply. One thread applies it, so the
/// change is in force once a later offset shows.
pub fn settle(broker: &mut Connection) -> Result<()> {
    let partition = Value::of([("partition_index", Value::Int(0))]);
    let topic = Value::of([("topic_name", Value::text("__cluster_metadata")), ("partitions", partition)]);
    let committed = broker.call("DescribeQuorum", 0, &Value::of([("topics", topic)]))?.at("high_watermark")?.int()?;
    let begun = wait_for_offset(broker, committed - 1)?;
    wait_for_offset(broker, begun + 1).map(drop)
}

fn wait_for_offset(broker: &mut Connection, offset: i64) -> Result<i64> {
    let software = Value::of(["client_software_name", "client_software_version"].map(|name| (name, Value::text("x"))));
    let deadline = Instant::now() + PATIENCE;
    loop {
        let shown = broker.call("ApiVersions", 3, &software)?.at("finalized_features_epoch")?.int()?;
        if shown >= offset {
            return Ok(shown);
        }
        ensure!(Instant::now() < deadline, "Kafka's metadata did not reach offset {offset}");
        std::thread::sleep(Duration::from_millis(METADATA_TICK_MS));
    }
}
