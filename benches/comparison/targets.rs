//! What the figures must come to.

use crate::peers::{KAFKA, OTTLA, OTTLA_OF_THREE};
use crate::workloads::{
    CONSUME, FIRST_RECORD, Figure, IDLE_MEMORY, PEAK_MEMORY, PRODUCE, ROUND_TRIP_P99, SMALL_TRANSACTIONS, START,
};
use Bound::{AtLeast, AtMost};

pub const TARGETS: &[Target] = &[
    target(FIRST_RECORD, OTTLA, AtMost(1.0 / 100.0), KAFKA),
    target(START, OTTLA, AtMost(1.0 / 100.0), KAFKA),
    target(IDLE_MEMORY, OTTLA, AtMost(1.0 / 20.0), KAFKA),
    target(PEAK_MEMORY, OTTLA, AtMost(1.0 / 10.0), KAFKA),
    target(PRODUCE, OTTLA, AtLeast(1.0), KAFKA),
    target(CONSUME, OTTLA, AtLeast(1.0), KAFKA),
    target(ROUND_TRIP_P99, OTTLA, AtMost(1.0), KAFKA),
    target(SMALL_TRANSACTIONS, OTTLA, AtLeast(2.0), KAFKA),
    target(FIRST_RECORD, OTTLA_OF_THREE, AtMost(2.0), OTTLA),
    target(IDLE_MEMORY, OTTLA_OF_THREE, AtMost(1.5), OTTLA),
];

/// A bound on the ratio of two peers' medians.
pub struct Target {
    pub figure: Figure,
    pub subject: &'static str,
    pub bound: Bound,
    pub baseline: &'static str,
}

#[derive(Clone, Copy)]
pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

const fn target(figure: Figure, subject: &'static str, bound: Bound, baseline: &'static str) -> Target {
    Target { figure, subject, bound, baseline }
}
