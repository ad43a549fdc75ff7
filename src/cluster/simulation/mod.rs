//! Seeded runs of the real controller, replicas and coordinators through random faults.
//!
//! A run has one thread, a clock that jumps, and a disk in memory, so its seed decides all of it.
//! `SIMULATION_SEEDS=0..10000 cargo test --lib simulation` chooses the seeds.

mod faults;
mod offsets;
mod records;
mod transactions;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;

use offsets::Committer;
use records::Writer;
use transactions::Transactor;
use world::World;

const DEFAULT_SEEDS: Range<u64> = 0..300;
const STEPS: usize = 120;

#[test]
fn nothing_acknowledged_is_lost_replicas_agree_and_the_cluster_recovers() {
    for seed in seeds() {
        assert!(
            catch_unwind(|| run(seed)).is_ok(),
            "seed {seed} failed: SIMULATION_SEEDS={seed}..{} repeats it",
            seed + 1
        );
    }
}

#[test]
fn a_seed_gives_the_same_run_again() {
    assert_eq!(run(7), run(7));
    assert_ne!(run(7), run(8));
}

fn seeds() -> Range<u64> {
    let Ok(chosen) = std::env::var("SIMULATION_SEEDS") else { return DEFAULT_SEEDS };
    let (first, end) = chosen.split_once("..").expect("SIMULATION_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Gives the trace of the run. A failure prints it.
fn run(seed: u64) -> Vec<String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = World::start(seed).await;
        let mut writers: Vec<_> = (0..world::PARTITIONS).map(Writer::new).collect();
        let mut committer = Committer::default();
        let mut transactor = Transactor::default();

        for _ in 0..STEPS {
            match world.pick(12) {
                0..4 => writers[world.pick(world::PARTITIONS as usize)].write(&world),
                4 => committer.act(&world).await,
                5..8 => faults::inject(&world).await,
                8..10 => transactor.act(&world).await,
                _ => world.let_time_pass().await,
            }
            for writer in &mut writers {
                writer.check(&world).await;
            }
        }

        faults::heal(&world).await;
        for writer in &mut writers {
            writer.check_recovery(&world).await;
        }
        committer.check_recovery(&world).await;
        transactor.check_recovery(&world).await;
        world.end().await
    })
}
