//! Which member reads which partition.
//!
//! A member that is cut off from its coordinator cannot know that it was evicted. So it owns its partitions as a lease,
//! which each successful heartbeat renews for as long as no coordinator may evict it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use crate::wire::TopicPartition;

pub type Partitions = BTreeSet<TopicPartition>;

#[derive(Default)]
pub struct Owners {
    /// By application.
    leases: RefCell<BTreeMap<usize, Lease>>,
    changes: Cell<usize>,
}

struct Lease {
    partitions: Partitions,
    until: Instant,
}

impl Owners {
    /// Panics if another application owns one of the partitions.
    pub fn acquire(&self, application: usize, partitions: &Partitions, until: Instant) {
        if until <= Instant::now() {
            return;
        }
        for other in self.leases.borrow().keys().filter(|other| **other != application) {
            let shared = &self.owned_by(*other).unwrap_or_default() & partitions;
            assert!(shared.is_empty(), "applications {application} and {other} both own {shared:?}");
        }
        if self.owned_by(application).as_ref() != Some(partitions) {
            self.changes.update(|changes| changes + 1);
        }
        self.leases.borrow_mut().insert(application, Lease { partitions: partitions.clone(), until });
    }

    /// Gives up all but `kept`, and does not renew the lease.
    pub fn retain(&self, application: usize, kept: &Partitions) {
        if let Some(lease) = self.leases.borrow_mut().get_mut(&application) {
            lease.partitions.retain(|partition| kept.contains(partition));
        }
    }

    pub fn release(&self, application: usize) {
        self.leases.borrow_mut().remove(&application);
    }

    /// None without a valid lease.
    pub fn owned_by(&self, application: usize) -> Option<Partitions> {
        let leases = self.leases.borrow();
        leases.get(&application).filter(|lease| lease.until > Instant::now()).map(|lease| lease.partitions.clone())
    }

    /// How often an application got a lease that was not a plain renewal.
    pub fn changes(&self) -> usize {
        self.changes.get()
    }
}
