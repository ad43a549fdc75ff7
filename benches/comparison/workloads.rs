//! What is measured.

use std::process::{Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rdkafka::Message;

use crate::broker::Broker;
use crate::client::Topic;
use crate::report::percentile;

pub type Workload = fn(&Broker) -> Result<Vec<(Figure, f64)>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Figure {
    pub name: &'static str,
    pub unit: &'static str,
}

pub const FIRST_RECORD: Figure = Figure { name: "launch to first record committed", unit: "ms" };
pub const START: Figure = Figure { name: "start (Ottla: all of `ottla run -- true`)", unit: "ms" };
pub const RUNS_AT_ONCE: Figure = Figure { name: "100 `ottla run -- true` at once, all succeeding", unit: "ms" };
pub const IDLE_MEMORY: Figure = Figure { name: "idle memory", unit: "MiB" };
pub const PEAK_MEMORY: Figure = Figure { name: "peak memory", unit: "MiB" };
pub const PRODUCE: Figure = Figure { name: "produce throughput", unit: "MB/s" };
pub const CONSUME: Figure = Figure { name: "consume throughput", unit: "MB/s" };
pub const PRODUCE_CPU: Figure = Figure { name: "produce, broker CPU", unit: "s/GB" };
pub const CONSUME_CPU: Figure = Figure { name: "consume, broker CPU", unit: "s/GB" };
pub const ROUND_TRIP_P50: Figure = Figure { name: "round trip, p50", unit: "ms" };
pub const ROUND_TRIP_P99: Figure = Figure { name: "round trip, p99", unit: "ms" };
pub const SMALL_TRANSACTIONS: Figure = Figure { name: "small transactions", unit: "per second" };

const RECORD_BYTES: usize = 1_000;
const BULK_RECORDS: usize = 400_000;
const BULK_PARTITIONS: i32 = 6;
const ROUND_TRIPS: usize = 4_000;
const TRANSACTIONS: usize = 500;
const IDLE_TIME: Duration = Duration::from_secs(2);

/// Creates a topic, produces a record, joins a group, consumes the record and commits it.
pub fn first_record(broker: &Broker) -> Result<Vec<(Figure, f64)>> {
    let topic = Topic::create(broker, 1)?;
    let producer = topic.producer(&[("linger.ms", "0")])?;
    producer.send(0, b"first")?;
    producer.flush()?;
    let member = topic.group_member()?;
    let record = member.next()?;
    member.commit(&record)?;
    let elapsed = broker.process.launched.elapsed()?;

    ensure!(record.payload() == Some(b"first"), "another record came back");
    Ok(vec![(FIRST_RECORD, milliseconds(elapsed))])
}

/// From launch until the broker is ready.
pub fn ready(broker: &Broker) -> Result<Vec<(Figure, f64)>> {
    Ok(vec![(START, milliseconds(broker.process.launched.elapsed()?))])
}

/// A throwaway cluster from its launch to its exit: one alone, and then a hundred side by side.
pub fn throwaway_runs(_: &Broker) -> Result<Vec<(Figure, f64)>> {
    let time = |count| -> Result<f64> {
        let launch =
            |_| Command::new(env!("CARGO_BIN_EXE_ottla")).args(["run", "--", "true"]).stderr(Stdio::null()).spawn();
        let started = Instant::now();
        let runs = (0..count).map(launch).collect::<Result<Vec<_>, _>>()?;
        let statuses = runs.into_iter().map(|mut run| run.wait()).collect::<Result<Vec<_>, _>>()?;
        ensure!(statuses.iter().all(ExitStatus::success), "a run failed: {statuses:?}");
        Ok(milliseconds(started.elapsed()))
    };
    Ok(vec![(START, time(1)?), (RUNS_AT_ONCE, time(100)?)])
}

pub fn idle(broker: &Broker) -> Result<Vec<(Figure, f64)>> {
    thread::sleep(IDLE_TIME);
    Ok(vec![(IDLE_MEMORY, broker.resident_mib()?)])
}

pub fn peak_memory(broker: &Broker) -> Result<Vec<(Figure, f64)>> {
    Ok(vec![(PEAK_MEMORY, broker.peak_resident_mib()?)])
}

/// An idempotent producer fills a topic as fast as it can, and then a consumer reads it.
pub fn bulk(broker: &Broker) -> Result<Vec<(Figure, f64)>> {
    let (topic, value) = (Topic::create(broker, BULK_PARTITIONS)?, random_value());
    let (producer, partitions) = (topic.producer(&[("enable.idempotence", "true")])?, BULK_PARTITIONS as usize);
    // A first record for each partition keeps connecting and getting a producer id out of the figure.
    let produce = |count| (0..count).try_for_each(|number| producer.send(number, &value)).and(producer.flush());
    produce(partitions)?;
    let produced = cost_of_bulk(broker, || produce(BULK_RECORDS))?;

    let consumed = cost_of_bulk(broker, || {
        let reader = topic.reader()?;
        for _ in 0..BULK_RECORDS {
            ensure!(reader.next()?.payload_len() == RECORD_BYTES, "another record came back");
        }
        Ok(reader)
    })?;
    Ok(vec![
        (PRODUCE, produced.megabytes_per_second),
        (CONSUME, consumed.megabytes_per_second),
        (PRODUCE_CPU, produced.cpu_seconds_per_gigabyte),
        (CONSUME_CPU, consumed.cpu_seconds_per_gigabyte),
    ])
}

/// One record at a time, from the producer's call until a waiting consumer has it.
pub fn round_trips(broker: &Broker) -> Result<Vec<(Figure, f64)>> {
    let (topic, value) = (Topic::create(broker, 1)?, random_value());
    let producer = topic.producer(&[("linger.ms", "0")])?;
    producer.send(0, &value)?;
    producer.flush()?;
    let reader = topic.reader()?;
    reader.next()?;
    broker.settle_disk()?;

    let mut times = Vec::with_capacity(ROUND_TRIPS);
    for number in 1..=ROUND_TRIPS {
        let sent = Instant::now();
        producer.send(number, &value)?;
        ensure!(reader.next()?.offset() == number as i64, "another record came back");
        times.push(milliseconds(sent.elapsed()));
    }
    producer.flush()?;
    Ok(vec![(ROUND_TRIP_P50, percentile(&times, 50)), (ROUND_TRIP_P99, percentile(&times, 99))])
}

/// One producer commits transactions of one record each, one after the other.
pub fn transactions(broker: &Broker) -> Result<Vec<(Figure, f64)>> {
    let (topic, value) = (Topic::create(broker, 1)?, random_value());
    let producer = topic.transactional_producer()?;
    producer.commit_one(&value)?;
    broker.settle_disk()?;

    let started = Instant::now();
    (0..TRANSACTIONS).try_for_each(|_| producer.commit_one(&value))?;
    let rate = TRANSACTIONS as f64 / started.elapsed().as_secs_f64();

    let reader = topic.reader()?;
    (0..=TRANSACTIONS).try_for_each(|_| reader.next().map(drop))?;
    Ok(vec![(SMALL_TRANSACTIONS, rate)])
}

struct Cost {
    megabytes_per_second: f64,
    cpu_seconds_per_gigabyte: f64,
}

/// What `transfer` returns is dropped after the clock has stopped.
fn cost_of_bulk<T>(broker: &Broker, transfer: impl FnOnce() -> Result<T>) -> Result<Cost> {
    broker.settle_disk()?;
    let (cpu_before, started) = (broker.cpu_seconds()?, Instant::now());
    let _client = transfer()?;
    let (seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), broker.cpu_seconds()? - cpu_before);
    let bytes = (BULK_RECORDS * RECORD_BYTES) as f64;
    Ok(Cost { megabytes_per_second: bytes / 1e6 / seconds, cpu_seconds_per_gigabyte: cpu_seconds / (bytes / 1e9) })
}

fn random_value() -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::u8(..)).take(RECORD_BYTES).collect()
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
