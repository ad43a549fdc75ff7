//! The timers of a shard's groups, ordered by deadline. `timeouts` handles those that expire.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A timer of one group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum GroupTimer {
    /// The rebalance timeout, or the initial delay, within which a classic group's members must send JoinGroup. In a
    /// Streams group, the initial rebalance delay.
    JoinPhase,
    /// The rebalance timeout within which a classic group's members must send SyncGroup.
    SyncPhase,
    Member(Arc<str>, MemberTimeout),
}

/// A timeout after which one member is removed from its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MemberTimeout {
    /// The member must send a heartbeat within its session timeout.
    Session,
    /// A member of a consumer or Streams group must revoke what it has lost within its rebalance timeout.
    Rebalance,
    /// A classic member of a consumer group must rejoin within its rebalance timeout.
    Join,
    /// A classic member of a consumer group must send SyncGroup within its rebalance timeout.
    Sync,
}

/// A group id and one of that group's timers.
type TimerKey = (Arc<str>, GroupTimer);

/// The scheduled timers. Scheduling a timer again replaces its deadline.
#[derive(Default)]
pub(super) struct TimerQueue {
    by_timer: BTreeMap<TimerKey, Instant>,
    by_time: BTreeSet<(Instant, TimerKey)>,
}

impl TimerQueue {
    pub fn set(&mut self, key: TimerKey, deadline: Instant) {
        self.cancel(key.clone());
        self.by_timer.insert(key.clone(), deadline);
        self.by_time.insert((deadline, key));
    }

    pub fn is_set(&self, key: &TimerKey) -> bool {
        self.by_timer.contains_key(key)
    }

    pub fn cancel(&mut self, key: TimerKey) {
        if let Some(deadline) = self.by_timer.remove(&key) {
            self.by_time.remove(&(deadline, key));
        }
    }

    pub fn cancel_group(&mut self, group_id: &Arc<str>) {
        let from_first = self.by_timer.range((group_id.clone(), GroupTimer::JoinPhase)..).map(|(key, _)| key);
        let keys: Vec<TimerKey> = from_first.take_while(|(group, _)| group == group_id).cloned().collect();
        keys.into_iter().for_each(|key| self.cancel(key));
    }

    pub fn next(&self) -> Option<Instant> {
        self.by_time.first().map(|(deadline, _)| *deadline)
    }

    /// Removes and returns the earliest timer, if its deadline has passed.
    pub fn pop_due(&mut self, now: Instant) -> Option<TimerKey> {
        let (_, key) = self.by_time.first().filter(|(deadline, _)| *deadline <= now)?.clone();
        self.cancel(key.clone());
        Some(key)
    }
}

/// Converts a timeout to a `Duration`. Clients may send a negative timeout, which counts as zero.
pub(super) fn millis(milliseconds: impl Into<i64>) -> Duration {
    Duration::from_millis(u64::try_from(milliseconds.into()).unwrap_or(0))
}
