//! Samples, and the Markdown tables that show their medians and hold them against the targets.

use std::collections::BTreeMap;
use std::{fmt, fs, iter};

use anyhow::Result;

use crate::peers::PEERS;
use crate::targets::{Bound, TARGETS, Target};
use crate::workloads::Figure;

#[derive(Default)]
pub struct Report {
    machine: String,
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
        Ok(Self { machine: format!("{cores} cores ({model}), load average {load} at the start"), ..Self::default() })
    }

    pub fn add(&mut self, figure: Figure, peer: &'static str, value: f64) {
        if !self.figures.contains(&figure) {
            self.figures.push(figure);
        }
        self.samples.entry((figure, peer)).or_default().push(value);
    }

    pub fn meets_all_targets(&self) -> bool {
        TARGETS.iter().all(|target| self.meets(target))
    }

    fn meets(&self, target: &Target) -> bool {
        match target.bound {
            Bound::AtMost(bound) => self.ratio(target) <= bound,
            Bound::AtLeast(bound) => self.ratio(target) >= bound,
        }
    }

    fn ratio(&self, target: &Target) -> f64 {
        let median = |peer| percentile(&self.samples[&(target.figure, peer)], 50);
        median(target.subject) / median(target.baseline)
    }

    fn figure_row(&self, figure: Figure) -> Vec<String> {
        let cell = |peer| self.samples.get(&(figure, peer)).map(|samples| summary(samples)).unwrap_or_default();
        iter::once(format!("{} ({})", figure.name, figure.unit))
            .chain(PEERS.iter().map(|peer| cell(peer.name)))
            .collect()
    }

    fn target_row(&self, target: &Target) -> Vec<String> {
        let bound = match target.bound {
            Bound::AtMost(bound) => format!("at most {}", fraction(bound)),
            Bound::AtLeast(bound) => format!("at least {}", fraction(bound)),
        };
        let peers = format!("{} / {}", target.subject, target.baseline);
        let verdict = if self.meets(target) { "met" } else { "MISSED" };
        vec![target.figure.name.into(), peers, fraction(self.ratio(target)), format!("{bound}: {verdict}")]
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "\n{}", self.machine)?;
        let heading = iter::once("median (range)").chain(PEERS.iter().map(|peer| peer.name));
        write_table(out, heading, self.figures.iter().map(|&figure| self.figure_row(figure)))?;
        write_table(out, ["figure", "of", "ratio", "target"], TARGETS.iter().map(|target| self.target_row(target)))
    }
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

fn number(value: f64) -> String {
    match value {
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

fn fraction(value: f64) -> String {
    if value > 0.0 && value <= 0.1 { format!("1/{:.0}", value.recip()) } else { format!("{value:.2}") }
}
