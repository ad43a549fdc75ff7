//! The scenarios, each of which says which peers run which workloads.
//!
//! Within a scenario the peers take turns, round by round, so that the machine's noise affects all of them alike.

use anyhow::{Context, Result};

use crate::broker::Broker;
use crate::peers::{
    BASELINE, KAFKA, KAFKA_3_BROKERS, KFAKE_IN_MEMORY, KFAKE_ON_DISK, OTTLA, OTTLA_3_BROKERS, OTTLA_10_PARTITIONS,
    OTTLA_1000_PARTITIONS, Peer, PeerSelection, install_kafka,
};
use crate::report::Table;
use crate::workloads::{
    Workload, batch_shapes, bulk, first_record, idle_cpu, idle_memory, ottla_run, peak_memory, ready, replicated,
    round_trips, transactions,
};
use crate::{baseline, java, typical_test};

const ROUNDS: usize = 5;
/// Unmeasured rounds. Two are enough for the JVM to compile Kafka's hot paths.
const WARM_UP_ROUNDS: usize = 2;

const TYPICAL_TESTS: &[Workload] = &[typical_test::librdkafka, java::typical_test];

pub const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "launch",
        client: Client::Librdkafka,
        lifetime: Lifetime::NewEachRound,
        participants: &[
            (OTTLA, &[first_record, idle_memory, ottla_run]),
            (OTTLA_3_BROKERS, &[first_record, idle_memory]),
            (KFAKE_IN_MEMORY, &[first_record, idle_memory]),
            (KFAKE_ON_DISK, &[first_record, idle_memory]),
            (KAFKA, &[ready, first_record, idle_memory]),
        ],
    },
    Scenario {
        name: "traffic",
        client: Client::Librdkafka,
        lifetime: Lifetime::Warm { afterwards: &[peak_memory] },
        participants: &[
            (OTTLA, &[bulk, round_trips, transactions]),
            (BASELINE, &[baseline::socket_to_file_and_back]),
            (KFAKE_IN_MEMORY, &[bulk, round_trips]),
            (KFAKE_ON_DISK, &[bulk, round_trips]),
            (KAFKA, &[bulk, round_trips, transactions]),
        ],
    },
    Scenario {
        name: "shapes",
        client: Client::Librdkafka,
        lifetime: WARM,
        participants: &[(OTTLA, &[batch_shapes]), (KAFKA, &[batch_shapes])],
    },
    Scenario {
        name: "replicas",
        client: Client::Librdkafka,
        lifetime: WARM,
        participants: &[(OTTLA_3_BROKERS, &[replicated]), (KAFKA_3_BROKERS, &[replicated])],
    },
    Scenario {
        name: "transactions",
        client: Client::Java,
        lifetime: WARM,
        participants: &[(OTTLA, &[java::transactions]), (KAFKA, &[java::transactions])],
    },
    Scenario {
        name: "share",
        client: Client::Java,
        lifetime: WARM,
        participants: &[(OTTLA, &[java::share_consumers]), (KAFKA, &[java::share_consumers])],
    },
    Scenario {
        name: "typical",
        client: Client::Java,
        lifetime: WARM,
        participants: &[(OTTLA, TYPICAL_TESTS), (KAFKA, TYPICAL_TESTS)],
    },
    Scenario {
        name: "idle",
        client: Client::Librdkafka,
        lifetime: Lifetime::NewEachRound,
        participants: &[(OTTLA_10_PARTITIONS, &[idle_cpu]), (OTTLA_1000_PARTITIONS, &[idle_cpu])],
    },
];

pub struct Scenario {
    pub name: &'static str,
    client: Client,
    lifetime: Lifetime,
    participants: &'static [Participant],
}

type Participant = (Peer, &'static [Workload]);

/// The client that a scenario's workloads need.
#[derive(PartialEq)]
enum Client {
    Librdkafka,
    /// Kafka's Java client, which is installed with Kafka. librdkafka is always there too.
    Java,
}

/// How long a scenario's brokers run.
enum Lifetime {
    /// Each broker is started for one round, and runs while no other does.
    NewEachRound,
    /// All brokers stay up through warm-up rounds and measured rounds. `afterwards` runs once on each at the end.
    Warm { afterwards: &'static [Workload] },
}

const WARM: Lifetime = Lifetime::Warm { afterwards: &[] };

impl Scenario {
    /// Downloads and builds all that `run` needs, since that has no network.
    pub fn install(&self, peers: PeerSelection) -> Result<()> {
        if self.client == Client::Java {
            install_kafka()?;
        }
        self.participants(peers).filter_map(|(peer, _)| peer.install).try_for_each(|install| install())
    }

    pub fn run(&self, peers: PeerSelection) -> Result<Table> {
        let mut table = Table::of(self.participants(peers).map(|(peer, _)| peer.name));
        let Lifetime::Warm { afterwards } = self.lifetime else {
            for round in 1..=ROUNDS {
                eprintln!("{}: round {round} of {ROUNDS}", self.name);
                for (peer, workloads) in self.participants(peers) {
                    measure(&mut table, &Broker::launch(peer)?, workloads)?;
                }
            }
            return Ok(table);
        };
        let mut brokers = Vec::new();
        for (peer, workloads) in self.participants(peers) {
            brokers.push((Broker::launch(peer)?, *workloads));
        }
        self.run_rounds("warm-up round", WARM_UP_ROUNDS, &brokers, &mut Table::default())?;
        self.run_rounds("round", ROUNDS, &brokers, &mut table)?;
        brokers.iter().try_for_each(|(broker, _)| measure(&mut table, broker, afterwards))?;
        Ok(table)
    }

    fn participants(&self, peers: PeerSelection) -> impl Iterator<Item = &'static Participant> {
        self.participants.iter().filter(move |(peer, _)| peers.includes(peer))
    }

    fn run_rounds(
        &self,
        label: &str,
        count: usize,
        brokers: &[(Broker, &[Workload])],
        table: &mut Table,
    ) -> Result<()> {
        for round in 1..=count {
            eprintln!("{}: {label} {round} of {count}", self.name);
            for (broker, workloads) in brokers {
                measure(table, broker, workloads)?;
            }
        }
        Ok(())
    }
}

fn measure(table: &mut Table, broker: &Broker, workloads: &[Workload]) -> Result<()> {
    for workload in workloads {
        for (metric, value) in workload(broker).with_context(|| format!("measuring {}", broker.peer.name))? {
            table.add(metric, broker.peer.name, value);
        }
    }
    Ok(())
}
