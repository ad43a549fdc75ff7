//! Workloads for Kafka's Java client. Each is a Java program beside this file.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::broker::Broker;
use crate::peers::kafka;
use crate::workloads::Metric;

pub const TYPICAL_TEST: Metric = Metric { name: "a typical test, Java", unit: "ms" };
pub const TRANSACTIONS: Metric = Metric { name: "small transactions, Java", unit: "per second" };

pub const SHARE_CPU: Metric = Metric { name: "share consumers, broker CPU", unit: "s per million records" };

const SHARE_RECORDS: usize = 400_000;

pub fn typical_test(broker: &Broker) -> Result<Vec<(Metric, f64)>> {
    Ok(vec![(TYPICAL_TEST, run("TypicalTest", broker)?)])
}

pub fn transactions(broker: &Broker) -> Result<Vec<(Metric, f64)>> {
    Ok(vec![(TRANSACTIONS, run("SmallTransactions", broker)?)])
}

/// Measures the broker's CPU time between the two lines that the program prints. It waits for a reply to each.
pub fn share_consumers(broker: &Broker) -> Result<Vec<(Metric, f64)>> {
    let mut command = java("ShareConsumers", broker)?;
    let mut program = command.arg(SHARE_RECORDS.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) = program.stdin.take().zip(program.stdout.take()).context("no pipes")?;
    let mut cpu_seconds = Vec::new();
    for line in BufReader::new(output).lines() {
        if line? == "written" {
            broker.sync_disk()?;
        }
        cpu_seconds.push(broker.cpu_seconds()?);
        writeln!(input)?;
    }
    let status = program.wait()?;
    ensure!(status.success() && cpu_seconds.len() == 2, "{command:?} ended with {status}");
    Ok(vec![(SHARE_CPU, (cpu_seconds[1] - cpu_seconds[0]) * 1e6 / SHARE_RECORDS as f64)])
}

fn run(program: &str, broker: &Broker) -> Result<f64> {
    Ok(output(&mut java(program, broker)?)?.parse()?)
}

fn java(program: &str, broker: &Broker) -> Result<Command> {
    let source = format!("{}/benches/comparison/{program}.java", env!("CARGO_MANIFEST_DIR"));
    let classes = output(&mut kafka("classpath"))?;
    let flags = ["-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", &classes];
    let mut command = Command::new("java");
    command.args(flags).args([&source, &broker.bootstrap]);
    Ok(command)
}

fn output(command: &mut Command) -> Result<String> {
    let ran = command.stderr(Stdio::inherit()).output()?;
    ensure!(ran.status.success(), "{command:?} ended with {}", ran.status);
    Ok(String::from_utf8(ran.stdout)?.trim().to_owned())
}
