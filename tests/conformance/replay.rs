//! Replays each scenario on a fresh Ottla, and compares its trace with Kafka's recording.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use ottla::Cluster;

use crate::catalog::{self, ROOT, Scenario};
use crate::harness::connection::Connection;
use crate::harness::layout::{Api, api_name};
use crate::harness::target::start_ottla;
use crate::harness::value::Value;

pub fn trials() -> Result<Vec<Trial>> {
    let mut trials = vec![
        trial("every recording has its scenario".into(), every_recording_has_its_scenario),
        trial("every advertised version is in a recording".into(), every_advertised_version_is_recorded),
    ];
    for file in catalog::files("scenarios")? {
        let mut recording = catalog::recording(&file)?;
        for scenario in catalog::scenarios(&file)? {
            let recorded = recording.remove(&scenario.title);
            trials.push(trial(scenario.name(), move || replay(&scenario, recorded)));
        }
    }
    Ok(trials)
}

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || test().map_err(|error| format!("{error:#}").into()))
}

fn replay(scenario: &Scenario, recorded: Option<String>) -> Result<()> {
    let how = format!("cargo test --test conformance -- --record {}", scenario.file);
    let recorded = without_absent_apis(&recorded.with_context(|| format!("not recorded yet: {how}"))?)?;
    let trace = scenario.run(&start_ottla(&scenario.setup.serving(&[scenario.prefix()]))?)?;
    ensure!(trace == recorded, "{}", difference(&recorded, &trace));
    Ok(())
}

pub fn difference(kafka: &str, ottla: &str) -> String {
    similar::TextDiff::from_lines(kafka, ottla).unified_diff().context_radius(6).header("Kafka", "Ottla").to_string()
}

/// Removes the APIs that Ottla is known to lack from Kafka's ApiVersions responses.
fn without_absent_apis(trace: &str) -> Result<String> {
    let list = std::fs::read_to_string(format!("{ROOT}/absent-apis.txt"))?;
    let is_absent = |line: &str| {
        let api = line.trim_start().strip_prefix("{api_key=").and_then(|rest| rest.split(' ').next());
        api.is_some_and(|api| list.lines().any(|absent| absent == api))
    };
    Ok(trace.split_inclusive('\n').filter(|line| !is_absent(line)).collect())
}

fn every_recording_has_its_scenario() -> Result<()> {
    let files = catalog::files("scenarios")?;
    for file in catalog::files("recordings")? {
        ensure!(files.contains(&file), "recordings/{file}.txt has no scenario file");
        let scenarios = catalog::scenarios(&file)?;
        for title in catalog::recording(&file)?.keys() {
            ensure!(scenarios.iter().any(|scenario| scenario.title == *title), "{file} has no scenario {title:?}");
        }
    }
    Ok(())
}

/// Produce is advertised from version 0, but versions 0 to 2 no longer exist. So only versions that exist need a
/// recording.
fn every_advertised_version_is_recorded() -> Result<()> {
    let mut answered = BTreeSet::new();
    for file in catalog::files("recordings")? {
        for trace in catalog::recording(&file)?.values() {
            answered.extend(trace.lines().filter_map(|line| Some(line.split_once(" {")?.0.trim().to_owned())));
        }
    }
    let ottla = Cluster::builder().start()?;
    let answer = Connection::open(&ottla.bootstrap_servers(), Value::Null)?.call("ApiVersions", 0, &Value::of([]))?;
    let mut missing = Vec::new();
    for advertised in answer.at("api_keys")?.items() {
        let number = |field| anyhow::Ok(advertised.at(field)?.int()? as i16);
        let name = api_name(number("api_key")?).context("an unknown API key")?;
        let first = number("min_version")?.max(*Api::named(name)?.versions_in_crate()?.start());
        let versions = (first..=number("max_version")?).map(|version| format!("{name} v{version}"));
        missing.extend(versions.filter(|version| !answered.contains(version)));
    }
    ensure!(missing.is_empty(), "no recording has an answer to {}", missing.join(", "));
    Ok(())
}
