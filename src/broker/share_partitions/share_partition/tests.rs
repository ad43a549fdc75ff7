use std::collections::BTreeSet;
use std::time::Duration;

use super::*;
use crate::config::BrokerConfig;
use crate::host::Random;
use crate::limit::Limits;
use crate::release::KafkaVersion;
use crate::replica::FetchIsolation;
use AcknowledgeType::{Accept, Reject, Release, Renew};

const LOCK: Duration = Duration::from_secs(30);
const BATCH_SIZE: i64 = 4;

/// A share partition over a log in which each batch has [`BATCH_SIZE`] records.
struct Queue {
    partition: SharePartition,
    config: DeliveryConfig,
    log: Vec<LogBatch>,
    now: Instant,
}

#[test]
fn a_record_is_available_again_only_once_its_release_is_stored() {
    let mut queue = Queue::with_batches(1);
    queue.acquire("ann", 4);

    let release = queue.start_acknowledging("ann", 0..=3, Release).unwrap();
    assert_eq!(queue.acquire("bob", 4), []);
    queue.partition.complete(&release, true);

    assert_eq!(queue.acquire("bob", 4), [(0, 3, 2)]);
}

#[test]
fn a_member_keeps_its_locks_if_its_acknowledgement_is_not_stored() {
    let mut queue = Queue::with_batches(1);
    queue.acquire("ann", 4);
    let accept = queue.start_acknowledging("ann", 0..=3, Accept).unwrap();

    queue.pass(LOCK);
    queue.partition.complete(&accept, false);

    assert_eq!(queue.partition.start_offset(), 0);
    assert_eq!(queue.partition.next_lock_expiry(), Some(queue.now));
    queue.pass(Duration::ZERO);
    assert_eq!(queue.acquire("bob", 4), [(0, 3, 2)]);
}

#[test]
fn a_renewed_lock_outlasts_the_others_of_its_batch() {
    let mut queue = Queue::with_batches(1);
    queue.acquire("ann", 4);
    queue.pass(LOCK / 2);
    queue.acknowledge("ann", 1..=1, Renew).unwrap();

    queue.pass(LOCK / 2);
    assert_eq!(queue.acquire("bob", 4), [(0, 0, 2), (2, 3, 2)]);
    queue.pass(LOCK / 2);
    assert_eq!(queue.acquire("bob", 4), [(1, 1, 2)]);
}

#[test]
fn a_rejected_record_holds_the_start_offset_until_its_dead_letter_is_written() {
    let mut queue = Queue::with_batches(1);
    queue.config.has_dead_letter_topic = true;
    queue.acquire("ann", 4);
    queue.acknowledge("ann", 0..=0, Reject).unwrap();
    queue.acknowledge("ann", 1..=3, Accept).unwrap();
    assert_eq!((queue.partition.start_offset(), queue.partition.delivery_complete_count()), (0, 3));

    let archived = queue.partition.archive(0..=0);
    queue.partition.complete(&archived, true);

    assert_eq!((queue.partition.start_offset(), queue.partition.delivery_complete_count()), (4, 0));
}

#[test]
fn stored_ranges_that_overlap_or_could_overflow_are_refused() {
    let range = |first_offset, last_offset| RecordRange {
        first_offset,
        last_offset,
        state: RecordState::Available,
        delivery_count: 1,
    };
    for stored in [&[range(0, 3), range(3, 4)][..], &[range(2, 1)], &[range(0, Offset::MAX)]] {
        assert!(SharePartition::load(0, stored, memory()).is_err(), "{stored:?}");
    }
}

/// Members act at random, and a model of single records says what each may get. The stored state that the partition
/// starts from has gaps, and the log has compacted and aborted batches.
#[test]
fn every_record_ends_accepted_rejected_or_out_of_attempts_and_none_is_held_twice() {
    for seed in 0..500 {
        let random = Random::from_seed(seed);
        let pick = |bound: usize| random.in_range(0..bound);
        let mut queue = Queue::with_batches(12);
        let mut model = Model::default();
        let mut stored = Vec::new();
        for batch in queue.log.iter().filter(|_| pick(6) == 0) {
            let (first_offset, last_offset) = (batch.base_offset + pick(3) as i64, batch.last_offset - pick(2) as i64);
            let state = [RecordState::Available, RecordState::Acknowledged][pick(2)];
            stored.push(RecordRange { first_offset, last_offset, state, delivery_count: 1 });
            model.attempts.extend((first_offset..=last_offset).map(|offset| (offset, 1)));
            model.finished.extend((first_offset..=last_offset).filter(|_| state.is_terminal()));
        }
        queue.partition = SharePartition::load(0, &stored, memory()).unwrap();
        queue.config.max_record_locks = 5 + pick(40) as i64;
        queue.config.kafka_version = [KafkaVersion::V4_1, KafkaVersion::V4_4][pick(2)];
        queue.log.retain(|batch| batch.last_offset == 47 || pick(8) > 0);
        queue.log.iter_mut().for_each(|batch| batch.is_aborted = pick(8) == 0);

        for _ in 0..5000 {
            let member = ["ann", "bob", "eve"][pick(3)];
            match pick(10) {
                0..4 => {
                    let mode = [AcquireMode::BatchOptimized, AcquireMode::RecordLimit][pick(2)];
                    model.acquire(&mut queue, member, mode, 1 + pick(9) as i64, seed);
                }
                4..9 => model.acknowledge(&mut queue, member, [Accept, Release, Release, Reject][pick(4)], &pick),
                _ if pick(4) == 0 => {
                    queue.pass(LOCK);
                    model.holders.clear();
                }
                _ => {}
            }
            if queue.partition.unfinished_records().next().is_none() && queue.fetch_offset() == Some(48) {
                break;
            }
        }

        assert_eq!(queue.fetch_offset(), Some(48), "seed {seed}");
        for offset in queue.log.iter().filter(|it| !it.is_aborted).flat_map(|it| it.base_offset..=it.last_offset) {
            let is_exhausted = model.attempts.get(&offset) == Some(&queue.config.delivery_count_limit);
            assert!(model.finished.contains(&offset) || is_exhausted, "seed {seed}: {offset} is lost");
        }
    }
}

#[derive(Default)]
struct Model {
    holders: BTreeMap<Offset, &'static str>,
    attempts: BTreeMap<Offset, i16>,
    finished: BTreeSet<Offset>,
    /// Finished offsets that may come once more, since Kafka 4.1 has moved the start offset back over them.
    reopened: BTreeSet<Offset>,
}

impl Model {
    fn acquire(&mut self, queue: &mut Queue, member: &'static str, mode: AcquireMode, max_records: i64, seed: u64) {
        let start_offset = queue.fetch_offset().map(|_| queue.partition.start_offset()).unwrap_or_default();
        let acquired = queue.acquire_in(mode, member, max_records);
        if queue.config.kafka_version == KafkaVersion::V4_1 {
            self.reopened.extend(queue.partition.start_offset()..start_offset);
        }
        let offsets = acquired.iter().flat_map(|&(first, last, count)| (first..=last).map(move |it| (it, count)));
        assert!(mode != AcquireMode::RecordLimit || offsets.clone().count() as i64 <= max_records, "seed {seed}");
        for (offset, count) in offsets {
            if self.reopened.remove(&offset) {
                self.finished.remove(&offset);
                self.attempts.remove(&offset);
            }
            assert_eq!(self.holders.insert(offset, member), None, "seed {seed}: {offset} is held twice");
            assert!(!self.finished.contains(&offset), "seed {seed}: {offset} came again");
            assert_eq!(self.attempts.insert(offset, count).unwrap_or_default() + 1, count, "seed {seed}: {offset}");
            assert!(count <= queue.config.delivery_count_limit, "seed {seed}: {offset}");
        }
    }

    fn acknowledge(&mut self, queue: &mut Queue, member: &str, kind: AcknowledgeType, pick: &impl Fn(usize) -> usize) {
        let held = Vec::from_iter(self.holders.iter().filter(|(_, holder)| **holder == member).map(|(it, _)| *it));
        let Some(&first) = held.get(pick(held.len().max(1))) else { return };
        let last = (first..first + 1 + pick(6) as i64).take_while(|it| held.contains(it)).last().unwrap();
        let transitions = queue.start_acknowledging(member, first..=last, kind).unwrap();
        let is_stored = pick(6) > 0;
        queue.partition.complete(&transitions, is_stored);
        for offset in (first..=last).filter(|_| is_stored) {
            self.holders.remove(&offset);
            self.finished.extend((kind != Release).then_some(offset));
        }
    }
}

impl Queue {
    fn with_batches(count: i64) -> Self {
        let batch = |index| LogBatch {
            base_offset: index * BATCH_SIZE,
            last_offset: (index + 1) * BATCH_SIZE - 1,
            is_aborted: false,
        };
        let config = DeliveryConfig {
            kafka_version: KafkaVersion::V4_4,
            record_lock_duration: LOCK,
            delivery_count_limit: 5,
            max_record_locks: 2000,
            isolation: FetchIsolation::TxnCommitted,
            is_renew_enabled: true,
            has_dead_letter_topic: false,
        };
        let partition = SharePartition::load(0, &[], memory()).unwrap();
        Self { partition, config, log: (0..count).map(batch).collect(), now: Instant::now() }
    }

    fn fetch_offset(&mut self) -> Option<Offset> {
        self.partition.next_fetch_offset(&self.config)
    }

    /// Returns the first offset, the last offset and the delivery count of each acquired range.
    fn acquire(&mut self, member: &str, max_records: i64) -> Vec<(Offset, Offset, i16)> {
        self.acquire_in(AcquireMode::BatchOptimized, member, max_records)
    }

    fn acquire_in(&mut self, mode: AcquireMode, member: &str, max_records: i64) -> Vec<(Offset, Offset, i16)> {
        let Some(offset) = self.fetch_offset() else { return Vec::new() };
        let log = &self.log[self.log.partition_point(|batch| batch.last_offset < offset)..];
        let request = AcquireRequest { member_id: member.into(), mode, max_records, batch_size: BATCH_SIZE };
        let acquired = self.partition.acquire(&request, offset, log, &self.config, self.now).unwrap();
        acquired.iter().map(|it| (it.first_offset, it.last_offset, it.delivery_count)).collect()
    }

    fn start_acknowledging(
        &mut self,
        member: &str,
        offsets: RangeInclusive<Offset>,
        kind: AcknowledgeType,
    ) -> Result<Vec<Transition>, KafkaError> {
        let (first_offset, last_offset) = offsets.into_inner();
        let batch = AcknowledgementBatch { first_offset, last_offset, types: vec![kind] };
        self.partition.acknowledge(&member.into(), &[batch], &self.config, self.now)
    }

    fn acknowledge(
        &mut self,
        member: &str,
        offsets: RangeInclusive<Offset>,
        kind: AcknowledgeType,
    ) -> Result<(), KafkaError> {
        self.start_acknowledging(member, offsets, kind).map(|transitions| self.partition.complete(&transitions, true))
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        let expired = self.partition.expire_locks(&self.config, self.now);
        self.partition.complete(&expired, true);
    }
}

fn memory() -> Usage {
    Limits::new(&BrokerConfig::default()).share_bytes.new_usage()
}
