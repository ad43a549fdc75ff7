//! Resets, snapshots, broker controls and writes that race each other, on a cluster that started from a snapshot.
//!
//! Each operation is noted with the ticks at which it began and ended. A partition, and each snapshot of it, must hold
//! the origin's records, every acknowledged write that no reset may have removed, and none that a reset did remove.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use tokio::task::{JoinSet, LocalSet};

use super::records::visible;
use super::world::{PARTITIONS, TOPIC, World};
use super::{faults, for_each_seed, simulate};
use crate::cluster::ControlError;
use crate::wire::batch::testing::Sample;

const SEEDS: u64 = 40;
const ROUNDS: usize = 6;
const ORIGIN: &str = "/snapshots/origin";
const ORIGIN_VALUES: [&str; 2] = ["first", "second"];

#[derive(Default)]
struct History {
    clock: Cell<u64>,
    writes: RefCell<Vec<Write>>,
    /// The resets that succeeded. One that was refused must have removed nothing.
    resets: RefCell<Vec<Range<u64>>>,
    snapshots: RefCell<Vec<(PathBuf, Range<u64>)>>,
    is_origin_changed: Cell<bool>,
}

struct Write {
    partition: i32,
    value: String,
    during: Range<u64>,
    is_acknowledged: bool,
}

#[test]
fn resets_and_snapshots_are_whole_or_refused_whatever_races_with_them() {
    for_each_seed(SEEDS, async |seed| LocalSet::new().run_until(run(seed)).await);
}

/// In these seeds a broker goes down after a reset has started it, and before the reset holds every broker's lock.
#[test]
fn a_broker_that_goes_down_during_a_reset_leaves_no_topic_empty() {
    for seed in [180, 503] {
        simulate(LocalSet::new().run_until(run(seed)));
    }
}

async fn run(seed: u64) {
    let (world, history) = (Rc::new(start_from_a_snapshot(seed).await), Rc::new(History::default()));
    for _ in 0..ROUNDS {
        let mut racing = JoinSet::new();
        for _ in 0..2 + world.pick(5) {
            let (world, history) = (world.clone(), history.clone());
            racing.spawn_local(async move { act(&world, &history).await });
        }
        racing.join_all().await;
        if world.pick(3) == 0 {
            check(&world, &history, history.tick()..history.tick()).await;
        }
    }
    check(&world, &history, history.tick()..history.tick()).await;

    let mut world = Rc::into_inner(world).unwrap();
    for (snapshot, during) in history.snapshots.take() {
        world.restore(&snapshot).await;
        check(&world, &history, during).await;
    }
    world.end().await;
}

async fn start_from_a_snapshot(seed: u64) -> World {
    let mut world = World::start(seed).await;
    for (partition, value) in (0..PARTITIONS).flat_map(|partition| ORIGIN_VALUES.map(|value| (partition, value))) {
        world.nodes.produce(TOPIC, vec![(partition, Sample::of([value]).build())]).await.unwrap();
    }
    world.nodes.snapshot(Path::new(ORIGIN)).await.unwrap();
    world.restore(Path::new(ORIGIN)).await;
    world
}

async fn act(world: &World, history: &History) {
    for _ in 0..world.pick(6) {
        tokio::task::yield_now().await;
    }
    let (nodes, brokers) = (&world.nodes, world.broker_ids());
    let (id, partition) = (brokers[world.pick(brokers.len())], world.pick(PARTITIONS as usize) as i32);
    let (name, outcome) = match world.pick(40) {
        0..8 => ("reset", reset(world, history).await),
        8..12 => ("snapshot", snapshot(world, history).await),
        12..20 => ("write", write(world, history, partition).await),
        20..28 => ("crash", nodes.crash_broker(id).await),
        28..30 => ("stop", nodes.stop_broker(id).await),
        30..34 => ("start", nodes.start_broker(id).await),
        34..36 => ("stall", nodes.set_stalled(id, true).await),
        36..39 => ("lead", nodes.lead(id, TOPIC, partition).await),
        _ => return change_origin(world, history),
    };
    world.note(format!("{name} (broker {id}, partition {partition}): {outcome:?}"));
}

async fn reset(world: &World, history: &History) -> Result<(), ControlError> {
    let (start, must_refuse) = (history.tick(), history.is_origin_changed.get());
    let outcome = world.nodes.reset().await;
    assert_eq!(outcome.is_err(), must_refuse, "{outcome:?}");
    outcome.inspect(|()| history.resets.borrow_mut().push(start..history.tick()))
}

async fn snapshot(world: &World, history: &History) -> Result<(), ControlError> {
    let start = history.tick();
    let path = PathBuf::from(format!("/snapshots/{start}"));
    world.nodes.snapshot(&path).await.unwrap();
    history.snapshots.borrow_mut().push((path, start..history.tick()));
    Ok(())
}

async fn write(world: &World, history: &History, partition: i32) -> Result<(), ControlError> {
    let start = history.tick();
    let value = format!("write{start}");
    let outcome = world.nodes.produce(TOPIC, vec![(partition, Sample::of([&value]).build())]).await;
    let write = Write { partition, value, during: start..history.tick(), is_acknowledged: outcome.is_ok() };
    history.writes.borrow_mut().push(write);
    outcome.map(drop)
}

/// Removes one of the origin's segments, as a removal or a new save that is under way does.
fn change_origin(world: &World, history: &History) {
    world.note("change the origin".to_owned());
    let segments: Vec<_> = world.disk.find(".log").into_iter().filter(|path| path.starts_with(ORIGIN)).collect();
    if !history.is_origin_changed.replace(true) {
        world.host.disk.remove_file(&segments[world.pick(segments.len())]).unwrap();
    }
}

/// Checks the topic, whose state was taken at some moment of `seen`.
async fn check(world: &World, history: &History, seen: Range<u64>) {
    faults::heal(world).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let resets = history.resets.borrow();
    for partition in 0..PARTITIONS {
        let leader = world.replica(&world.leader(TOPIC, partition).unwrap(), TOPIC, partition).unwrap();
        let values: Vec<_> = visible(&leader, 0).0.into_values().collect();
        assert!(
            values.iter().take(2).eq(ORIGIN_VALUES),
            "partition {partition} lacks the origin's records: {values:?}"
        );
        let writes = history.writes.borrow();
        for Write { value, during, is_acknowledged, .. } in writes.iter().filter(|it| it.partition == partition) {
            let may_be_removed = resets.iter().any(|reset| during.start < reset.end && reset.start < seen.end);
            let was_removed = resets.iter().any(|reset| during.end < reset.start && reset.end < seen.start);
            if was_removed || during.start > seen.end {
                assert!(!values.contains(value), "{value} must not be in {values:?}");
            } else if *is_acknowledged && during.end < seen.start && !may_be_removed && !world.unclean {
                assert!(values.contains(value), "{value} is missing from {values:?}");
            }
        }
    }
}

impl History {
    fn tick(&self) -> u64 {
        self.clock.replace(self.clock.get() + 1)
    }
}
