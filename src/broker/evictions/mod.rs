//! Tracks the group members that a reset has evicted, until they have rejoined.
//!
//! A reset deletes groups while their consumers are running, which cannot happen on Kafka. Such a consumer keeps
//! fetching until a heartbeat fails. It then drops its positions and rejoins. These rules give it each new record
//! exactly once:
//!
//! - Its fetches return no records until it has rejoined, because it would read those records again afterwards.
//! - The members of a group rejoin together, so that no partition moves to another member after it was read.
//! - Its commits of offsets from before the reset are acknowledged but not stored.
//! - If its group has no committed offset, it starts where the log ended at the reset, not at the latest offset.
//!
//! A Fetch has no member id, so it is matched by client id and topic. That can delay another client with the same id,
//! but every wait has a timeout. None of this state is stored. The `api` module applies these rules to requests.

mod group;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub(crate) use group::{Caller, EvictedGroup};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::member_connections::MemberIds;
use super::{Broker, ConnectionHandle};
use crate::controller::{MetadataImage, OFFSETS_TOPIC, PartitionRegistration};
use crate::coordinator::group::GroupType;
use crate::coordinator::partition_for;
use crate::host::Host;
use crate::wire::TopicPartition;

/// How many members from earlier resets are remembered. A client that never rejoins would otherwise add one at each
/// reset.
const MAX_EARLIER_MEMBERS: usize = 1_000;
/// The most ids that are kept of members that Ottla disconnected. Beyond it, the earlier ones are forgotten.
const MAX_DISCONNECTED_MEMBERS: usize = 10_000;
/// How often a waiting request rechecks its condition, because timeouts and closed connections send no notification.
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Evictions {
    state: Mutex<EvictionState>,
    /// False while no member is expected to rejoin, so that a Fetch normally costs one atomic load here.
    may_hold_fetches: AtomicBool,
    changed: Notify,
}

#[derive(Default)]
struct EvictionState {
    groups: BTreeMap<Arc<str>, EvictedGroup>,
    /// The topics that the last reset filled from a snapshot. All others started empty.
    restored_topics: BTreeSet<Arc<str>>,
    /// The members whose last connection was closed by Ottla, through a fault or a crash, and not by their client.
    disconnected_by_broker: MemberIds,
}

impl Evictions {
    /// Evicts the members of every group. A reset calls this just before it deletes the groups, with the metadata log
    /// locked.
    pub fn evict_all(&self, brokers: &[Arc<Broker>], snapshot: Option<&MetadataImage>) {
        let Some(any_broker) = brokers.first() else { return };
        let image = any_broker.image();
        let now = any_broker.host.now().instant;
        let mut found = Vec::new();
        for broker in brokers {
            broker.group_coordinator.inspect_all(|groups| {
                let overviews = groups.group_ids().filter_map(|id| Some((id.clone(), groups.overview(&*image, id)?)));
                // A share consumer has no positions to drop, so none of these rules applies to it.
                found.extend(overviews.filter(|(_, it)| !it.members.is_empty() && it.group_type != GroupType::Share));
            });
        }

        let mut state = self.state.lock();
        let mut room = MAX_EARLIER_MEMBERS;
        state.groups.retain(|_, group| group.carry_over(now, &mut room));
        state.restored_topics = snapshot.iter().flat_map(|it| it.topics()).map(|topic| topic.name.clone()).collect();
        let disconnected = std::mem::take(&mut state.disconnected_by_broker);
        // After a change of coordinator, a member may still be connected to the old one.
        let connection_of = |member_id: &str| {
            let mut connections = brokers.iter().map(|broker| broker.member_connections.connection_of(member_id));
            connections.find(|connection| connection.strong_count() > 0).unwrap_or_default()
        };
        for (id, overview) in found {
            // A member without a connection has stopped, unless Ottla closed that connection.
            state.groups.entry(id).or_default().add(
                overview,
                connection_of,
                |member| disconnected.contains(member),
                now,
            );
        }
        self.may_hold_fetches.store(!state.groups.is_empty(), SeqCst);
    }

    /// Records which side ended a connection, just before its socket closes. A member that Ottla disconnected will
    /// reconnect.
    pub fn on_connection_closing(&self, connection: &Arc<ConnectionHandle>, is_broker_halting: bool, now: Instant) {
        let members = connection.members();
        if members.len() == 0 {
            return;
        }
        // While a broker halts, a client may close one connection because it lost another, so that close is not the
        // client's choice either.
        let is_closed_by_broker = is_broker_halting || connection.is_open();
        let mut state = self.state.lock();
        if state.disconnected_by_broker.len() > MAX_DISCONNECTED_MEMBERS {
            state.disconnected_by_broker = MemberIds::default();
        }
        for member_id in members {
            if is_closed_by_broker {
                state.disconnected_by_broker.insert(&member_id)
            } else {
                state.disconnected_by_broker.remove(&member_id)
            }
        }
        state.groups.values_mut().for_each(|group| group.expect_reconnection(connection, now));
        self.may_hold_fetches.store(!state.groups.is_empty(), SeqCst);
    }

    /// Restarts the reconnection timeout of disconnected members, because their broker may have been down until now.
    pub fn on_broker_started(&self, now: Instant) {
        let mut state = self.state.lock();
        state.groups.values_mut().for_each(|group| group.renew_reconnections(now));
        self.may_hold_fetches.store(!state.groups.is_empty(), SeqCst);
    }

    /// Reads a group's evicted members. Returns None if the group has none.
    pub fn inspect<T>(&self, group_id: &str, read: impl FnOnce(&EvictedGroup) -> T) -> Option<T> {
        self.state.lock().groups.get(group_id).map(read)
    }

    /// Changes a group's evicted members, and wakes the waiting requests if `change` returns true.
    pub fn update(&self, group_id: &str, change: impl FnOnce(&mut EvictedGroup) -> bool) -> bool {
        let mut state = self.state.lock();
        let has_changed = state.groups.get_mut(group_id).is_some_and(change);
        if has_changed {
            self.may_hold_fetches.store(true, SeqCst);
            drop(state);
            self.changed.notify_waiters();
        }
        has_changed
    }

    pub fn may_hold_fetches(&self) -> bool {
        self.may_hold_fetches.load(SeqCst)
    }

    /// Whether this client's fetches of a topic must return no records for now.
    pub fn holds_fetch(&self, client_id: &str, topic: &str, now: Instant) -> bool {
        let state = self.state.lock();
        if !state.groups.values().any(|group| group.is_rejoining(now)) {
            self.may_hold_fetches.store(false, SeqCst);
            return false;
        }
        state.groups.values().any(|group| group.holds_fetch(client_id, topic, now))
    }

    /// Returns the topics that one Metadata response to this client must report as missing. See
    /// [`EvictedGroup::take_deletion_notice`].
    pub fn take_deletion_notices(&self, client_id: &str) -> BTreeSet<Arc<str>> {
        self.state.lock().groups.values_mut().flat_map(|group| group.take_deletion_notice(client_id)).collect()
    }

    pub fn is_restored(&self, topic: &str) -> bool {
        self.state.lock().restored_topics.contains(topic)
    }

    /// Whether this ListOffsets is a rejoined member applying `auto.offset.reset`. It returns true once for each member
    /// and partition.
    pub fn take_offset_reset(&self, client_id: &str, partition: &TopicPartition, now: Instant) -> bool {
        let mut state = self.state.lock();
        state.restored_topics.contains(&partition.topic)
            && state.groups.values_mut().any(|group| group.take_offset_reset(client_id, partition, now))
    }

    /// Waits until a condition on the evicted members is no longer true.
    pub async fn wait_while(&self, host: &Host, condition: impl Fn(Instant) -> bool) {
        loop {
            let changed = self.changed.notified();
            if !condition(host.now().instant) {
                return;
            }
            tokio::time::timeout(RECHECK_INTERVAL, changed).await.unwrap_or_default();
        }
    }
}

impl Broker {
    pub fn is_coordinator_of(&self, group_id: &str) -> bool {
        offsets_partition(&self.image(), group_id).is_some_and(|partition| partition.leader == Some(self.id))
    }
}

fn offsets_partition<'a>(image: &'a MetadataImage, group_id: &str) -> Option<&'a PartitionRegistration> {
    let topic = image.topic(OFFSETS_TOPIC)?;
    topic.partition(partition_for(group_id, topic.partitions.len()))
}
