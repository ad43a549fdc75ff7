//! `cargo bench`: Ottla beside its peers, under the same client. `docs/performance.md` gives the method.
//!
//! The brokers take turns within each round, so that the machine's noise falls on all alike.

mod broker;
mod client;
mod peers;
mod report;
mod targets;
mod workloads;

use std::process::ExitCode;

use anyhow::{Context, Result};

use broker::Broker;
use peers::PEERS;
use report::Report;
use workloads::Workload;

const LAUNCHES: usize = 5;
/// Enough for the JVM to compile Kafka's hot paths.
const WARM_UP_ROUNDS: usize = 2;
const ROUNDS: usize = 5;

fn main() -> Result<ExitCode> {
    // `cargo test --all-targets` runs this program too, but without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(ExitCode::SUCCESS);
    }
    let mut report = Report::begin()?;
    let mut brokers = Vec::new();
    for launch in 1..=LAUNCHES {
        eprintln!("launch {launch} of {LAUNCHES}");
        brokers.clear();
        for peer in PEERS {
            let broker = Broker::launch(peer).with_context(|| format!("launching {}", peer.name))?;
            peer.at_launch.iter().try_for_each(|&workload| measure(&mut report, &broker, workload))?;
            brokers.push(broker);
        }
    }
    brokers.retain(|broker| !broker.peer.traffic.is_empty());
    run_rounds("warm-up round", WARM_UP_ROUNDS, &brokers, &mut Report::default())?;
    run_rounds("round", ROUNDS, &brokers, &mut report)?;
    for broker in &brokers {
        measure(&mut report, broker, workloads::peak_memory)?;
    }
    print!("{report}");
    Ok(if report.meets_all_targets() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run_rounds(label: &str, count: usize, brokers: &[Broker], report: &mut Report) -> Result<()> {
    for round in 1..=count {
        eprintln!("{label} {round} of {count}");
        for broker in brokers {
            broker.peer.traffic.iter().try_for_each(|&workload| measure(report, broker, workload))?;
        }
    }
    Ok(())
}

fn measure(report: &mut Report, broker: &Broker, workload: Workload) -> Result<()> {
    for (figure, value) in workload(broker).with_context(|| format!("measuring {}", broker.peer.name))? {
        report.add(figure, broker.peer.name, value);
    }
    Ok(())
}
