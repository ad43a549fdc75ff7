//! `cargo bench --bench scale`: Ottla under many partitions, groups, connections, schemas and gigabytes, and among clients that
//! misbehave. `docs/limits.md` gives the method. Arguments after `--` choose among the [`SCENARIOS`].

mod broker;
#[allow(dead_code)]
#[path = "../../tests/clients/support/connection.rs"]
mod connection;
mod growth;
mod misbehaviour;
mod registry;
#[allow(dead_code)]
#[path = "../../tests/clients/support/requests.rs"]
mod requests;
#[path = "../comparison/usage.rs"]
mod usage;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use connection::Connection;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// How long any one request may take.
const TIMEOUT: Duration = Duration::from_secs(120);

type Scenario = fn(&mut Table) -> Result<()>;

const SCENARIOS: [(&str, Scenario); 6] = [
    ("partitions", growth::partitions),
    ("groups", growth::groups),
    ("connections", growth::connections),
    ("log", growth::log),
    ("registry", registry::all),
    ("misbehaviour", misbehaviour::all),
];

fn main() -> Result<ExitCode> {
    let (flags, chosen): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // Only `cargo bench` passes this flag. `cargo test --all-targets` runs this program too, and must measure nothing.
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(ExitCode::SUCCESS);
    }
    let names = SCENARIOS.map(|(name, _)| name);
    ensure!(chosen.iter().all(|word| names.contains(&word.as_str())), "choose among {}", names.join(", "));
    let open_files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files })?;

    let mut table = Table::begin();
    for (_, scenario) in
        SCENARIOS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name))
    {
        scenario(&mut table)?;
    }
    Ok(if table.has_miss { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// A Markdown table, whose rows are printed as they are measured.
struct Table {
    has_miss: bool,
}

impl Table {
    fn begin() -> Self {
        println!("| Case | Figure | Measured | Target |\n|---|---|---|---|");
        Self { has_miss: false }
    }

    /// Prints a measurement that has no target.
    fn report(&self, case: &str, metric: &str, value: f64) {
        println!("| {case} | {metric} | {value:.2} | |");
    }

    /// Prints a measurement, and whether it meets its target.
    fn at_most(&mut self, case: &str, metric: &str, value: f64, target: f64) {
        let is_met = value <= target;
        self.has_miss |= !is_met;
        println!("| {case} | {metric} | {value:.2} | at most {target:.1}: {} |", if is_met { "met" } else { "MISSED" });
    }
}
