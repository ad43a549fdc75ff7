//! Runs scenarios on Apache Kafka and records its responses. Nothing else writes a recording.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use crate::catalog::{self, Scenario};
use crate::harness::kafka::Kafka;
use crate::harness::target::Setup;
use crate::recording::Recording;
use crate::release::KafkaVersion;

const KAFKAS_AT_ONCE: usize = 2;
const SCENARIOS_AT_ONCE: usize = 12;

#[derive(clap::Parser)]
#[command(name = "--record", about = "Records Kafka's responses to the scenarios")]
pub struct Options {
    /// Record the scenarios whose `FILE: TITLE` contains one of these. The default is all
    filters: Vec<String>,
    /// The releases to record from. The default is all
    #[arg(long, value_name = "RELEASE", value_delimiter = ',')]
    kafka_version: Vec<KafkaVersion>,
    /// Leave out what has a recording from that release
    #[arg(long)]
    missing: bool,
}

/// Each trace is stored as soon as its scenario has ended. A scenario that fails keeps the recording that it had.
pub fn record(options: &Options) -> Result<()> {
    let mut scenarios = Vec::new();
    for file in catalog::files("scenarios")? {
        let recording = Recording::read(&file)?;
        for scenario in catalog::scenarios(&file)?.into_iter().filter(|scenario| options.selects(scenario)) {
            let mut releases = scenario.releases.clone();
            releases.retain(|release| options.kafka_version.is_empty() || options.kafka_version.contains(release));
            releases.retain(|release| !options.missing || recording.trace(&scenario.title, *release).is_none());
            scenarios.push((scenario, releases));
        }
    }
    ensure!(!scenarios.is_empty(), "no scenario matches {:?}", options.filters);
    let runs =
        scenarios.iter().flat_map(|(scenario, releases)| releases.iter().map(move |release| (scenario, *release)));
    let count = runs.clone().count();
    let failed = run_all(runs);
    println!("Recorded {} of {count} traces.", count - failed.len());
    ensure!(failed.is_empty(), "not recorded:\n{}", failed.join("\n"));
    Ok(())
}

impl Options {
    fn selects(&self, scenario: &Scenario) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| scenario.name().contains(filter))
    }
}

/// Runs the scenarios, sharing one Kafka among those with the same release and setup. Returns the names of those that failed.
fn run_all<'a>(runs: impl Iterator<Item = (&'a Scenario, KafkaVersion)>) -> Vec<String> {
    let mut sharing = BTreeMap::<_, (_, Vec<_>)>::new();
    for (scenario, release) in runs {
        let key = (scenario.needs_own_cluster.then(|| scenario.name()), &scenario.setup, release.name());
        sharing.entry(key).or_insert((release, Vec::new())).1.push(scenario);
    }
    let failed = Mutex::new(Vec::new());
    let fail = |release, scenario: &Scenario, error: &anyhow::Error| {
        let name = format!("{release} {}", scenario.name());
        eprintln!("=== {name}\n{error:#}\n");
        failed.lock().push(name);
    };
    in_parallel(KAFKAS_AT_ONCE, sharing.into_iter(), |((_, setup, _), (release, scenarios))| {
        match start(release, setup, &scenarios) {
            // When any topic is deleted, Kafka 3.9 drops every empty group that has no offsets, also those of other scenarios.
            Ok(kafka) => [true, false].into_iter().for_each(|deleting| {
                let scenarios = scenarios.iter().copied().filter(|scenario| scenario.deletes_topics() == deleting);
                in_parallel(SCENARIOS_AT_ONCE, scenarios, |scenario| {
                    if let Err(error) = scenario.run(&kafka).and_then(|trace| store(release, scenario, &trace)) {
                        fail(release, scenario, &error);
                    }
                });
            }),
            Err(error) => scenarios.iter().for_each(|scenario| fail(release, scenario, &error)),
        }
    });
    failed.into_inner()
}

fn start(release: KafkaVersion, setup: &Setup, scenarios: &[&Scenario]) -> Result<Kafka> {
    Kafka::start(release, &setup.serving(&scenarios.iter().map(|scenario| scenario.prefix()).collect::<Vec<_>>()))
}

fn store(release: KafkaVersion, scenario: &Scenario, trace: &str) -> Result<()> {
    // Other threads, and a recorder of another release, may be storing a trace in the same file.
    let lock = std::fs::File::open(catalog::path("scenarios", &scenario.file))?;
    lock.lock()?;
    let mut recording = Recording::read(&scenario.file)?;
    recording.insert(&scenario.title, release, trace);
    recording.write(&scenario.file)
}

pub fn in_parallel<T>(threads: usize, work: impl Iterator<Item = T> + Send, run: impl Fn(T) + Sync) {
    let work = Mutex::new(work);
    let next = || work.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| std::iter::from_fn(next).for_each(&run));
        }
    });
}
