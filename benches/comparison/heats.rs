//! Who runs what. Within a heat the brokers take turns, so that the machine's noise falls on all alike.

use anyhow::{Context, Result};

use crate::broker::Broker;
use crate::peers::{
    FLOOR, KAFKA, KAFKA_OF_THREE, KFAKE_IN_MEMORY, KFAKE_ON_DISK, OTTLA, OTTLA_OF_THREE, OTTLA_WITH_10,
    OTTLA_WITH_1000, Peer,
};
use crate::report::Table;
use crate::workloads::{
    Workload, bulk, first_record, idle, idle_cpu, peak_memory, ready, replicated, round_trips, shapes, throwaway_runs,
    transactions,
};
use crate::{floor, java, typical};

const ROUNDS: usize = 5;
/// Enough for the JVM to compile Kafka's hot paths.
const WARM_UP_ROUNDS: usize = 2;

const TYPICAL: &[Workload] = &[typical::librdkafka, java::typical_test];

pub const HEATS: &[Heat] = &[
    Heat {
        name: "launch",
        brokers: Brokers::NewEachRound,
        entrants: &[
            (OTTLA, &[first_record, idle, throwaway_runs]),
            (OTTLA_OF_THREE, &[first_record, idle]),
            (KFAKE_IN_MEMORY, &[first_record, idle]),
            (KFAKE_ON_DISK, &[first_record, idle]),
            (KAFKA, &[ready, first_record, idle]),
        ],
    },
    Heat {
        name: "traffic",
        brokers: Brokers::Warm { afterwards: &[peak_memory] },
        entrants: &[
            (OTTLA, &[bulk, round_trips, transactions]),
            (FLOOR, &[floor::bare_copy]),
            (KFAKE_IN_MEMORY, &[bulk, round_trips]),
            (KFAKE_ON_DISK, &[bulk, round_trips]),
            (KAFKA, &[bulk, round_trips, transactions]),
        ],
    },
    Heat { name: "shapes", brokers: WARM, entrants: &[(OTTLA, &[shapes]), (KAFKA, &[shapes])] },
    Heat {
        name: "replicas",
        brokers: WARM,
        entrants: &[(OTTLA_OF_THREE, &[replicated]), (KAFKA_OF_THREE, &[replicated])],
    },
    Heat {
        name: "transactions",
        brokers: WARM,
        entrants: &[(OTTLA, &[java::transactions]), (KAFKA, &[java::transactions])],
    },
    Heat { name: "typical", brokers: WARM, entrants: &[(OTTLA, TYPICAL), (KAFKA, TYPICAL)] },
    Heat {
        name: "idle",
        brokers: Brokers::NewEachRound,
        entrants: &[(OTTLA_WITH_10, &[idle_cpu]), (OTTLA_WITH_1000, &[idle_cpu])],
    },
];

pub struct Heat {
    pub name: &'static str,
    brokers: Brokers,
    entrants: &'static [(Peer, &'static [Workload])],
}

enum Brokers {
    /// Each runs alone.
    NewEachRound,
    /// All stay up, and the first rounds do not count.
    Warm { afterwards: &'static [Workload] },
}

const WARM: Brokers = Brokers::Warm { afterwards: &[] };

impl Heat {
    pub fn run(&self) -> Result<Table> {
        let mut table = Table::of(self.entrants.iter().map(|(peer, _)| peer.name));
        let Brokers::Warm { afterwards } = self.brokers else {
            for round in 1..=ROUNDS {
                eprintln!("{}: round {round} of {ROUNDS}", self.name);
                for (peer, workloads) in self.entrants {
                    measure(&mut table, &Broker::launch(peer)?, workloads)?;
                }
            }
            return Ok(table);
        };
        let brokers = self.entrants.iter().map(|(peer, _)| Broker::launch(peer)).collect::<Result<Vec<_>>>()?;
        self.rounds("warm-up round", WARM_UP_ROUNDS, &brokers, &mut Table::default())?;
        self.rounds("round", ROUNDS, &brokers, &mut table)?;
        brokers.iter().try_for_each(|broker| measure(&mut table, broker, afterwards))?;
        Ok(table)
    }

    fn rounds(&self, label: &str, count: usize, brokers: &[Broker], table: &mut Table) -> Result<()> {
        for round in 1..=count {
            eprintln!("{}: {label} {round} of {count}", self.name);
            for (broker, (_, workloads)) in brokers.iter().zip(self.entrants) {
                measure(table, broker, workloads)?;
            }
        }
        Ok(())
    }
}

fn measure(table: &mut Table, broker: &Broker, workloads: &[Workload]) -> Result<()> {
    for workload in workloads {
        for (figure, value) in workload(broker).with_context(|| format!("measuring {}", broker.peer.name))? {
            table.add(figure, broker.peer.name, value);
        }
    }
    Ok(())
}
