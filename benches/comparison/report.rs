//! Samples, and the Markdown tables that show their medians and hold them against the targets.

use std::collections::BTreeMap;
use std::{fmt, fs, iter};

use anyhow::Result;

use crate::targets::{Bound, TARGETS, Target};
use crate::workloads::Figure;

pub struct Report {
    machine: String,
    pub tables: Vec<Table>,
}

/// The samples of one heat.
#[derive(Default)]
pub struct Table {
    peers: Vec<&'static str>,
    /// In the order in which they were first measured.
    figures: Vec<Figure>,
    samples: BTreeMap<(Figure, &'static str), Vec<f64>>,
}

impl Report {
    pub fn begin() -> Result<Self> {
        let cpus = fs::read_to_string("/proc/cpuinfo")?;
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name\t: ")).unwrap_or("unnamed");
        let (cores, load) = (std::thread::available_parallelism()?, fs::read_to_string("/proc/loadavg")?);
        let load = load.split(' ').next().unwrap_or_default();
        Ok(Self { machine: format!("{cores} cores ({model}), load average {load} at the start"), tables: Vec::new() })
    }

    pub fn meets_all_targets(&self) -> bool {
        self.ratios().all(|(target, ratio)| target.bound.holds(ratio))
    }

    pub fn median(&self, figure: Figure, peer: &'static str) -> Option<f64> {
        self.tables.iter().find_map(|table| table.samples.get(&(figure, peer))).map(|samples| percentile(samples, 50))
    }

    /// For the targets of the heats that were run.
    fn ratios(&self) -> impl Iterator<Item = (&Target, f64)> {
        TARGETS.iter().filter_map(|target| {
            let subject = self.median(target.figure, target.subject)?;
            Some((target, subject / self.median(target.figure, target.baseline).unwrap_or(f64::NAN)))
        })
    }
}

impl Table {
    pub fn of(peers: impl Iterator<Item = &'static str>) -> Self {
        Self { peers: peers.collect(), ..Self::default() }
    }

    pub fn add(&mut self, figure: Figure, peer: &'static str, value: f64) {
        if !self.figures.contains(&figure) {
            self.figures.push(figure);
        }
        self.samples.entry((figure, peer)).or_default().push(value);
    }

    fn row(&self, figure: Figure) -> Vec<String> {
        let cell = |peer| self.samples.get(&(figure, peer)).map(|samples| summary(samples)).unwrap_or_default();
        iter::once(figure.to_string()).chain(self.peers.iter().copied().map(cell)).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "\n{}", self.machine)?;
        for table in &self.tables {
            let heading = iter::once("median (range)").chain(table.peers.iter().copied());
            write_table(out, heading, table.figures.iter().map(|&figure| table.row(figure)))?;
        }
        write_table(out, ["figure", "of", "ratio", "target"], self.ratios().map(target_row))
    }
}

fn target_row((target, ratio): (&Target, f64)) -> Vec<String> {
    let bound = match target.bound {
        Bound::AtMost(bound) => format!("at most {}", fraction(bound)),
        Bound::AtLeast(bound) => format!("at least {}", fraction(bound)),
    };
    let peers = format!("{} / {}", target.subject, target.baseline);
    let verdict = if target.bound.holds(ratio) { "met" } else { "MISSED" };
    vec![target.figure.name.into(), peers, fraction(ratio), format!("{bound}: {verdict}")]
}

fn write_table(
    out: &mut fmt::Formatter,
    heading: impl IntoIterator<Item = &'static str>,
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let mut lines: Vec<Vec<_>> = iter::once(heading.into_iter().map(String::from).collect()).chain(rows).collect();
    let width = |column: usize| lines.iter().map(|cells| cells[column].len()).max().unwrap_or_default();
    let widths: Vec<_> = (0..lines[0].len()).map(width).collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    writeln!(out)?;
    for cells in lines {
        cells.iter().zip(&widths).try_for_each(|(cell, &width)| write!(out, "| {cell:width$} "))?;
        writeln!(out, "|")?;
    }
    Ok(())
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

pub fn number(value: f64) -> String {
    match value {
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

fn fraction(value: f64) -> String {
    if value > 0.0 && value <= 0.1 { format!("1/{:.0}", value.recip()) } else { format!("{value:.2}") }
}
