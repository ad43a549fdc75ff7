//! A share group whose members acquire, acknowledge and abandon records while brokers fail.
//!
//! Members send real requests through the request pipeline. No record may be held by two members at once, and none whose
//! acceptance was confirmed may come again. Once the faults end, every record must be finished or out of attempts.

mod deliveries;
mod member;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::{JoinSet, LocalSet};

use self::deliveries::Deliveries;
use self::member::Phase;
use super::records::visible;
use super::world::{LEDGER, PARTITIONS, World};
use super::{faults, for_each_seed, simulate};
use crate::config::properties;
use crate::controller::{ConfigResource, MetadataRecord, NewTopic, SHARE_STATE_TOPIC, TopicLayout};
use crate::coordinator::share::SharePartitionKey;
use crate::wire::BrokerId;
use crate::wire::batch::testing::TestBatch;

const SEEDS: u64 = 30;
const STEPS: usize = 100;
const MEMBERS: usize = 4;
const GROUP: &str = "workers";
const DEAD_LETTERS: &str = "dlq.ledger";
const LOCK_DURATION: Duration = Duration::from_secs(5);
const DELIVERY_COUNT_LIMIT: i16 = 4;
/// Long enough for the members to accept every record that is left, a few at a time.
const DRAINING_TIME: Duration = Duration::from_secs(120);

#[test]
fn no_record_is_held_twice_or_lost_and_none_that_was_accepted_comes_again() {
    for_each_seed(SEEDS, async |seed| drop(run(seed).await));
}

#[test]
fn a_seed_gives_the_same_deliveries_again() {
    assert_eq!(simulate(run(7)), simulate(run(7)));
}

async fn run(seed: u64) -> Vec<String> {
    let world = Rc::new(start(seed).await);
    let deliveries = Rc::new(Deliveries::new(world.clone()));
    let phase = Rc::new(Cell::new(Phase::Faulty));
    let scenario = async {
        let mut tasks = JoinSet::new();
        for index in 0..MEMBERS {
            tasks.spawn_local(member::run(world.clone(), deliveries.clone(), phase.clone(), index));
        }
        for step in 0..STEPS {
            // A write that waited for a starting broker holds that broker's slot until its task has run.
            while world.broker_ids().into_iter().any(|id| world.cluster.lifecycle.try_broker(id).is_err()) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            match world.pick(16) {
                0..2 => faults::inject(&world).await,
                2 => move_leader(&world, SHARE_STATE_TOPIC, 0).await,
                3 => move_leader(&world, LEDGER, world.pick(PARTITIONS as usize) as i32).await,
                4..9 => drop(tasks.spawn_local(write(world.clone(), step))),
                _ => world.let_time_pass().await,
            }
        }
        faults::heal(&world).await;
        phase.set(Phase::Draining);
        tokio::time::sleep(DRAINING_TIME).await;
        check_recovery(&world, &deliveries).await;
        phase.set(Phase::Ended);
        tasks.join_all().await;
    };
    LocalSet::new().run_until(scenario).await;
    world.end().await
}

/// Snapshots and pruning are frequent, so that a new coordinator often loads a pruned log. Odd seeds have dead letters.
async fn start(seed: u64) -> World {
    let settings = [
        ("share.coordinator.state.topic.num.partitions", "1"),
        ("share.coordinator.snapshot.update.records.per.snapshot", "5"),
        ("share.coordinator.state.topic.prune.interval.ms", "7000"),
        ("group.share.min.record.lock.duration.ms", "1000"),
        ("group.share.record.lock.duration.ms", &LOCK_DURATION.as_millis().to_string()),
        ("group.share.delivery.count.limit", &DELIVERY_COUNT_LIMIT.to_string()),
    ];
    let world = World::start_configured(seed, &settings).await;
    if seed % 2 == 1 {
        add_dead_letter_topic(&world);
    }
    let broker = world.broker(BrokerId(1)).unwrap();
    let topic_id = broker.image().topic(LEDGER).unwrap().id;
    for partition in 0..PARTITIONS {
        let key = SharePartitionKey { group_id: GROUP.into(), topic_id, partition };
        let initialized = broker.at_share_coordinator(&key, |shard, step, key| shard.initialize_state(step, key, 1, 0));
        initialized.await.unwrap();
    }
    world
}

fn add_dead_letter_topic(world: &World) {
    let topic = NewTopic {
        name: DEAD_LETTERS.to_owned(),
        layout: TopicLayout { replication_factor: Some(3), ..TopicLayout::default() },
        configs: vec![("errors.deadletterqueue.group.enable".to_owned(), Some("true".to_owned()))],
    };
    world.cluster.metadata.change(|transaction| transaction.create_topic(&topic).map(drop)).unwrap().unwrap();
    let configs = properties([
        ("errors.deadletterqueue.topic.name", DEAD_LETTERS),
        ("errors.deadletterqueue.copy.record.enable", "true"),
    ]);
    let record = MetadataRecord::Configs { resource: ConfigResource::Group(GROUP.to_owned()), configs };
    world.cluster.metadata.change(|transaction| transaction.records.push(record)).unwrap();
}

async fn move_leader(world: &World, topic: &str, index: i32) {
    let replicas = world.state(topic, index).replicas;
    let id = replicas[world.pick(replicas.len())];
    let outcome = world.cluster.lifecycle.lead(id, topic, index).await;
    world.trace(format!("lead {topic}-{index} by {id}: {outcome:?}"));
}

async fn write(world: Rc<World>, step: usize) {
    let partition = world.pick(PARTITIONS as usize) as i32;
    let batch = TestBatch::of((0..1 + world.pick(6)).map(|index| format!("{step}.{index}"))).build();
    let outcome = world.cluster.admin.records.produce(LEDGER, vec![(partition, batch)]).await;
    world.trace(format!("write {step} to partition {partition}: {:?}", outcome.map(drop)));
}

async fn check_recovery(world: &World, deliveries: &Deliveries) {
    assert_eq!(world.cluster.query.records_in_flight(GROUP).await, [].into(), "records are still in flight");
    for partition in 0..PARTITIONS {
        let leader = world.replica(&world.leader(LEDGER, partition).unwrap(), LEDGER, partition).unwrap();
        deliveries.check_none_is_lost(partition, &visible(&leader, 0).0);
    }
}
