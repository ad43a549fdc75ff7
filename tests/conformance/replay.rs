//! Replays each scenario on a fresh Ottla, and compares its trace with Kafka's recording.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use ottla::Cluster;

use crate::catalog::{self, ROOT, Scenario};
use crate::harness::connection::Connection;
use crate::harness::layout::api_name;
use crate::harness::target::Ottla;
use crate::harness::value::Value;
use crate::recording::Recording;
use crate::release::KafkaVersion;

/// The name of a trial starts with its release.
pub fn trials() -> Result<Vec<Trial>> {
    let mut trials = vec![trial("every recording has its scenario".into(), every_recording_has_its_scenario)];
    for release in KafkaVersion::ALL {
        let name = format!("{release} every advertised version is in a recording");
        trials.push(trial(name, move || every_advertised_version_is_recorded(release)));
    }
    for file in catalog::files("scenarios")? {
        let recording = Recording::read(&file)?;
        for scenario in catalog::scenarios(&file)?.into_iter().map(Arc::new) {
            for &release in &scenario.releases {
                let (scenario, recorded) = (scenario.clone(), recording.trace(&scenario.title, release));
                trials.push(trial(format!("{release} {}", scenario.name()), move || {
                    replay(release, &scenario, recorded)
                }));
            }
        }
    }
    Ok(trials)
}

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || test().map_err(|error| format!("{error:#}").into()))
}

fn replay(release: KafkaVersion, scenario: &Scenario, recorded: Option<String>) -> Result<()> {
    let how = format!("cargo test --test conformance -- --record --missing {}", scenario.file);
    let recorded = without_absent_apis(&recorded.with_context(|| format!("not recorded yet: {how}"))?)?;
    let trace = scenario.run(&Ottla::start(release, &scenario.setup.serving(&[scenario.prefix()]))?)?;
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
        for (title, release) in Recording::read(&file)?.contents() {
            let exists =
                scenarios.iter().any(|scenario| scenario.title == title && scenario.releases.contains(&release));
            ensure!(exists, "{file} has no scenario {title:?} for {release}");
        }
    }
    Ok(())
}

/// Kafka 4 advertises Produce from version 0, but refuses versions 0 to 2. So only accepted versions need a recording.
fn every_advertised_version_is_recorded(release: KafkaVersion) -> Result<()> {
    let mut answered = BTreeSet::new();
    for file in catalog::files("recordings")? {
        let recording = Recording::read(&file)?;
        for trace in catalog::scenarios(&file)?.iter().filter_map(|scenario| recording.trace(&scenario.title, release))
        {
            answered.extend(trace.lines().filter_map(|line| Some(line.split_once(" {")?.0.trim().to_owned())));
        }
    }
    let ottla = Cluster::builder().kafka_version(release.name()).start()?;
    let answer = Connection::open(&ottla.bootstrap_servers(), Value::Null)?.call("ApiVersions", 0, &Value::of([]))?;
    let mut missing = Vec::new();
    for advertised in answer.at("api_keys")?.items() {
        let number = |field| anyhow::Ok(advertised.at(field)?.int()? as i16);
        let name = api_name(number("api_key")?).context("an unknown API key")?;
        let first = number("min_version")?.max(*release.api_versions(number("api_key")?).start());
        let versions = (first..=number("max_version")?).map(|version| format!("{name} v{version}"));
        missing.extend(versions.filter(|version| !answered.contains(version)));
    }
    ensure!(missing.is_empty(), "no recording has an answer to {}", missing.join(", "));
    Ok(())
}
