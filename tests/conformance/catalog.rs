//! The scenario files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::harness::names;
use crate::harness::session::{Definitions, Session};
use crate::harness::syntax::{self, Line};
use crate::harness::target::{Setup, Target};
use crate::release::KafkaVersion;

pub const ROOT: &str = "tests/conformance";
/// A file with this name holds definitions for the scenarios in its directory and its subdirectories.
const PRELUDE: &str = "prelude";

pub struct Scenario {
    /// The file's path without its extension, such as `records/produce`.
    pub file: String,
    pub title: String,
    pub setup: Setup,
    /// The releases that it runs on.
    pub releases: Vec<KafkaVersion>,
    /// Whether the scenario needs a fresh cluster to itself.
    pub needs_own_cluster: bool,
    steps: Vec<Line>,
    definitions: Arc<Definitions>,
}

impl Scenario {
    pub fn name(&self) -> String {
        format!("{}: {}", self.file, self.title)
    }

    /// The prefix that `@` expands to in this scenario.
    pub fn prefix(&self) -> String {
        names::prefix(&self.name())
    }

    pub fn deletes_topics(&self) -> bool {
        self.steps.iter().any(deletes_topics)
    }

    /// Runs the scenario and returns its trace. An error includes the trace up to the failure.
    pub fn run(&self, target: &dyn Target) -> Result<String> {
        prepare(target, &self.setup, self.needs_own_cluster)?;
        let mut session = Session::new(&self.name(), target, &self.definitions);
        session.is_secured = self.setup.is_secured;
        match session.run(&self.steps) {
            Ok(_) => Ok(session.trace),
            Err(error) => bail!("{}\n{ROOT}/scenarios/{}.txt, {error:#}", session.trace, self.file),
        }
    }
}

fn deletes_topics(line: &Line) -> bool {
    line.text.split(' ').any(|word| matches!(word, "delete" | "DeleteTopics"))
        || line.children.iter().any(deletes_topics)
}

/// Brings a cluster to the state in which scenarios start. On a shared Kafka, whichever scenario ran first would create
/// `__consumer_offsets`. So it is created beforehand, on Ottla too.
pub fn prepare(target: &dyn Target, setup: &Setup, needs_own_cluster: bool) -> Result<()> {
    let offsets_topic = if needs_own_cluster { "" } else { "FindCoordinator v3 key=any until error_code=NONE" };
    // Use up producer id 0, which cannot be told apart from a field's default value in a response.
    let first_producer = "InitProducerId v0 transactional_id=null until error_code=NONE";
    let steps = format!("{offsets_topic}\n{}\n{first_producer}", target.warm_up());
    let definitions = Definitions::new();
    let mut session = Session::new("", target, &definitions);
    session.is_secured = setup.is_secured;
    session.run(&syntax::lines(&steps)?).map(drop)
}

/// Lists the files under `scenarios` or `recordings`, sorted.
pub fn files(tree: &str) -> Result<Vec<String>> {
    let root = Path::new(ROOT).join(tree);
    let mut names = Vec::new();
    let mut dirs = vec![root.clone()];
    while let Some(dir) = dirs.pop() {
        for entry in dir.read_dir().with_context(|| format!("listing {}", dir.display()))? {
            match entry?.path() {
                path if path.is_dir() => dirs.push(path),
                path if path.file_stem() == Some(PRELUDE.as_ref()) => {}
                path => names.push(path.strip_prefix(&root)?.with_extension("").to_string_lossy().replace('\\', "/")),
            }
        }
    }
    names.sort();
    Ok(names)
}

pub fn scenarios(file: &str) -> Result<Vec<Scenario>> {
    let definitions = Arc::new(definitions(file)?);
    let mut scenarios: Vec<Scenario> = Vec::new();
    for line in read_lines(&path("scenarios", file))?.iter().filter(|line| line.after("define").is_none()) {
        let place = || format!("{file}, line {}", line.number);
        let title = line.after("scenario").with_context(|| format!("{}: expected `scenario` or `define`", place()))?;
        ensure!(scenarios.iter().all(|earlier| earlier.title != title), "{}: that title is taken", place());
        let mut scenario = Scenario {
            file: file.to_owned(),
            title: title.to_owned(),
            setup: Setup { brokers: 1, is_secured: false, properties: Vec::new() },
            releases: KafkaVersion::ALL.into(),
            needs_own_cluster: false,
            steps: Vec::new(),
            definitions: definitions.clone(),
        };
        line.children.iter().try_for_each(|line| add_line(&mut scenario, line)).with_context(place)?;
        ensure!(!scenario.steps.is_empty(), "{}: the scenario has no steps", place());
        scenario.setup.properties.sort();
        scenarios.push(scenario);
    }
    Ok(scenarios)
}

fn add_line(scenario: &mut Scenario, line: &Line) -> Result<()> {
    if let Some(property) = line.after("set") {
        let (key, value) = property.split_once('=').context("expected `set KEY=VALUE`")?;
        scenario.setup.properties.push((key.to_owned(), value.to_owned()));
    } else if let Some(count) = line.after("brokers") {
        scenario.setup.brokers = count.parse()?;
    } else if let Some(list) = line.after("releases") {
        scenario.releases = releases(list)?;
    } else if line.text == "secured" {
        scenario.setup.is_secured = true;
    } else if line.text == "alone" {
        scenario.needs_own_cluster = true;
    } else {
        scenario.steps.push(line.clone());
    }
    Ok(())
}

/// Returns the definitions that a file can use: those of the preludes above it, then its own.
pub fn definitions(file: &str) -> Result<Definitions> {
    let mut sources: Vec<_> = Path::new(file).ancestors().skip(1).map(|dir| dir.join(PRELUDE)).collect();
    sources.reverse();
    sources.push(file.into());
    let mut definitions = Definitions::new();
    for source in sources.iter().map(|source| path("scenarios", &source.to_string_lossy())).filter(|path| path.exists())
    {
        for line in read_lines(&source)? {
            let name = line.after("define").and_then(|rest| rest.split(' ').next()).map(str::to_owned);
            definitions.extend(name.map(|name| (name, line)));
        }
    }
    Ok(definitions)
}

/// Parses a list such as `4.1 4.4`.
pub fn releases(list: &str) -> Result<Vec<KafkaVersion>> {
    list.split(' ').map(|release| Ok(release.parse()?)).collect()
}

fn read_lines(path: &Path) -> Result<Vec<Line>> {
    syntax::lines(&std::fs::read_to_string(path)?).with_context(|| path.display().to_string())
}

pub fn path(tree: &str, file: &str) -> PathBuf {
    Path::new(ROOT).join(tree).join(format!("{file}.txt"))
}
