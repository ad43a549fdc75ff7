//! Ottla beside its peers, under the same client. `docs/performance.md` gives the method.
//!
//! `cargo bench --bench comparison [-- HEAT...]` runs all heats, or the named ones.

mod broker;
mod chart;
mod client;
mod floor;
mod heats;
mod java;
mod peers;
mod report;
mod targets;
mod typical;
mod usage;
mod workloads;

use std::process::ExitCode;

use anyhow::{Result, ensure};

use heats::HEATS;
use report::Report;

const CHART: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/performance.svg");

fn main() -> Result<ExitCode> {
    let (flags, names): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|argument| argument.starts_with("--"));
    if flags.iter().any(|flag| flag == floor::FLAG) {
        return floor::serve();
    }
    // `cargo test --all-targets` runs this program too, but without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(ExitCode::SUCCESS);
    }
    let known: Vec<_> = HEATS.iter().map(|heat| heat.name).collect();
    ensure!(names.iter().all(|name| known.contains(&name.as_str())), "the heats are {}", known.join(", "));

    peers::evict_program()?;
    let mut report = Report::begin()?;
    for heat in HEATS.iter().filter(|heat| names.is_empty() || names.iter().any(|name| name == heat.name)) {
        report.tables.push(heat.run()?);
    }
    print!("{report}");
    if names.is_empty() {
        chart::draw(&report, CHART.as_ref())?;
        eprintln!("the chart is in {CHART}");
    }
    Ok(if report.meets_all_targets() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
