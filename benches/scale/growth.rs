//! How time and memory grow with partitions, groups, connections and the size of the log.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::Table;
use crate::broker::Broker;
use crate::requests::{
    FETCH_VERSION, PRODUCE_VERSION, batch, creation, fetching, offset_fetching, patient, production,
};

const FEW_OPEN_FILES: &str = "-n 1024";
const MEMORY: &str = "memory above idle (MiB)";
const PARTITIONS_PER_TOPIC: i32 = 10;
/// The smaller case is the mean of so many runs, since a short one varies more.
const SMALL_RUNS: usize = 5;
/// Ten times the work takes ten times as long, give or take the half by which timings vary.
const MOST_TIME_FOR_TENFOLD: f64 = 15.0;
const RESTARTS: usize = 9;

/// What a broker spent, through its restarts.
#[derive(Default)]
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    /// Its peak.
    mib_above_idle: f64,
}

/// A fresh broker, and what it has spent.
struct Run {
    broker: Broker,
    start: Instant,
    idle_mib: f64,
    cost: Cost,
}

pub fn partitions(table: &mut Table) -> Result<()> {
    tenfold(table, "partitions", use_partitions, |count| Some(16.0 + count as f64 * 8.0 / 1024.0))
}

pub fn groups(table: &mut Table) -> Result<()> {
    tenfold(table, "groups", use_groups, |count| (count == 1000).then_some(16.0))
}

/// Each has written a record, and waits for one. Then each sends one large request, all at once.
pub fn connections(table: &mut Table) -> Result<()> {
    let run = Run::begin("-n 2048")?;
    ensure!(run.broker.connect().create_topic("orders", 2) == 0);
    let mut clients = Vec::from_iter((0..1000).map(|_| run.broker.connect()));
    for client in &mut clients {
        ensure!(client.produce("orders", 0..1, &batch(1000, -1)) == 0);
        client.send_request(FETCH_VERSION, &patient(fetching(["orders"], 1..2, 0)));
    }
    ensure!(run.broker.connect().is_served());
    table.at_most("1,000 connections", MEMORY, run.end()?.mib_above_idle, 32.0);

    let run = Run::begin("-n 2048")?;
    ensure!(run.broker.connect().create_topic("orders", 1) == 0);
    let request = production(["orders"], 0..1, &batch(250_000, -1));
    let mut clients = Vec::from_iter((0..1000).map(|_| run.broker.connect()));
    clients.iter_mut().for_each(|client| client.send_request(PRODUCE_VERSION, &request));
    ensure!(!clients.iter().any(|client| client.is_closed()));
    table.at_most("1,000 connections that each send 250 kB", MEMORY, run.end()?.mib_above_idle, 32.0);
    Ok(())
}

pub fn log(table: &mut Table) -> Result<()> {
    let ((small, small_restart), (large, large_restart)) = (use_log(1)?, use_log(10)?);
    table.at_most("1 GB of log", MEMORY, small.mib_above_idle, 32.0);
    table.note("1 GB of log", "clean restart (ms)", small_restart * 1000.0);
    table.at_most("10 GB of log", MEMORY, large.mib_above_idle, small.mib_above_idle + 4.0);
    table.at_most("10 GB of log", "clean restart (ms)", large_restart * 1000.0, 2.0 * small_restart * 1000.0);
    Ok(())
}

fn tenfold(
    table: &mut Table,
    things: &str,
    work: fn(usize) -> Result<Cost>,
    most_mib: fn(usize) -> Option<f64>,
) -> Result<()> {
    let mut small = Cost::default();
    for _ in 0..SMALL_RUNS {
        let (cost, runs) = (work(1000)?, SMALL_RUNS as f64);
        small.seconds += cost.seconds / runs;
        small.cpu_seconds += cost.cpu_seconds / runs;
        small.mib_above_idle += cost.mib_above_idle / runs;
    }
    let large = work(10_000)?;
    for (thousands, cost) in [(1, &small), (10, &large)] {
        let case = format!("{thousands},000 {things}");
        table.note(&case, "time (s)", cost.seconds);
        match most_mib(thousands * 1000) {
            Some(most) => table.at_most(&case, MEMORY, cost.mib_above_idle, most),
            None => table.note(&case, MEMORY, cost.mib_above_idle),
        }
    }
    let case = format!("10,000 / 1,000 {things}");
    table.at_most(&case, "time", large.seconds / small.seconds, MOST_TIME_FOR_TENFOLD);
    table.at_most(&case, "broker's CPU time", large.cpu_seconds / small.cpu_seconds, MOST_TIME_FOR_TENFOLD);
    table.at_most(&case, "memory above idle", large.mib_above_idle / small.mib_above_idle, 10.0);
    Ok(())
}

/// One request creates them all, one writes to all, and one reads all, before a restart and after it.
fn use_partitions(count: usize) -> Result<Cost> {
    let mut run = Run::begin(FEW_OPEN_FILES)?;
    let topics = Vec::from_iter((0..count / PARTITIONS_PER_TOPIC as usize).map(|number| format!("topic-{number}")));
    let (mut client, batch) = (run.broker.connect(), batch(100, -1));
    ensure!(client.call(7, &creation(&topics, PARTITIONS_PER_TOPIC)).topics.iter().all(|topic| topic.error_code == 0));
    client.call(PRODUCE_VERSION, &production(&topics, 0..PARTITIONS_PER_TOPIC, &batch));
    let (everything, expected) = (fetching(&topics, 0..PARTITIONS_PER_TOPIC, 0), vec![batch.len(); count]);
    ensure!(client.fetch(&everything) == expected, "records are missing");
    run.restart()?;
    ensure!(run.broker.connect().fetch(&everything) == expected, "records are missing after the restart");
    run.end()
}

/// Each commits an offset and gets a member, and is asked for that offset after a restart.
fn use_groups(count: usize) -> Result<Cost> {
    let mut run = Run::begin(FEW_OPEN_FILES)?;
    let (mut client, groups) = (run.broker.connect(), (0..count).map(|number| format!("group-{number}")));
    ensure!(client.create_topic("orders", 1) == 0 && client.find_coordinator(0) == 0);
    for group in groups.clone() {
        ensure!(client.commit(&group, "orders", 0, "") == 0 && client.join(&group, vec![0; 64].into()) == 0);
    }
    run.restart()?;
    let mut client = run.broker.connect();
    for group in groups {
        ensure!(client.call(7, &offset_fetching(&group, "orders", 1)).topics[0].partitions[0].committed_offset == 1);
    }
    run.end()
}

/// Writes and reads one partition in batches of 100 kB. It also gives the median time of a restart, in seconds.
fn use_log(gigabytes: i64) -> Result<(Cost, f64)> {
    let mut run = Run::begin(FEW_OPEN_FILES)?;
    let (mut client, batch, batches) = (run.broker.connect(), batch(100_000, -1), gigabytes * 10_000);
    ensure!(client.create_topic("orders", 1) == 0);
    ensure!((0..batches).all(|_| client.produce("orders", 0..1, &batch) == 0));
    let mut offset = 0;
    while offset < batches {
        let read = client.fetch(&fetching(["orders"], 0..1, offset))[0] / batch.len();
        ensure!(read > 0, "nothing is at offset {offset}");
        offset += read as i64;
    }
    let mut restarts = Vec::new();
    for _ in 0..RESTARTS {
        let start = Instant::now();
        run.restart()?;
        ensure!(run.broker.connect().fetch(&fetching(["orders"], 0..1, batches - 1)) == [batch.len()]);
        restarts.push(start.elapsed());
    }
    restarts.sort();
    Ok((run.end()?, restarts[RESTARTS / 2].as_secs_f64()))
}

impl Run {
    fn begin(limit: &'static str) -> Result<Self> {
        let broker = Broker::launch(limit)?;
        Ok(Self { idle_mib: broker.resident_mib()?, start: Instant::now(), cost: Cost::default(), broker })
    }

    fn restart(&mut self) -> Result<()> {
        self.take_stock()?;
        self.broker.restart()
    }

    fn end(mut self) -> Result<Cost> {
        self.take_stock()?;
        Ok(Cost { seconds: self.start.elapsed().as_secs_f64(), ..self.cost })
    }

    fn take_stock(&mut self) -> Result<()> {
        self.cost.cpu_seconds += self.broker.cpu_seconds()?;
        self.cost.mib_above_idle = self.cost.mib_above_idle.max(self.broker.peak_resident_mib()? - self.idle_mib);
        Ok(())
    }
}
