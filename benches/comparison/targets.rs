//! What the figures must come to.

use crate::java;
use crate::peers::{
    FLOOR, KAFKA, KAFKA_OF_THREE, KFAKE_IN_MEMORY, KFAKE_ON_DISK, OTTLA, OTTLA_OF_THREE, OTTLA_WITH_10,
    OTTLA_WITH_1000, Peer,
};
use crate::workloads::{
    CONSUME, CONSUME_CPU, FIRST_RECORD, Figure, IDLE_CPU, IDLE_MEMORY, LZ4_CPU, MANY_PARTITIONS_CPU, PEAK_MEMORY,
    PRODUCE, PRODUCE_CPU, REPLICATED_CPU, ROUND_TRIP_P50, ROUND_TRIP_P99, SINGLE_RECORDS_CPU, SMALL_TRANSACTIONS,
    START, ZSTD_CPU,
};
use Bound::{AtLeast, AtMost};

pub const TARGETS: &[Target] = &[
    target(FIRST_RECORD, OTTLA, AtMost(1.0 / 300.0), KAFKA),
    target(FIRST_RECORD, OTTLA, AtMost(1.0), KFAKE_IN_MEMORY),
    target(FIRST_RECORD, OTTLA, AtMost(1.0), KFAKE_ON_DISK),
    target(FIRST_RECORD, OTTLA_OF_THREE, AtMost(2.0), OTTLA),
    target(START, OTTLA, AtMost(1.0 / 100.0), KAFKA),
    target(IDLE_MEMORY, OTTLA, AtMost(1.0 / 20.0), KAFKA),
    target(IDLE_MEMORY, OTTLA, AtMost(0.8), KFAKE_IN_MEMORY),
    target(IDLE_MEMORY, OTTLA_OF_THREE, AtMost(1.5), OTTLA),
    target(PEAK_MEMORY, OTTLA, AtMost(1.0 / 20.0), KAFKA),
    target(PRODUCE_CPU, OTTLA, AtMost(1.5), FLOOR),
    target(CONSUME_CPU, OTTLA, AtMost(0.7), KAFKA),
    target(PRODUCE, OTTLA, AtLeast(1.0), KAFKA),
    target(PRODUCE, OTTLA, AtLeast(1.0), KFAKE_ON_DISK),
    target(CONSUME, OTTLA, AtLeast(1.0), KAFKA),
    target(ROUND_TRIP_P50, OTTLA, AtMost(1.0), KFAKE_IN_MEMORY),
    target(ROUND_TRIP_P50, OTTLA, AtMost(1.0), KFAKE_ON_DISK),
    target(ROUND_TRIP_P99, OTTLA, AtMost(0.5), KAFKA),
    target(SMALL_TRANSACTIONS, OTTLA, AtLeast(2.0), KAFKA),
    target(java::TRANSACTIONS, OTTLA, AtLeast(2.0), KAFKA),
    target(ZSTD_CPU, OTTLA, AtMost(1.0), KAFKA),
    target(LZ4_CPU, OTTLA, AtMost(1.0), KAFKA),
    target(SINGLE_RECORDS_CPU, OTTLA, AtMost(1.0), KAFKA),
    target(MANY_PARTITIONS_CPU, OTTLA, AtMost(1.0), KAFKA),
    target(REPLICATED_CPU, OTTLA_OF_THREE, AtMost(1.0), KAFKA_OF_THREE),
    // Work that grew with the partitions would come to 100.
    target(IDLE_CPU, OTTLA_WITH_1000, AtMost(2.0), OTTLA_WITH_10),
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

const fn target(figure: Figure, subject: Peer, bound: Bound, baseline: Peer) -> Target {
    Target { figure, subject: subject.name, bound, baseline: baseline.name }
}

impl Bound {
    pub fn holds(self, ratio: f64) -> bool {
        match self {
            AtMost(bound) => ratio <= bound,
            AtLeast(bound) => ratio >= bound,
        }
    }
}
