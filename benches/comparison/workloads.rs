//! What is measured, and the target for each figure.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rdkafka::Message;

use crate::broker::Broker;
use crate::client::Topic;
use crate::peers::KAFKA;
use crate::report::Target::{AtLeast, AtMost};
use crate::report::{Figure, percentile};

pub type Step = fn(&Broker) -> Result<Vec<(Figure, f64)>>;

/// Each round runs these on each broker.
pub const WORKLOADS: &[Step] = &[bulk, round_trips];

const RECORD_BYTES: usize = 1_000;
const BULK_RECORDS: usize = 400_000;
const BULK_PARTITIONS: i32 = 6;
const ROUND_TRIPS: usize = 4_000;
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
    let figure = Figure::new("launch to first record committed", "ms").with_target(AtMost(1.0 / 100.0, KAFKA));
    Ok(vec![(figure, milliseconds(elapsed))])
}

pub fn idle(broker: &Broker) -> Result<Vec<(Figure, f64)>> {
    thread::sleep(IDLE_TIME);
    Ok(vec![(Figure::new("idle memory", "MiB").with_target(AtMost(1.0 / 20.0, KAFKA)), broker.resident_mib()?)])
}

pub fn peak_memory(broker: &Broker) -> Result<Vec<(Figure, f64)>> {
    Ok(vec![(Figure::new("peak memory", "MiB").with_target(AtMost(1.0 / 10.0, KAFKA)), broker.peak_resident_mib()?)])
}

/// An idempotent producer fills a topic as fast as it can, and then a consumer reads it.
fn bulk(broker: &Broker) -> Result<Vec<(Figure, f64)>> {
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
        (Figure::new("produce throughput", "MB/s").with_target(AtLeast(1.0, KAFKA)), produced.megabytes_per_second),
        (Figure::new("consume throughput", "MB/s").with_target(AtLeast(1.0, KAFKA)), consumed.megabytes_per_second),
        (Figure::new("produce, broker CPU", "s/GB"), produced.cpu_seconds_per_gigabyte),
        (Figure::new("consume, broker CPU", "s/GB"), consumed.cpu_seconds_per_gigabyte),
    ])
}

/// One record at a time, from the producer's call until a waiting consumer has it.
fn round_trips(broker: &Broker) -> Result<Vec<(Figure, f64)>> {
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
    Ok(vec![
        (Figure::new("round trip, median", "ms"), percentile(&times, 50)),
        (Figure::new("round trip, p99", "ms").with_target(AtMost(1.0, KAFKA)), percentile(&times, 99)),
    ])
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
