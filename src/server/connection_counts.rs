//! Counts one broker's connections in all, by listener and by address. Kafka counts them in `ConnectionQuotas`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use tokio::task::AbortHandle;
use tokio::time::Instant;

/// How many connections one listener may accept.
pub(super) struct SlotLimits {
    /// `max.connections`, for all listeners together.
    pub of_broker: usize,
    pub of_listener: usize,
    /// Whether the listener accepts connections past `of_broker`. Those of other listeners are then closed.
    pub is_protected: bool,
}

pub(super) struct ConnectionCounts {
    state: Mutex<State>,
    slot_freed: Notify,
    created: Instant,
}

#[derive(Default)]
struct State {
    next_id: u64,
    open: BTreeMap<u64, OpenConnection>,
    by_listener: BTreeMap<Arc<str>, usize>,
    by_address: BTreeMap<IpAddr, usize>,
}

struct OpenConnection {
    listener: Arc<str>,
    address: IpAddr,
    is_protected: bool,
    /// In microseconds since the counts were created.
    last_active: Arc<AtomicU64>,
    /// None until the connection is being served.
    task: Option<AbortHandle>,
}

/// One connection's place in the counts. Dropping it frees that place.
pub(super) struct ConnectionSlot {
    pub id: u64,
    /// How many other connections its address had when it was counted.
    pub others_from_address: usize,
    counts: Arc<ConnectionCounts>,
    last_active: Arc<AtomicU64>,
}

impl Default for ConnectionCounts {
    fn default() -> Self {
        Self { state: Mutex::default(), slot_freed: Notify::new(), created: Instant::now() }
    }
}

impl ConnectionCounts {
    /// Counts a new connection. Returns None if its listener or its broker is full.
    pub fn try_add(
        self: &Arc<Self>,
        listener: &Arc<str>,
        address: IpAddr,
        limits: &SlotLimits,
    ) -> Option<ConnectionSlot> {
        let mut state = self.state.lock();
        let is_broker_full = state.open.len() >= limits.of_broker && !limits.is_protected;
        if is_broker_full || state.by_listener.get(listener).is_some_and(|count| *count >= limits.of_listener) {
            return None;
        }
        *state.by_listener.entry(listener.clone()).or_default() += 1;
        let from_address = state.by_address.entry(address).or_default();
        let others_from_address = std::mem::replace(from_address, *from_address + 1);
        state.next_id += 1;
        let slot = ConnectionSlot {
            id: state.next_id,
            others_from_address,
            counts: self.clone(),
            last_active: Arc::default(),
        };
        slot.mark_active();
        let connection = OpenConnection {
            listener: listener.clone(),
            address,
            is_protected: limits.is_protected,
            last_active: slot.last_active.clone(),
            task: None,
        };
        state.open.insert(slot.id, connection);
        Some(slot)
    }

    /// Returns a future that completes when a connection next ends. Call it before [`Self::try_add`].
    pub fn slot_freed(&self) -> Notified<'_> {
        self.slot_freed.notified()
    }

    /// Records the task that serves a connection, so that [`Self::close_excess`] can end it.
    pub fn set_task(&self, id: u64, task: AbortHandle) {
        if let Some(connection) = self.state.lock().open.get_mut(&id) {
            connection.task = Some(task);
        }
    }

    /// Closes the least recently active connections of unprotected listeners, until the broker has `max_connections`.
    pub fn close_excess(&self, max_connections: usize) {
        let mut state = self.state.lock();
        let excess = state.open.len().saturating_sub(max_connections);
        if excess == 0 {
            return;
        }
        let closable = state.open.iter().filter(|(_, open)| !open.is_protected && open.task.is_some());
        let mut by_activity: Vec<_> = closable.map(|(id, open)| (open.last_active.load(Relaxed), *id)).collect();
        by_activity.sort_unstable();
        let closed: Vec<_> = by_activity.into_iter().take(excess).filter_map(|(_, id)| state.remove(id)).collect();
        drop(state);
        for OpenConnection { address, task, .. } in closed {
            tracing::warn!("closing a connection from {address}: the broker has more than max.connections");
            task.iter().for_each(AbortHandle::abort);
        }
    }
}

impl State {
    fn remove(&mut self, id: u64) -> Option<OpenConnection> {
        let connection = self.open.remove(&id)?;
        decrement(self.by_listener.entry(connection.listener.clone()));
        decrement(self.by_address.entry(connection.address));
        Some(connection)
    }
}

/// Lowers a count, and removes it at 0.
fn decrement<K: Ord>(entry: Entry<'_, K, usize>) {
    if let Entry::Occupied(mut count) = entry {
        *count.get_mut() -= 1;
        if *count.get() == 0 {
            count.remove();
        }
    }
}

impl ConnectionSlot {
    pub fn mark_active(&self) {
        self.last_active.store(self.counts.created.elapsed().as_micros() as u64, Relaxed);
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        let removed = self.counts.state.lock().remove(self.id);
        drop(removed);
        self.counts.slot_freed.notify_waiters();
    }
}
