//! Samples, their medians, the targets, and the Markdown table that shows them.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;

use anyhow::Result;

use crate::peers::{KAFKA, OTTLA, PEERS};

#[derive(Clone, Copy, PartialEq)]
pub struct Figure {
    name: &'static str,
    unit: &'static str,
    target: Option<Target>,
}

impl Figure {
    pub fn new(name: &'static str, unit: &'static str) -> Self {
        Self { name, unit, target: None }
    }

    pub fn with_target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }
}

/// A bound on Ottla's figure, as a multiple of the named peer's.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    AtMost(f64, &'static str),
    AtLeast(f64, &'static str),
}

#[derive(Default)]
pub struct Report {
    machine: String,
    rows: Vec<Row>,
}

impl Report {
    pub fn begin() -> Result<Self> {
        let cpus = fs::read_to_string("/proc/cpuinfo")?;
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name\t: ")).unwrap_or("unnamed");
        let (cores, load) = (std::thread::available_parallelism()?, fs::read_to_string("/proc/loadavg")?);
        let load = load.split(' ').next().unwrap_or_default();
        Ok(Self { machine: format!("{cores} cores ({model}), load average {load} at the start"), rows: Vec::new() })
    }

    pub fn add(&mut self, figure: Figure, peer: &'static str, value: f64) {
        match self.rows.iter_mut().find(|row| row.figure == figure) {
            Some(row) => row.samples.entry(peer).or_default().push(value),
            None => self.rows.push(Row { figure, samples: BTreeMap::from([(peer, vec![value])]) }),
        }
    }

    pub fn meets_all_targets(&self) -> bool {
        self.rows.iter().all(Row::meets_target)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let peers = PEERS.iter().map(|peer| peer.name);
        let heading = ["median (range)"].into_iter().chain(peers).chain(["Ottla / Kafka", "target"]);
        let mut lines = vec![heading.map(String::from).collect::<Vec<_>>()];
        lines.extend(self.rows.iter().map(Row::cells));
        let width = |column: usize| lines.iter().map(|cells| cells[column].len()).max().unwrap_or_default();
        let widths: Vec<_> = (0..lines[0].len()).map(width).collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());

        writeln!(out, "\n{}\n", self.machine)?;
        for cells in lines {
            cells.iter().zip(&widths).try_for_each(|(cell, &width)| write!(out, "| {cell:width$} "))?;
            writeln!(out, "|")?;
        }
        Ok(())
    }
}

struct Row {
    figure: Figure,
    samples: BTreeMap<&'static str, Vec<f64>>,
}

impl Row {
    fn cells(&self) -> Vec<String> {
        let mut cells = vec![format!("{} ({})", self.figure.name, self.figure.unit)];
        cells.extend(PEERS.iter().map(|peer| summary(&self.samples[peer.name])));
        cells.push(ratio(self.ratio_to(KAFKA)));
        let verdict = if self.meets_target() { "met" } else { "MISSED" };
        cells.push(match self.figure.target {
            Some(Target::AtMost(bound, peer)) => format!("<= {} of {peer}: {verdict}", ratio(bound)),
            Some(Target::AtLeast(bound, peer)) => format!(">= {} of {peer}: {verdict}", ratio(bound)),
            None => String::new(),
        });
        cells
    }

    fn meets_target(&self) -> bool {
        self.figure.target.is_none_or(|target| match target {
            Target::AtMost(bound, peer) => self.ratio_to(peer) <= bound,
            Target::AtLeast(bound, peer) => self.ratio_to(peer) >= bound,
        })
    }

    fn ratio_to(&self, peer: &str) -> f64 {
        percentile(&self.samples[OTTLA], 50) / percentile(&self.samples[peer], 50)
    }
}

/// The sample that `percent` of the others do not exceed.
pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) * percent / 100]
}

fn summary(samples: &[f64]) -> String {
    let [least, median, most] = [0, 50, 100].map(|percent| number(percentile(samples, percent)));
    if samples.len() == 1 { median } else { format!("{median} ({least} to {most})") }
}

fn number(value: f64) -> String {
    match value {
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

fn ratio(value: f64) -> String {
    if value > 0.0 && value <= 0.1 { format!("1/{:.0}", value.recip()) } else { format!("{value:.2}") }
}
