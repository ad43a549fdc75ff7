//! The targets that the benchmark checks. Each bounds a ratio from one run, so it does not depend on the speed of the machine.

use crate::java;
use crate::peers::{
    BASELINE, KAFKA, KAFKA_3_BROKERS, KFAKE_IN_MEMORY, KFAKE_ON_DISK, OTTLA, OTTLA_3_BROKERS, OTTLA_10_PARTITIONS,
    OTTLA_1000_PARTITIONS, Peer,
};
use crate::workloads::{
    CONSUME, CONSUME_CPU, FIRST_RECORD, IDLE_CPU, LZ4_CPU, MANY_PARTITIONS_CPU, Metric, PEAK_MEMORY, PRIVATE_MEMORY,
    PRODUCE, PRODUCE_CPU, REPLICATED_CPU, ROUND_TRIP_P50, ROUND_TRIP_P99, SINGLE_RECORDS_CPU, SMALL_TRANSACTIONS,
    START, ZSTD_CPU,
};
use Bound::{AtLeast, AtMost};

pub const TARGETS: &[Target] = &[
    target(FIRST_RECORD, OTTLA, AtMost(1.0 / 300.0), KAFKA),
    target(FIRST_RECORD, OTTLA, AtMost(1.0), KFAKE_IN_MEMORY),
    target(FIRST_RECORD, OTTLA, AtMost(1.0), KFAKE_ON_DISK),
    target(FIRST_RECORD, OTTLA_3_BROKERS, AtMost(2.0), OTTLA),
    target(START, OTTLA, AtMost(1.0 / 100.0), KAFKA),
    target(PRIVATE_MEMORY, OTTLA, AtMost(1.0 / 100.0), KAFKA),
    target(PRIVATE_MEMORY, OTTLA, AtMost(0.8), KFAKE_IN_MEMORY),
    target(PRIVATE_MEMORY, OTTLA_3_BROKERS, AtMost(1.5), OTTLA),
    target(PEAK_MEMORY, OTTLA, AtMost(1.0 / 20.0), KAFKA),
    target(PRODUCE_CPU, OTTLA, AtMost(1.5), BASELINE),
    target(CONSUME_CPU, OTTLA, AtMost(0.7), KAFKA),
    target(PRODUCE, OTTLA, AtLeast(1.0), KAFKA),
    target(PRODUCE, OTTLA, AtLeast(1.0), KFAKE_ON_DISK),
    target(CONSUME, OTTLA, AtLeast(1.0), KAFKA),
    target(ROUND_TRIP_P50, OTTLA, AtMost(1.0), KFAKE_IN_MEMORY),
    target(ROUND_TRIP_P50, OTTLA, AtMost(1.0), KFAKE_ON_DISK),
    target(ROUND_TRIP_P99, OTTLA, AtMost(0.5), KAFKA),
    target(SMALL_TRANSACTIONS, OTTLA, AtLeast(2.0), KAFKA),
    target(java::TRANSACTIONS, OTTLA, AtLeast(2.0), KAFKA),
    target(java::SHARE_CPU, OTTLA, AtMost(0.5), KAFKA),
    target(ZSTD_CPU, OTTLA, AtMost(1.0), KAFKA),
    target(LZ4_CPU, OTTLA, AtMost(1.0), KAFKA),
    target(SINGLE_RECORDS_CPU, OTTLA, AtMost(1.0), KAFKA),
    target(MANY_PARTITIONS_CPU, OTTLA, AtMost(1.0), KAFKA),
    target(REPLICATED_CPU, OTTLA_3_BROKERS, AtMost(1.0), KAFKA_3_BROKERS),
    // If idle work grew with the number of partitions, this ratio would be 100.
    target(IDLE_CPU, OTTLA_1000_PARTITIONS, AtMost(2.0), OTTLA_10_PARTITIONS),
];

/// A bound on the subject's median divided by the reference's.
pub struct Target {
    pub metric: Metric,
    pub subject: &'static str,
    pub bound: Bound,
    pub reference: &'static str,
}

#[derive(Clone, Copy)]
pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

const fn target(metric: Metric, subject: Peer, bound: Bound, reference: Peer) -> Target {
    Target { metric, subject: subject.name, bound, reference: reference.name }
}

impl Bound {
    pub fn holds(self, ratio: f64) -> bool {
        match self {
            AtMost(bound) => ratio <= bound,
            AtLeast(bound) => ratio >= bound,
        }
    }
}
