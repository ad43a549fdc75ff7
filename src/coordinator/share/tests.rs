//! Tests of what recordings cannot show: reloads, pruning and limits.

use std::time::Duration;

use super::*;
use crate::config::{BrokerConfig, GroupOverrides, Properties};
use crate::coordinator::shard::{OperationResult, TopicSummary};
use crate::host::{Now, Random};
use crate::wire::TopicId;

const ORDERS: TopicSummary<'static> =
    TopicSummary { name: "orders", id: TopicId(uuid::Uuid::from_u128(1)), partitions: 3 };
const UPDATES_PER_SNAPSHOT: usize = 5;

/// A shard with its own log and clock, in a cluster whose only topic is `orders`.
struct TestShard {
    shard: ShareCoordinatorShard,
    topics: Topics,
    now: Now,
    log: Vec<CoordinatorRecord>,
    log_start_offset: usize,
}

struct Topics(Option<TopicSummary<'static>>);

impl TestShard {
    fn new(properties: &[(&str, &str)]) -> Self {
        let properties = Properties::from_iter(properties.iter().map(|&(name, value)| (name.into(), value.into())));
        let limits = Limits::new(&BrokerConfig::new(KafkaVersion::V4_4, &properties));
        Self {
            shard: ShareCoordinatorShard::new(KafkaVersion::V4_4, UPDATES_PER_SNAPSHOT, &limits),
            topics: Topics(Some(ORDERS)),
            now: Now { wall_ms: 1_800_000_000_000, instant: Instant::now() },
            log: Vec::new(),
            log_start_offset: 0,
        }
    }

    fn run<T>(&mut self, operation: impl FnOnce(&mut ShareCoordinatorShard, &mut OperationContext<'_>) -> T) -> T {
        let (random, base_offset, result) =
            (&Random::from_seed(1), self.log.len() as Offset, OperationResult::default());
        let mut context = OperationContext { now: self.now, random, metadata: &self.topics, base_offset, result };
        let outcome = operation(&mut self.shard, &mut context);
        self.log.extend(context.result.records);
        outcome
    }

    fn initialize(&mut self, partition: i32) -> Result<(), KafkaError> {
        self.run(|shard, context| shard.initialize_state(context, &key(partition), 0, 0))
    }

    fn write(&mut self, partition: i32, start_offset: Offset, batches: Vec<StateBatch>) -> Result<(), KafkaError> {
        let update = ShareState { start_offset, batches, delivery_complete_count: 0, ..ShareState::default() };
        self.run(|shard, context| shard.write_state(context, &key(partition), update))
    }

    fn prune(&mut self) {
        self.log_start_offset = self.run(|shard, context| shard.last_redundant_offset(context)).max(0) as usize;
    }

    fn reload(&mut self) {
        self.shard = Self::new(&[]).shard;
        for (offset, record) in (0..).zip(&self.log).skip(self.log_start_offset) {
            self.shard.replay(offset, None, record).unwrap();
        }
        self.run(ShareCoordinatorShard::on_loaded);
    }

    fn states(&self) -> Vec<(SharePartitionKey, ShareState)> {
        self.shard.states().map(|(key, state)| (key.clone(), state.clone())).collect()
    }
}

impl MetadataView for Topics {
    fn topic(&self, name: &str) -> Option<TopicSummary<'_>> {
        self.0.filter(|topic| topic.name == name)
    }

    fn topic_by_id(&self, id: TopicId) -> Option<TopicSummary<'_>> {
        self.0.filter(|topic| topic.id == id)
    }

    fn topics(&self) -> Box<dyn Iterator<Item = TopicSummary<'_>> + '_> {
        Box::new(self.0.into_iter())
    }

    fn group_overrides(&self, _: &str) -> Option<&GroupOverrides> {
        None
    }

    fn feature_level(&self, _: &str) -> i16 {
        1
    }
}

fn key(partition: i32) -> SharePartitionKey {
    SharePartitionKey::new("workers", ORDERS.id, partition)
}

fn batch(first_offset: Offset, last_offset: Offset, delivery_state: i8) -> StateBatch {
    StateBatch { first_offset, last_offset, delivery_state, delivery_count: 1 }
}

#[test]
fn a_pruned_log_loads_the_same_state_after_any_operations() {
    let (mut shard, random) = (TestShard::new(&[]), Random::from_seed(1));
    for step in 0..2000 {
        let (partition, first) = (random.in_range(0..3) as i32, step + random.in_range(0..20) as Offset);
        match random.in_range(0..40) {
            0 => shard.run(|shard, context| shard.delete_state(context, &key(partition))).unwrap(),
            1 => shard.run(|shard, context| shard.snapshot_cold_partitions(context, 10)),
            _ if shard.shard.state(&key(partition)).is_none() => shard.initialize(partition).unwrap(),
            _ => shard.write(partition, step, vec![batch(first, first + 3, 2 * random.in_range(0..3) as i8)]).unwrap(),
        }
        shard.now = shard.now + Duration::from_millis(1);
        let before = shard.states();

        shard.prune();
        shard.reload();

        assert_eq!(shard.states(), before, "step {step}");
    }
    assert!(shard.log.len() - shard.log_start_offset < 100);
}

#[test]
fn an_idle_partition_does_not_hold_back_pruning() {
    let mut shard = TestShard::new(&[]);
    (0..2).for_each(|partition| shard.initialize(partition).unwrap());
    (0..100).for_each(|offset| shard.write(1, offset, Vec::new()).unwrap());
    shard.prune();
    assert_eq!(shard.log_start_offset, 0);

    shard.now = shard.now + Duration::from_secs(300);
    shard.run(|shard, context| shard.snapshot_cold_partitions(context, 300_000));
    shard.prune();

    assert_eq!(shard.log.len() - shard.log_start_offset, 2);
}

#[test]
fn the_state_of_a_topic_that_was_deleted_without_a_coordinator_is_deleted() {
    let mut shard = TestShard::new(&[]);
    shard.initialize(0).unwrap();

    shard.topics.0 = None;
    shard.reload();

    assert_eq!(shard.states(), []);
    assert_eq!(shard.log.last().unwrap().value, None);
}

#[test]
fn state_beyond_the_limits_is_refused_and_small_writes_go_on() {
    let mut shard = TestShard::new(&[("ottla.max.committed.offsets", "1"), ("ottla.max.coordinator.bytes", "1024")]);
    shard.initialize(0).unwrap();
    let scattered = |count| (0..count).map(|index| batch(2 * index, 2 * index, 2)).collect();

    assert_eq!(shard.initialize(1).unwrap_err().code, ErrorCode::PolicyViolation);
    assert_eq!(shard.write(0, 0, scattered(100)).unwrap_err().code, ErrorCode::PolicyViolation);
    shard.write(0, 0, scattered(4)).unwrap();
}

#[test]
fn progress_passes_the_finished_records_at_the_start_and_counts_the_later_ones() {
    let batches = vec![batch(5, 6, 2), batch(7, 7, 4), batch(8, 8, 0), batch(9, 11, 2), batch(20, 20, 3)];
    let state = ShareState { start_offset: 5, batches, ..ShareState::default() };

    let progress = |state: &ShareState, at_leader: Option<Offset>| {
        let progress = state.progress(at_leader.map(|start_offset| LeaderPosition { state_epoch: 0, start_offset }))?;
        Some((progress.first_unfinished, progress.finished_ahead()))
    };

    assert_eq!(progress(&state, None), Some((8, 3)));
    assert_eq!(progress(&state, Some(9)), Some((12, 0)));
    assert_eq!(progress(&ShareState { state_epoch: 1, ..state }, Some(9)), Some((8, 3)));
    assert_eq!(progress(&ShareState::default(), None), None);
    assert_eq!(progress(&ShareState::default(), Some(7)), Some((7, 0)));
}
