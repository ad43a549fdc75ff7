//! The tests: each scenario on a fresh Ottla, against Kafka's recording.

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;

use crate::catalog::{self, ROOT, Scenario};
use crate::harness::kafka::Setup;
use crate::harness::session::Target;

pub fn trials() -> Result<Vec<Trial>> {
    let mut trials = vec![trial("every recording has its scenario".into(), every_recording_has_its_scenario)];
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
    let ottla = start_ottla(&scenario.setup)?;
    let trace = scenario.run(Target { bootstrap: &ottla.bootstrap_servers(), is_kafka: false })?;
    ensure!(trace == recorded, "{}", difference(&recorded, &trace));
    Ok(())
}

pub fn start_ottla(setup: &Setup) -> Result<Ottla> {
    let _ = setup;
    Ok(Ottla(std::env::var("OTTLA_BOOTSTRAP").context("set OTTLA_BOOTSTRAP to the address of a running Ottla")?))
}

pub struct Ottla(String);

impl Ottla {
    pub fn bootstrap_servers(&self) -> String {
        self.0.clone()
    }
}

pub fn difference(kafka: &str, ottla: &str) -> String {
    similar::TextDiff::from_lines(kafka, ottla).unified_diff().context_radius(6).header("Kafka", "Ottla").to_string()
}

/// Takes the APIs that Ottla is known to lack out of Kafka's answers to ApiVersions.
pub fn without_absent_apis(trace: &str) -> Result<String> {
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
