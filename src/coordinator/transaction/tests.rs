//! Tests of what recordings cannot reach: timeouts, coordinator failover, and the exhaustion of a producer's epochs.

use super::*;
use crate::controller::MetadataImage;
use crate::coordinator::shard::OperationResult;
use crate::host::{Now, Random};
use crate::wire::{ProducerIdAndEpoch, TopicPartition, TransactionVersion};

const ID: &str = "billing";
const TIMEOUT: Duration = Duration::from_secs(60);
const TIMEOUT_CHECK: Duration = Duration::from_secs(10);
const HOUR: Duration = Duration::from_secs(3600);
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
const ONE_MS: Duration = Duration::from_millis(1);
const LAST_EPOCH: i16 = ProducerIdAndEpoch::MAX_EPOCH.0;

/// A shard with Kafka's default configs, and its own log and clock. The clock starts on the hour.
struct TestShard {
    coordinator: TransactionCoordinatorShard,
    now: Now,
    image: MetadataImage,
    log: Vec<CoordinatorRecord>,
    largest_batch: usize,
    events: Vec<TransactionEvent>,
}

fn limits() -> Limits {
    Limits::new(&BrokerConfig::default())
}

impl TestShard {
    fn new() -> Self {
        Self {
            coordinator: TransactionCoordinatorShard::new(
                TransactionConfig::from_config(&BrokerConfig::default()),
                &limits(),
            ),
            now: Now { wall_ms: 1_800_000_000_000, instant: Instant::now() },
            image: MetadataImage::new(Default::default(), Default::default()),
            log: Vec::new(),
            largest_batch: 0,
            events: Vec::new(),
        }
    }

    /// Creates a shard in which the transactional id belongs to producer 1, at `epoch`.
    fn at_epoch(epoch: i16) -> (Self, ProducerIdAndEpoch) {
        let mut shard = Self::new();
        let producer = ProducerIdAndEpoch::new(1, epoch);
        let first = TransactionMetadata::empty(producer, TIMEOUT.as_millis() as i32);
        shard.run(|coordinator, context| coordinator.write(context, ID, first));
        (shard, producer)
    }

    fn run<T>(
        &mut self,
        operation: impl FnOnce(&mut TransactionCoordinatorShard, &mut OperationContext<'_>) -> T,
    ) -> T {
        let base_offset = self.log.len() as Offset;
        let random = &Random::from_seed(1);
        let mut context = OperationContext {
            now: self.now,
            random,
            metadata: &self.image,
            base_offset,
            result: OperationResult::default(),
        };
        let value = operation(&mut self.coordinator, &mut context);
        let size = |batch: &[CoordinatorRecord]| batch.iter().map(|record| record.key.len()).sum();
        self.largest_batch = context.result.batches().into_iter().map(size).fold(self.largest_batch, usize::max);
        self.log.extend(context.result.records);
        self.events.extend(context.result.events);
        value
    }

    fn advance(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(deadline) = self.coordinator.next_deadline().filter(|deadline| *deadline <= end.instant) {
            self.now = self.now + (deadline - self.now.instant);
            self.run(TransactionCoordinatorShard::run_timers);
        }
        self.now = end;
    }

    fn fail_over(&mut self) {
        self.coordinator = TransactionCoordinatorShard::new(self.coordinator.config, &limits());
        (0..).zip(&self.log).for_each(|(offset, record)| self.coordinator.replay(offset, None, record).unwrap());
        self.run(TransactionCoordinatorShard::on_loaded);
    }

    fn init(
        &mut self,
        requester: Option<ProducerIdAndEpoch>,
        unused_id: Option<i64>,
    ) -> Result<ProducerIdAndEpoch, TransactionError> {
        self.run(|it, context| {
            it.init_producer_id(context, ID, TIMEOUT.as_millis() as i32, requester, unused_id.map(ProducerId))
        })
    }

    fn add(&mut self, requester: ProducerIdAndEpoch, indexes: &[i32]) -> Result<(), ErrorCode> {
        self.run(|it, context| it.add_partitions(context, ID, requester, &orders(indexes), TransactionVersion::V1))
    }

    fn commit(&mut self, requester: ProducerIdAndEpoch) -> Result<(), ErrorCode> {
        self.run(|it, context| it.end_txn_v1(context, ID, requester, true))
    }

    fn commit_with_bump(
        &mut self,
        requester: ProducerIdAndEpoch,
        unused_id: Option<i64>,
    ) -> Result<ProducerIdAndEpoch, TransactionError> {
        self.run(|it, context| it.end_txn_v2(context, ID, requester, true, unused_id.map(ProducerId)))
    }

    fn pending_markers(&self) -> PendingMarkers {
        self.coordinator.pending_markers(ID).unwrap()
    }

    fn mark_written(&mut self, written: PendingMarkers) {
        self.run(|it, context| it.on_markers_written(context, ID, &written));
    }

    fn state(&self) -> Option<&str> {
        self.coordinator.get(ID).map(|transaction| transaction.state.name())
    }
}

fn orders(indexes: &[i32]) -> Vec<TopicPartition> {
    indexes.iter().map(|index| TopicPartition::new("orders", *index)).collect()
}

#[test]
fn a_transaction_is_aborted_at_the_first_check_after_its_timeout() {
    let (mut shard, producer) = TestShard::at_epoch(0);
    shard.add(producer, &[0]).unwrap();
    shard.advance(TIMEOUT / 2);
    shard.add(producer, &[1]).unwrap();

    shard.advance(TIMEOUT / 2 + TIMEOUT_CHECK - ONE_MS);
    assert_eq!(shard.state(), Some("Ongoing"));
    shard.advance(ONE_MS);

    let PendingMarkers { producer: marked, commit, partitions, .. } = shard.pending_markers();
    assert_eq!((marked, commit, partitions), (ProducerIdAndEpoch::new(1, 1), false, orders(&[0, 1])));
    assert_eq!(
        shard.events,
        [TransactionEvent::TimedOut { id: ID.into(), timeout_ms: 60_000 }, TransactionEvent::Prepared(ID.into())]
    );
}

#[test]
fn a_new_coordinator_counts_the_timeout_from_the_transactions_start() {
    let (mut shard, producer) = TestShard::at_epoch(0);
    shard.add(producer, &[0]).unwrap();
    shard.advance(TIMEOUT);

    shard.fail_over();
    shard.advance(TIMEOUT_CHECK);

    assert_eq!(shard.state(), Some("PrepareAbort"));
}

#[test]
fn the_prepared_event_repeats_until_the_last_marker_is_written() {
    let (mut shard, producer) = TestShard::at_epoch(0);
    shard.add(producer, &[0, 1]).unwrap();
    shard.commit(producer).unwrap();

    let mut partial = shard.pending_markers();
    partial.partitions.pop();
    shard.mark_written(partial);
    shard.advance(3 * MARKER_RETRY_INTERVAL);
    assert_eq!((shard.events.len(), shard.pending_markers().partitions), (3, orders(&[1])));

    shard.mark_written(shard.pending_markers());
    shard.advance(TIMEOUT);
    assert_eq!((shard.events.len(), shard.state()), (3, Some("CompleteCommit")));
}

#[test]
fn a_prepared_transaction_rejects_other_requests_and_does_not_time_out() {
    let (mut shard, producer) = TestShard::at_epoch(0);
    shard.add(producer, &[0]).unwrap();
    shard.commit(producer).unwrap();
    shard.advance(2 * TIMEOUT);

    let busy = ErrorCode::ConcurrentTransactions;
    assert_eq!([shard.add(producer, &[0]), shard.commit(producer)], [Err(busy); 2]);
    assert_eq!(shard.coordinator.verify_partitions(ID, producer, &orders(&[0])), Err(busy));
    assert_eq!(shard.commit_with_bump(producer, None), Err(busy.into()));
    assert_eq!(shard.init(None, None), Err(busy.into()));
    assert_eq!(shard.state(), Some("PrepareCommit"));
}

#[test]
fn a_new_coordinator_writes_all_markers_of_a_prepared_transaction_again() {
    let (mut shard, producer) = TestShard::at_epoch(0);
    shard.add(producer, &[0, 1]).unwrap();
    shard.commit(producer).unwrap();
    let whole = shard.pending_markers();
    let mut partial = whole.clone();
    partial.partitions.pop();
    shard.mark_written(partial);

    shard.fail_over();

    assert_eq!((shard.pending_markers(), shard.events), (whole, vec![TransactionEvent::Prepared(ID.into())]));
}

#[test]
fn markers_of_an_earlier_transaction_do_not_complete_the_next() {
    let (mut shard, producer) = TestShard::at_epoch(0);
    shard.add(producer, &[0]).unwrap();
    shard.commit(producer).unwrap();
    let earlier = shard.pending_markers();
    shard.mark_written(earlier.clone());
    shard.add(producer, &[0]).unwrap();
    shard.commit(producer).unwrap();

    shard.mark_written(earlier);

    assert_eq!(shard.state(), Some("PrepareCommit"));
}

#[test]
fn an_id_expires_a_week_after_its_last_use() {
    let (mut shard, producer) = TestShard::at_epoch(0);
    shard.advance(HOUR);
    shard.init(Some(producer), None).unwrap();

    shard.advance(WEEK - ONE_MS);
    assert_eq!(shard.state(), Some("Empty"));
    shard.advance(ONE_MS);
    shard.fail_over();

    assert_eq!((shard.state(), shard.coordinator.next_deadline()), (None, None));
}

#[test]
fn many_ids_expire_in_batches_that_the_log_accepts() {
    let mut shard = TestShard::new();
    for number in 0..100 {
        let id = format!("{number:30000}");
        shard.run(|it, context| it.init_producer_id(context, &id, 1, None, Some(ProducerId(number)))).unwrap();
    }

    shard.advance(WEEK);

    assert_eq!(shard.coordinator.all().count(), 0);
    assert!(shard.largest_batch < 1024 * 1024, "{}", shard.largest_batch);
}

#[test]
fn init_replaces_a_producer_id_whose_epochs_are_used_up() {
    let (mut shard, old) = TestShard::at_epoch(LAST_EPOCH);

    assert_eq!(shard.init(Some(old), None), Err(TransactionError::NeedsProducerId));
    assert_eq!(shard.init(Some(old), Some(2)), Ok(ProducerIdAndEpoch::new(2, 0)));
    assert_eq!(shard.init(Some(old), None), Ok(ProducerIdAndEpoch::new(2, 0)), "it may ask twice");
    assert_eq!(shard.add(old, &[0]), Err(ErrorCode::InvalidProducerIdMapping));
}

#[test]
fn end_txn_at_the_last_epoch_writes_markers_with_the_old_id_and_returns_a_new_one() {
    let (mut shard, old) = TestShard::at_epoch(LAST_EPOCH);
    shard.add(old, &[0]).unwrap();
    let new = ProducerIdAndEpoch::new(2, 0);

    assert_eq!(shard.commit_with_bump(old, None), Err(TransactionError::NeedsProducerId));
    assert_eq!(shard.commit_with_bump(old, Some(2)), Ok(new));
    shard.fail_over();
    assert_eq!(shard.pending_markers().producer, ProducerIdAndEpoch::new(1, i16::MAX));
    shard.mark_written(shard.pending_markers());
    shard.fail_over();

    assert_eq!(shard.commit_with_bump(old, None), Ok(new), "it may ask twice");
    assert_eq!(shard.add(new, &[0]), Ok(()));
}

#[test]
fn a_producer_is_fenced_even_at_the_last_epoch() {
    let (mut shard, old) = TestShard::at_epoch(LAST_EPOCH);
    shard.add(old, &[0]).unwrap();

    assert_eq!(shard.init(None, None), Err(ErrorCode::ConcurrentTransactions.into()));
    assert_eq!(shard.pending_markers().producer, ProducerIdAndEpoch::new(1, i16::MAX));
    shard.mark_written(shard.pending_markers());

    assert_eq!(shard.init(None, Some(2)), Ok(ProducerIdAndEpoch::new(2, 0)));
    assert_eq!(shard.init(Some(old), None), Err(ErrorCode::ProducerFenced.into()));
}

#[test]
fn a_damaged_record_is_an_error_and_an_unknown_one_is_skipped() {
    let (TestShard { mut coordinator, log, .. }, _) = TestShard::at_epoch(0);
    let cut = CoordinatorRecord { key: log[0].key.clone(), value: log[0].value.as_ref().map(|value| value.slice(..9)) };
    let unknown = CoordinatorRecord { key: vec![0, 9].into(), value: None };

    assert!(coordinator.replay(1, None, &cut).unwrap_err().to_string().contains(ID));
    assert!(coordinator.replay(1, None, &unknown).is_ok());
}
