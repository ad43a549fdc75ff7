//! What the members together know about each record, and the checks on it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use tokio::time::Instant;

use super::{DELIVERY_COUNT_LIMIT, LOCK_DURATION};
use crate::cluster::simulation::world::{LEDGER, World};
use crate::wire::{LeaderEpoch, Offset};

/// A partition's index, and an offset in it.
pub type RecordId = (i32, Offset);

pub struct Deliveries {
    world: Rc<World>,
    records: RefCell<BTreeMap<RecordId, RecordHistory>>,
}

#[derive(Default)]
struct RecordHistory {
    value: String,
    holders: BTreeMap<String, Lease>,
    highest_delivery_count: i16,
    /// A member has asked to accept or reject it, whatever the answer was.
    may_be_finished: bool,
    /// Its holder has accepted or rejected it, and the leader has confirmed that.
    is_finished: bool,
}

/// For how long a member may rely on a lock. That counts from the request, since the lock was taken later. A new leader
/// knows no locks, as in Kafka.
#[derive(Clone, Copy)]
pub struct Lease {
    deadline: Instant,
    leader_epoch: LeaderEpoch,
}

impl Deliveries {
    pub fn new(world: Rc<World>) -> Self {
        Self { world, records: RefCell::default() }
    }

    /// Returns the lease that a request sent now would get.
    pub fn new_lease(&self, partition: i32) -> Lease {
        let leader_epoch = self.world.state(LEDGER, partition).leader_epoch;
        Lease { deadline: Instant::now() + LOCK_DURATION, leader_epoch }
    }

    pub fn on_acquired(&self, member: &str, id: RecordId, value: &str, delivery_count: i16, lease: Lease) {
        let mut records = self.records.borrow_mut();
        let record = records.entry(id).or_insert_with(|| RecordHistory { value: value.into(), ..Default::default() });
        assert_eq!(record.value, value, "{id:?} has changed");
        assert!(!record.is_finished, "{id:?} came again, to {member}");
        assert!(delivery_count <= DELIVERY_COUNT_LIMIT, "{id:?} has had {delivery_count} attempts");
        record.highest_delivery_count = record.highest_delivery_count.max(delivery_count);
        record.holders.insert(member.to_owned(), lease);
        record.holders.retain(|_, lease| self.is_valid(id, *lease));
        assert!(record.holders.len() <= 1, "{id:?} is held by {:?}", record.holders.keys());
    }

    /// Extends a lease that was valid when its renewal was sent.
    pub fn on_renewed(&self, member: &str, id: RecordId, lease: Lease) {
        self.update(id, |record| record.holders.insert(member.to_owned(), lease));
    }

    pub fn holds(&self, member: &str, id: RecordId) -> bool {
        self.update(id, |record| record.holders.get(member).is_some_and(|lease| self.is_valid(id, *lease)))
    }

    pub fn give_up(&self, member: &str, id: RecordId) {
        self.update(id, |record| record.holders.remove(member));
    }

    pub fn on_finishing(&self, id: RecordId) {
        self.update(id, |record| record.may_be_finished = true);
    }

    pub fn on_finished(&self, id: RecordId) {
        self.update(id, |record| record.is_finished = true);
    }

    pub fn check_none_is_lost(&self, partition: i32, log: &BTreeMap<Offset, String>) {
        let records = self.records.borrow();
        let delivered = records.range((partition, 0)..(partition + 1, 0));
        let values =
            BTreeMap::from_iter(delivered.clone().map(|((_, offset), record)| (*offset, record.value.clone())));
        assert_eq!(values, *log, "the delivered records of partition {partition} are not those of its log");
        for (id, record) in delivered {
            assert!(record.may_be_finished || record.highest_delivery_count == DELIVERY_COUNT_LIMIT, "{id:?} is lost");
        }
    }

    fn is_valid(&self, (partition, _): RecordId, lease: Lease) -> bool {
        Instant::now() < lease.deadline && self.world.state(LEDGER, partition).leader_epoch == lease.leader_epoch
    }

    fn update<T>(&self, id: RecordId, change: impl FnOnce(&mut RecordHistory) -> T) -> T {
        change(self.records.borrow_mut().get_mut(&id).unwrap())
    }
}
