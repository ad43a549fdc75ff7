//! A share consumer. It has one share session after another, each on a new connection and with a new member id.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use super::deliveries::{Deliveries, Lease, RecordId};
use super::{GROUP, LOCK_DURATION};
use crate::cluster::simulation::groups::connection::Connection;
use crate::cluster::simulation::world::{LEDGER, PARTITIONS, World};
use crate::wire::batch::{self, testing::records_of};
use crate::wire::messages::share_fetch::{AcknowledgePartition, AcknowledgeTopic, AcknowledgementBatch, PartitionData};
use crate::wire::messages::{ShareAcknowledgeRequest, ShareFetchRequest};

const VERSION: i16 = 2;
const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;
const REJECT: i8 = 3;
const RENEW: i8 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Members release and reject records, let their locks end, and disconnect.
    Faulty,
    /// Members accept every record.
    Draining,
    Ended,
}

struct Session<'a> {
    world: &'a World,
    deliveries: &'a Deliveries,
    phase: &'a Cell<Phase>,
    member_id: String,
    connection: Connection,
    epoch: i32,
    /// The records that it has acquired and not acknowledged. Their locks may have ended.
    held: BTreeSet<RecordId>,
}

/// One request's acknowledgements, and the leases that begin with it.
struct Sent {
    /// Only for the records whose leases were valid.
    types: BTreeMap<RecordId, i8>,
    leases: Vec<Lease>,
}

pub async fn run(world: Rc<World>, deliveries: Rc<Deliveries>, phase: Rc<Cell<Phase>>, index: usize) {
    for number in (0..).take_while(|_| phase.get() != Phase::Ended) {
        tokio::time::sleep(Duration::from_millis(1 + world.pick(500) as u64)).await;
        let leader = world.state(LEDGER, world.pick(PARTITIONS as usize) as i32).leader;
        // A broker that is being started or stopped refuses the connection.
        let Some(leader) = leader.and_then(|id| world.cluster.lifecycle.try_broker(id).ok().flatten()) else {
            continue;
        };
        let member_id = format!("member{index}.{number}");
        world.trace(format!("{member_id} connects to {}", leader.id));
        let connection = Connection::open(leader, member_id.clone());
        let (world, deliveries, phase) = (&*world, &*deliveries, &*phase);
        let mut session = Session { world, deliveries, phase, member_id, connection, epoch: 0, held: BTreeSet::new() };
        session.run().await;
        session.give_up_all();
        world.trace(format!("{} disconnects", session.member_id));
    }
}

impl Session<'_> {
    /// Returns None if the broker has gone.
    async fn run(&mut self) -> Option<()> {
        self.fetch().await?;
        loop {
            let is_faulty = self.phase.get() == Phase::Faulty;
            let is_slow = is_faulty && self.world.pick(8) == 0;
            let longest = if is_slow { 2 * LOCK_DURATION.as_millis() as usize } else { 500 };
            tokio::time::sleep(Duration::from_millis(self.world.pick(longest) as u64)).await;
            match self.world.pick(16) {
                0 if is_faulty => return Some(()),
                0..2 => return self.acknowledge(true).await,
                2..6 => self.acknowledge(false).await?,
                _ => self.fetch().await?,
            }
        }
    }

    async fn fetch(&mut self) -> Option<()> {
        let (topics, sent) = self.choose_acknowledgements(&[ACCEPT, ACCEPT, RELEASE, RELEASE, RELEASE, REJECT]);
        let request = ShareFetchRequest {
            group_id: Some(GROUP.into()),
            member_id: Some(self.member_id.clone().into()),
            share_session_epoch: self.epoch,
            max_wait_ms: self.world.pick(1000) as i32,
            min_bytes: 1,
            max_records: 1 + self.world.pick(8) as i32,
            batch_size: 1 + self.world.pick(8) as i32,
            share_acquire_mode: self.world.pick(2) as i8,
            topics,
            ..Default::default()
        };
        self.epoch += 1;
        let response = self.connection.send(&request, VERSION, |_| ()).await?;
        assert_eq!(response.error_code, 0);
        for partition in response.responses.iter().flat_map(|topic| &topic.partitions) {
            self.on_acknowledged(&sent, partition.partition_index, partition.acknowledge_error_code);
            self.on_fetched(&sent, partition);
        }
        Some(())
    }

    async fn acknowledge(&mut self, closes: bool) -> Option<()> {
        let (topics, sent) = self.choose_acknowledgements(&[ACCEPT, RELEASE, if closes { REJECT } else { RENEW }]);
        if closes {
            self.give_up_all();
        }
        let request = ShareAcknowledgeRequest {
            group_id: Some(GROUP.into()),
            member_id: Some(self.member_id.clone().into()),
            share_session_epoch: if closes { -1 } else { self.epoch },
            is_renew_ack: !closes,
            topics,
        };
        self.epoch += 1;
        let response = self.connection.send(&request, VERSION, |_| ()).await?;
        assert_eq!(response.error_code, 0);
        for partition in response.responses.iter().flat_map(|topic| &topic.partitions) {
            self.on_acknowledged(&sent, partition.partition_index, partition.error_code);
        }
        Some(())
    }

    /// Gives most of the held records one of `choices`. Returns a list that names every partition.
    fn choose_acknowledgements(&mut self, choices: &[i8]) -> (Vec<AcknowledgeTopic>, Sent) {
        let new_partition = |partition_index| AcknowledgePartition { partition_index, ..Default::default() };
        let mut partitions = Vec::from_iter((0..PARTITIONS).map(new_partition));
        let leases = (0..PARTITIONS).map(|partition| self.deliveries.new_lease(partition)).collect();
        let mut sent = Sent { types: BTreeMap::new(), leases };
        for id @ (partition, offset) in self.held.clone() {
            let kind = match self.phase.get() {
                Phase::Faulty if self.world.pick(5) == 0 => continue,
                Phase::Faulty => choices[self.world.pick(choices.len())],
                Phase::Draining | Phase::Ended => ACCEPT,
            };
            self.world.trace(format!("{} acknowledges {id:?} with type {kind}", self.member_id));
            sent.types.extend(self.deliveries.holds(&self.member_id, id).then_some((id, kind)));
            if kind != RENEW {
                self.held.remove(&id);
                self.deliveries.give_up(&self.member_id, id);
            }
            if matches!(kind, ACCEPT | REJECT) {
                self.deliveries.on_finishing(id);
            }
            let batches = &mut partitions[partition as usize].acknowledgement_batches;
            if batches.last().is_none_or(|last| last.last_offset + 1 < offset) {
                batches.push(AcknowledgementBatch { first_offset: offset, ..Default::default() });
            }
            let batch = batches.last_mut().unwrap();
            batch.last_offset = offset;
            batch.acknowledge_types.push(kind);
        }
        let topic_id = self.world.cluster.metadata.image().topic(LEDGER).unwrap().id.0;
        (vec![AcknowledgeTopic { topic_id, partitions }], sent)
    }

    fn on_acknowledged(&self, sent: &Sent, partition: i32, error_code: i16) {
        if error_code != 0 {
            return self.world.trace(format!("{} gets error {error_code} for partition {partition}", self.member_id));
        }
        for (id, kind) in sent.types.range((partition, 0)..(partition + 1, 0)) {
            match *kind {
                ACCEPT | REJECT => self.deliveries.on_finished(*id),
                RENEW => self.deliveries.on_renewed(&self.member_id, *id, sent.leases[partition as usize]),
                _ => {}
            }
        }
    }

    fn on_fetched(&mut self, sent: &Sent, data: &PartitionData) {
        let values = BTreeMap::from_iter(batch::complete_batches(&data.records).flat_map(|batch| records_of(&batch)));
        let (partition, lease) = (data.partition_index, sent.leases[data.partition_index as usize]);
        for acquired in &data.acquired_records {
            let (offsets, count) = (acquired.first_offset..=acquired.last_offset, acquired.delivery_count);
            self.world.trace(format!("{} gets {offsets:?} of partition {partition}, attempt {count}", self.member_id));
            for offset in offsets {
                self.deliveries.on_acquired(&self.member_id, (partition, offset), &values[&offset], count, lease);
                self.held.insert((partition, offset));
            }
        }
    }

    fn give_up_all(&mut self) {
        std::mem::take(&mut self.held).into_iter().for_each(|id| self.deliveries.give_up(&self.member_id, id));
    }
}
