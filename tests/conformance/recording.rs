//! Kafka's recorded traces. `scenarios/X.txt` is recorded in `recordings/X.txt`, from every release.
//!
//! A scenario's section starts with `=== [RELEASE...] TITLE`. A line that all of those releases gave is stored once, as it
//! is. Any other starts with the releases that gave it, as in `3.9 4.1|`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use similar::{Algorithm, ChangeTag};

use crate::catalog;
use crate::release::KafkaVersion;

const HEADING: &str = "Recorded from Apache Kafka. Do not edit: see docs/conformance.md.\n";

/// The recording of one scenario file.
pub struct Recording {
    /// By the scenario's title.
    sections: BTreeMap<String, Section>,
}

#[derive(Default)]
struct Section {
    releases: Vec<KafkaVersion>,
    /// Each with the releases that gave it.
    lines: Vec<(Vec<KafkaVersion>, String)>,
}

impl Recording {
    /// It is empty if the file has not been recorded.
    pub fn read(file: &str) -> Result<Self> {
        let path = catalog::path("recordings", file);
        let text = if path.exists() { std::fs::read_to_string(&path)?.replace("\r\n", "\n") } else { String::new() };
        let sections = text.split("\n=== ").skip(1).map(Section::parse);
        Ok(Self { sections: sections.collect::<Result<_>>().with_context(|| path.display().to_string())? })
    }

    /// Returns the title and the release of each trace.
    pub fn contents(&self) -> impl Iterator<Item = (&str, KafkaVersion)> {
        self.sections.iter().flat_map(|(title, section)| section.releases.iter().map(|release| (&**title, *release)))
    }

    pub fn trace(&self, title: &str, release: KafkaVersion) -> Option<String> {
        self.sections.get(title)?.trace(release)
    }

    /// Replaces one release's trace of a scenario, and keeps those of the others.
    pub fn insert(&mut self, title: &str, release: KafkaVersion, trace: &str) {
        let section = self.sections.entry(title.to_owned()).or_default();
        *section = Section::merge(|other| if other == release { Some(trace.to_owned()) } else { section.trace(other) });
    }

    /// Writes the sections in the order of the file's scenarios, without the traces that those no longer have.
    pub fn write(&self, file: &str) -> Result<()> {
        let mut text = HEADING.to_owned();
        for scenario in catalog::scenarios(file)? {
            let Some(section) = self.sections.get(&scenario.title) else { continue };
            if section.releases.iter().all(|release| scenario.releases.contains(release)) {
                section.print(&scenario.title, &mut text);
            } else {
                Section::merge(|release| section.trace(release).filter(|_| scenario.releases.contains(&release)))
                    .print(&scenario.title, &mut text);
            }
        }
        let path = catalog::path("recordings", file);
        std::fs::create_dir_all(path.parent().context("no directory")?)?;
        Ok(std::fs::write(path, text)?)
    }
}

impl Section {
    fn parse(text: &str) -> Result<(String, Self)> {
        let mut lines = text.lines();
        let heading = lines.next().unwrap_or_default();
        let parts = heading.strip_prefix('[').and_then(|rest| rest.split_once("] "));
        let (releases, title) = parts.with_context(|| format!("no releases before the title {heading:?}"))?;
        let releases = catalog::releases(releases)?;
        let lines = lines.map(|line| match line.split_once('|').filter(|_| line.starts_with(char::is_numeric)) {
            Some((some, line)) => Ok((catalog::releases(some)?, line.to_owned())),
            None => Ok((releases.clone(), line.to_owned())),
        });
        let lines = lines.collect::<Result<_>>()?;
        Ok((title.to_owned(), Self { releases, lines }))
    }

    fn print(&self, title: &str, out: &mut String) {
        let list =
            |releases: &[KafkaVersion]| releases.iter().map(|release| release.name()).collect::<Vec<_>>().join(" ");
        *out += &format!("\n=== [{}] {title}\n", list(&self.releases));
        for (releases, line) in &self.lines {
            let mark = if *releases == self.releases { String::new() } else { list(releases) + "|" };
            *out += &format!("{mark}{line}\n");
        }
    }

    fn trace(&self, release: KafkaVersion) -> Option<String> {
        let lines = self.lines.iter().filter(|(releases, _)| releases.contains(&release));
        self.releases.contains(&release).then(|| lines.flat_map(|(_, line)| [line, "\n"]).collect())
    }

    /// The result depends on the traces alone, and not on the order in which they were recorded.
    fn merge(trace_of: impl Fn(KafkaVersion) -> Option<String>) -> Self {
        let mut section = Self::default();
        for release in KafkaVersion::ALL {
            trace_of(release).inspect(|trace| section.add(release, trace));
        }
        section
    }

    fn add(&mut self, release: KafkaVersion, trace: &str) {
        let old: Vec<&str> = self.lines.iter().map(|(_, line)| &**line).collect();
        let new: Vec<&str> = trace.lines().collect();
        let operations = similar::capture_diff_slices(Algorithm::Myers, &old, &new);
        let lines = operations.iter().flat_map(|operation| operation.iter_changes(&old, &new)).map(|change| {
            let mut releases = change.old_index().map(|index| self.lines[index].0.clone()).unwrap_or_default();
            releases.extend((change.tag() != ChangeTag::Delete).then_some(release));
            (releases, change.value().to_owned())
        });
        self.lines = lines.collect();
        self.releases.push(release);
    }
}
