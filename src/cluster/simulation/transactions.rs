//! A transactional producer. Each transaction writes its number to every partition of a topic, and commits it as a
//! group's offset. Whatever happens, consumers must see all of that or none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;

use super::world::{LEDGER, PARTITIONS, World};
use crate::broker::{Broker, TransactionalWriter};
use crate::cluster::ClusterState;
use crate::controller::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::coordinator::group::{MemberIdentity, OffsetAndMetadata, OffsetCommitParams};
use crate::host::Random;
use crate::replica::{FetchIsolation, ReadLimit};
use crate::replica_manager::{Acks, Partition};
use crate::wire::batch::testing::{TestBatch, records_of};
use crate::wire::{ErrorCode, ProducerIdAndEpoch, TopicPartition, TransactionVersion, batch};

const ID: &str = "bookkeeper";
const GROUP: &str = "bookkeepers";
const TIMEOUT_MS: i32 = 20_000;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the transaction timeout, the interval between timeout checks and one attempt to write markers together.
const SETTLING_TIME: Duration = Duration::from_secs(70);
const TRIES: usize = 3;

#[derive(Default)]
pub struct TransactionalProducer {
    /// The outcome of each transaction, by number.
    outcomes: Vec<KnownOutcome>,
    /// `None` if the producer must call InitProducerId for a new epoch.
    session: Option<ProducerSession>,
    last_protocol: Option<TransactionVersion>,
    in_flight: Option<JoinHandle<(KnownOutcome, Result<ProducerSession, ErrorCode>)>>,
}

/// What the producer knows about the outcome of a transaction.
#[derive(Clone, Copy, Debug, PartialEq)]
enum KnownOutcome {
    NeverCommitted,
    CommitUnanswered,
    Committed,
}

#[derive(Clone, Copy, Debug)]
struct ProducerSession {
    producer: ProducerIdAndEpoch,
    sequence: i32,
}

impl TransactionalProducer {
    pub async fn act(&mut self, world: &World) {
        if self.in_flight.as_ref().is_none_or(JoinHandle::is_finished) {
            self.take_outcome(world).await;
            let plan = [Plan::Commit, Plan::Commit, Plan::Commit, Plan::Abort, Plan::Die][world.pick(5)];
            self.begin(world, plan);
        }
    }

    /// Once the faults have ended, every transaction must end by itself, and a new one must commit.
    pub async fn check_recovery(&mut self, world: &World) {
        self.take_outcome(world).await;
        tokio::time::sleep(SETTLING_TIME).await;
        self.check_atomicity(world).await;

        self.session = None;
        self.begin(world, Plan::Commit);
        self.take_outcome(world).await;
        assert_eq!(self.outcomes.last(), Some(&KnownOutcome::Committed), "a healthy cluster refused a transaction");
        tokio::time::sleep(REQUEST_TIMEOUT).await;
        self.check_atomicity(world).await;
    }

    fn begin(&mut self, world: &World, plan: Plan) {
        let protocol = [TransactionVersion::V1, TransactionVersion::V2][world.pick(2)];
        // A producer that upgrades to transaction version 2 takes a new epoch, as Kafka's client does. With the old
        // epoch, on Kafka too, its writes could join the previous transaction on a partition that has no marker for it
        // yet.
        let moves_up =
            self.last_protocol.replace(protocol) == Some(TransactionVersion::V1) && protocol != TransactionVersion::V1;
        let number = self.outcomes.len() as i64;
        let session = self.session.take().filter(|_| !moves_up);
        world.trace(format!("transaction {number} is to {plan:?} under {protocol:?}"));
        let random = Arc::new(Random::from_seed(world.pick(usize::MAX) as u64));
        let client = Client { cluster: world.cluster.clone(), random, protocol, number };
        self.in_flight = Some(tokio::spawn(async move {
            let mut outcome = KnownOutcome::NeverCommitted;
            let session = client.transact(session, plan, &mut outcome).await;
            (outcome, session)
        }));
    }

    async fn take_outcome(&mut self, world: &World) {
        let Some(outcome) = self.in_flight.take() else { return };
        let (outcome, session) = outcome.await.unwrap();
        world.trace(format!("transaction {} is {outcome:?}: {session:?}", self.outcomes.len()));
        self.outcomes.push(outcome);
        self.session = session.ok();
    }

    async fn check_atomicity(&self, world: &World) {
        let coordinator = world.leader(OFFSETS_TOPIC, 0).unwrap();
        let position = coordinator.group_coordinator.write(GROUP, |groups, _| {
            Ok(groups.fetch_offsets(GROUP, None, -1)?.get(&TopicPartition::new(LEDGER, 0), true)?.map(|at| at.offset))
        });
        let position = position.await.flatten().expect("the group's offset is stable");
        let view = |index, id| read_committed(&world.replica(&world.broker(id).unwrap(), LEDGER, index).unwrap());
        let replicas = (0..PARTITIONS)
            .flat_map(|index| world.state(LEDGER, index).replicas.into_iter().map(move |id| (index, id)));
        let views: BTreeMap<_, _> = replicas.map(|(index, id)| ((index, id), view(index, id))).collect();

        let seen = views.values().next().unwrap();
        assert!(views.values().all(|view| view == seen), "a transaction is there in part: {views:?}");
        assert!(seen.is_sorted_by(|earlier, later| earlier < later), "repeated or out of order: {seen:?}");
        assert_eq!(position.as_ref(), seen.last(), "the group's offset and the records disagree");
        for (number, outcome) in
            (0..).zip(&self.outcomes).filter(|(_, outcome)| **outcome != KnownOutcome::CommitUnanswered)
        {
            assert_eq!(
                seen.contains(&number),
                *outcome == KnownOutcome::Committed,
                "transaction {number} was {outcome:?}"
            );
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Plan {
    Commit,
    Abort,
    /// The producer dies while its last write is in flight. That write arrives at a random later time.
    Die,
}

/// Sends the requests of one transaction.
#[derive(Clone)]
struct Client {
    cluster: Arc<ClusterState>,
    random: Arc<Random>,
    protocol: TransactionVersion,
    number: i64,
}

impl Client {
    async fn transact(
        &self,
        session: Option<ProducerSession>,
        plan: Plan,
        outcome: &mut KnownOutcome,
    ) -> Result<ProducerSession, ErrorCode> {
        let session = match session {
            Some(session) => session,
            None => ProducerSession { producer: self.init().await?, sequence: 0 },
        };
        if self.protocol == TransactionVersion::V1 {
            self.add_partitions(session.producer).await?;
        }
        self.commit_offset(session.producer).await?;
        for index in 1..PARTITIONS {
            self.write(session, index).await?;
        }
        if plan == Plan::Die {
            let zombie = self.clone();
            let delay = Duration::from_millis(self.random.in_range(0..40_000) as u64);
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                zombie.write(session, 0).await
            });
            return Err(ErrorCode::NetworkException);
        }
        self.write(session, 0).await?;

        *outcome = if plan == Plan::Commit { KnownOutcome::CommitUnanswered } else { KnownOutcome::NeverCommitted };
        let next = self.end(session.producer, plan == Plan::Commit).await?;
        *outcome = if plan == Plan::Commit { KnownOutcome::Committed } else { KnownOutcome::NeverCommitted };
        Ok(next.map_or(ProducerSession { sequence: session.sequence + 1, ..session }, |producer| ProducerSession {
            producer,
            sequence: 0,
        }))
    }

    async fn init(&self) -> Result<ProducerIdAndEpoch, ErrorCode> {
        self.send(TRANSACTIONS_TOPIC, 0, |broker| async move {
            broker.init_transactional_producer(ID, TIMEOUT_MS, None).await
        })
        .await
    }

    async fn add_partitions(&self, producer: ProducerIdAndEpoch) -> Result<(), ErrorCode> {
        self.send(TRANSACTIONS_TOPIC, 0, |broker| async move {
            let ledger = (0..PARTITIONS).map(|index| TopicPartition::new(LEDGER, index));
            let partitions: Vec<_> = ledger.chain([broker.offsets_partition(GROUP)]).collect();
            broker.add_partitions_to_transaction(ID, producer, &partitions, TransactionVersion::V1).await
        })
        .await
    }

    async fn commit_offset(&self, producer: ProducerIdAndEpoch) -> Result<(), ErrorCode> {
        let writer = TransactionalWriter { transactional_id: ID, producer, version: self.protocol };
        let offset = self.number;
        self.send(OFFSETS_TOPIC, 0, |broker| async move {
            let position = OffsetAndMetadata { offset, leader_epoch: None, metadata: "".into() };
            let commit = OffsetCommitParams {
                member: MemberIdentity { member_id: "", instance_id: None },
                generation: -1,
                supports_member_epoch: false,
                retention_ms: None,
                commit_times_ms: Default::default(),
                transaction: Some((producer.id, producer.epoch)),
                offsets: vec![(TopicPartition::new(LEDGER, 0), position)],
            };
            broker.commit_in_transaction(writer, GROUP, commit).await?[0]
        })
        .await
    }

    async fn write(
        &self,
        ProducerSession { producer, sequence }: ProducerSession,
        index: i32,
    ) -> Result<(), ErrorCode> {
        let writer = TransactionalWriter { transactional_id: ID, producer, version: self.protocol };
        let number = self.number;
        self.send(LEDGER, index, |broker| async move {
            let partition = broker.replica_manager.find_by_name(&broker.image(), LEDGER, index)?;
            let permit =
                broker.verify_partitions_in_transaction(writer, &[(partition.clone(), sequence)]).await.remove(0)?;
            // Sometimes delay between verification and append, which is where a marker could slip in.
            if number % 3 == 0 {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            let batch = TestBatch::of([number.to_string()])
                .with_producer(producer.id.0, producer.epoch.0, sequence)
                .in_transaction();
            let batch = partition.validate(batch.build(), Acks::All).map_err(|rejection| rejection.error.code)?;
            let written = partition.append(batch, Acks::All, &permit).map_err(|error| error.code)?;
            partition.await_commit(written.position, broker.host.now().instant + REQUEST_TIMEOUT).await
        })
        .await
    }

    async fn end(&self, producer: ProducerIdAndEpoch, commit: bool) -> Result<Option<ProducerIdAndEpoch>, ErrorCode> {
        let protocol = self.protocol;
        self.send(TRANSACTIONS_TOPIC, 0, |broker| async move {
            broker.end_transaction(ID, producer, commit, protocol).await
        })
        .await
    }

    /// Sends a request to a partition's leader, with retries. It runs as one of that broker's tasks, so a crash cancels
    /// it.
    async fn send<T: Send + 'static, F>(
        &self,
        topic: &str,
        index: i32,
        request: impl Fn(Arc<Broker>) -> F,
    ) -> Result<T, ErrorCode>
    where
        F: Future<Output = Result<T, ErrorCode>> + Send + 'static,
    {
        let mut outcome = Err(ErrorCode::LeaderNotAvailable);
        for earlier_tries in 0..TRIES {
            if earlier_tries > 0 || self.random.in_range(0..4) == 0 {
                tokio::time::sleep(Duration::from_millis(self.random.in_range(1..1000) as u64)).await;
            }
            let leader = self.cluster.metadata.image().topic(topic).unwrap().partitions[index as usize].leader;
            // A broker's slot is locked while the broker starts or stops.
            let Some(broker) = leader.and_then(|id| self.cluster.lifecycle.try_broker(id).ok()?) else {
                continue;
            };
            outcome = broker.call(&request).await.unwrap_or(Err(ErrorCode::NetworkException));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

/// Returns the transaction numbers that a `read_committed` consumer gets from a replica. Panics if a transaction is
/// open.
fn read_committed(partition: &Partition) -> Vec<i64> {
    let replica = &mut partition.lock().replica;
    let mut offset = 0;
    let mut numbers = Vec::new();
    assert_eq!(replica.last_stable_offset(), replica.log_end_offset(), "a transaction hangs on {}", partition.name);
    while offset < replica.log_end_offset() {
        let fetched = replica
            .read(offset, ReadLimit { max_bytes: 1 << 20, min_one_batch: true }, FetchIsolation::TxnCommitted)
            .unwrap();
        let mut coming = fetched.aborted_transactions;
        let mut aborting = BTreeSet::new();
        for batch in batch::complete_batches(&fetched.records.unwrap().read().unwrap()) {
            aborting.extend(
                coming.extract_if(.., |(_, first)| *first <= batch.last_offset()).map(|(producer, _)| producer),
            );
            let producer = batch.producer_id().unwrap();
            if batch.is_control() {
                aborting.remove(&producer);
            } else if !aborting.contains(&producer) {
                numbers.extend(records_of(&batch).iter().map(|(_, number)| number.parse::<i64>().unwrap()));
            }
            offset = batch.next_offset();
        }
    }
    numbers
}
