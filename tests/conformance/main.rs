//! Conformance tests: Ottla must respond as Apache Kafka did in the recordings. `docs/conformance.md` explains how to
//! write, record and replay a scenario.

mod catalog;
mod generator;
mod harness;
mod record;
mod recording;
/// Ottla's table of releases says which versions a scenario sends. Kafka's recorded answers to ApiVersions check that table.
#[path = "../../src/release/mod.rs"]
#[allow(dead_code)]
mod release;
mod replay;

use std::process::ExitCode;

use anyhow::Result;

/// Scenarios mostly wait, so more of them run at once than there are cores.
const REPLAYS_AT_ONCE: usize = 8;

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first() {
        Some((flag, _)) if flag == "--record" => {
            record::record(&clap::Parser::parse_from(&arguments)).map(|()| ExitCode::SUCCESS)
        }
        Some((flag, _)) if flag == "--generate" => generator::generate(&clap::Parser::parse_from(&arguments)),
        _ => {
            let mut arguments = libtest_mimic::Arguments::from_args();
            arguments.test_threads.get_or_insert(REPLAYS_AT_ONCE);
            Ok(libtest_mimic::run(&arguments, replay::trials()?).exit_code())
        }
    }
}
