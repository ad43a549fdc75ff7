//! Deterministic simulation: runs the real controller, replicas and coordinators through seeded random faults.
//!
//! A run has one thread, a simulated clock and an in-memory disk, so its seed decides everything that happens.
//! `SIMULATION_SEEDS=0..10000 cargo test --lib simulation` chooses the seeds.

mod controls;
mod disk;
mod faults;
mod groups;
mod offsets;
mod records;
mod share_groups;
mod transactions;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use offsets::OffsetCommitter;
use records::PartitionWriter;
use transactions::TransactionalProducer;
use world::World;

const SEEDS: u64 = 300;
const STEPS: usize = 120;

#[test]
fn nothing_acknowledged_is_lost_replicas_agree_and_the_cluster_recovers() {
    for_each_seed(SEEDS, async |seed| drop(run(seed).await));
}

#[test]
fn a_seed_gives_the_same_run_again() {
    assert_eq!(simulate(run(7)), simulate(run(7)));
    assert_ne!(simulate(run(7)), simulate(run(8)));
}

/// Runs one seed, and returns its trace. A failure prints the trace.
async fn run(seed: u64) -> Vec<String> {
    let world = World::start(seed).await;
    let mut clients = Clients::new();
    for _ in 0..STEPS {
        if world.pick(4) == 0 {
            faults::inject(&world).await
        } else {
            clients.act(&world).await
        }
        clients.check(&world).await;
    }
    clients.check_recovery(&world).await;
    world.end().await
}

/// Runs the first `count` seeds, unless `SIMULATION_SEEDS` chooses others.
fn for_each_seed(count: u64, run: impl AsyncFn(u64)) {
    let seeds = std::env::var("SIMULATION_SEEDS").map_or(0..count, |chosen| {
        let (first, end) = chosen.split_once("..").expect("SIMULATION_SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    for seed in seeds {
        let outcome = catch_unwind(AssertUnwindSafe(|| simulate(run(seed))));
        assert!(outcome.is_ok(), "seed {seed} failed: SIMULATION_SEEDS={seed}..{} repeats it", seed + 1);
    }
}

fn simulate<T>(run: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(run)
}

struct Clients {
    writers: Vec<PartitionWriter>,
    committer: OffsetCommitter,
    transactional_producer: TransactionalProducer,
}

impl Clients {
    fn new() -> Self {
        let writers = (0..world::PARTITIONS).map(PartitionWriter::new).collect();
        Self {
            writers,
            committer: OffsetCommitter::default(),
            transactional_producer: TransactionalProducer::default(),
        }
    }

    async fn act(&mut self, world: &World) {
        match world.pick(9) {
            0..4 => self.writers[world.pick(world::PARTITIONS as usize)].write(world),
            4 => self.committer.act(world).await,
            5..7 => self.transactional_producer.act(world).await,
            _ => world.let_time_pass().await,
        }
    }

    async fn check(&mut self, world: &World) {
        for writer in &mut self.writers {
            writer.check(world).await;
        }
    }

    async fn check_recovery(&mut self, world: &World) {
        faults::heal(world).await;
        for writer in &mut self.writers {
            writer.check_recovery(world).await;
        }
        self.committer.check_recovery(world).await;
        self.transactional_producer.check_recovery(world).await;
    }
}
