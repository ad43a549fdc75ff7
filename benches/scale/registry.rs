//! What the schema registry adds to the start, and how its time and memory grow with the number of schemas.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use ureq::Agent;

use crate::Table;
use crate::broker::Broker;

const OPEN_FILES: &str = "-n 1024";
const STARTS: usize = 101;
const RESTARTS: usize = 9;
const MAX_START_RATIO: f64 = 1.2;
const VERSIONS_PER_SUBJECT: usize = 10;

/// What a registry with some number of schemas costs.
struct Cost {
    registration_ms: f64,
    restart_ms: f64,
    /// After a restart: peak resident memory, less that of an empty registry.
    mib_above_idle: f64,
}

pub fn all(table: &mut Table) -> Result<()> {
    // The two alternate, so that a change in the machine's load affects both.
    let (mut without, mut with) = (Vec::new(), Vec::new());
    for _ in 0..STARTS {
        without.push(time_to_start("")?);
        with.push(time_to_start("--registry")?);
    }
    let (without, with) = (median(without), median(with));
    table.report("without the registry", "start (ms)", without);
    table.report("with the registry", "start (ms)", with);
    table.at_most("with / without the registry", "start", with / without, MAX_START_RATIO);

    let (small, large) = (use_schemas(1000)?, use_schemas(10_000)?);
    for (case, cost) in [("1,000 schemas", &small), ("10,000 schemas", &large)] {
        table.report(case, "one registration (ms)", cost.registration_ms);
        table.report(case, "restart (ms)", cost.restart_ms);
        table.report(case, "memory above idle (MiB)", cost.mib_above_idle);
    }
    let case = "10,000 / 1,000 schemas";
    table.at_most(case, "one registration", large.registration_ms / small.registration_ms, 1.5);
    table.at_most(case, "restart", large.restart_ms / small.restart_ms, 10.0);
    table.at_most(case, "memory above idle", large.mib_above_idle / small.mib_above_idle, 10.0);
    Ok(())
}

/// Returns the milliseconds from the launch until a first Kafka request has been answered.
fn time_to_start(flags: &'static str) -> Result<f64> {
    let start = Instant::now();
    let broker = Broker::launch_with(OPEN_FILES, flags)?;
    ensure!(broker.connect().is_served());
    Ok(milliseconds_since(start))
}

/// Registers the schemas. Each restart then lasts until the last of them has been read.
fn use_schemas(count: usize) -> Result<Cost> {
    let agent = Agent::from(Agent::config_builder().proxy(None).build());
    let mut broker = Broker::launch_with(OPEN_FILES, "--registry")?;
    agent.get(format!("{}/subjects", broker.registry)).call()?;
    let idle_mib = broker.resident_mib()?;
    let mut registrations = Vec::new();
    for number in 0..count {
        let url = format!("{}/subjects/topic-{}-value/versions", broker.registry, number / VERSIONS_PER_SUBJECT);
        let request = json!({ "schema": schema(number).to_string() });
        let start = Instant::now();
        let answer: Value = agent.post(url).send_json(request)?.body_mut().read_json()?;
        registrations.push(milliseconds_since(start));
        ensure!(answer["id"] == number + 1, "the registry answered {answer}");
    }
    let (mut restarts, mut peaks) = (Vec::new(), Vec::new());
    for _ in 0..RESTARTS {
        let start = Instant::now();
        broker.restart()?;
        agent.get(format!("{}/schemas/ids/{count}", broker.registry)).call()?;
        restarts.push(milliseconds_since(start));
        peaks.push(broker.peak_resident_mib()?);
    }
    Ok(Cost {
        registration_ms: median(registrations.split_off(count - 500)),
        restart_ms: median(restarts),
        mib_above_idle: median(peaks) - idle_mib,
    })
}

/// An Avro record of about 1 kB. Each version of a subject has one more field.
fn schema(number: usize) -> Value {
    let field = |index| json!({ "name": format!("field_{index}"), "type": ["null", "string"], "default": null });
    let fields = Vec::from_iter((0..12 + number % VERSIONS_PER_SUBJECT).map(field));
    json!({ "type": "record", "name": format!("Event{}", number / VERSIONS_PER_SUBJECT), "fields": fields })
}

fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
