//! How often, and for how long, each client has been throttled by each quota, over all brokers.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use lru::LruCache;
use parking_lot::Mutex;

use crate::event::ThrottledParty;
use crate::host::Clock;
use crate::quota::{QuotaType, Throttle};

/// Past this many, the client that was throttled longest ago is forgotten.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const MAX_NAME_CHARACTERS: usize = 255;

pub(crate) struct ThrottleMetrics {
    clock: Arc<dyn Clock>,
    totals: Mutex<LruCache<ThrottledClient, ThrottleTotals>>,
}

/// A quota and a client. A request has a user and a client id, and a new connection has only an address. What does not
/// apply is empty.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ThrottledClient {
    pub quota_type: QuotaType,
    pub user: String,
    pub client_id: String,
    pub ip: String,
}

#[derive(Clone, Copy)]
pub(crate) struct ThrottleTotals {
    pub count: i64,
    pub time_ms: i64,
    /// When the last of the waits ends.
    pub until: Instant,
}

impl ThrottleMetrics {
    pub(super) fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, totals: Mutex::new(LruCache::sparse(CAPACITY)) }
    }

    /// Returns the clients, the most recently throttled first.
    pub fn list(&self) -> Vec<(ThrottledClient, ThrottleTotals)> {
        self.totals.lock().iter().map(|(client, totals)| (client.clone(), *totals)).collect()
    }

    pub(super) fn count(&self, party: ThrottledParty<'_>, throttle: Throttle) {
        let short = |name: &str| name.chars().take(MAX_NAME_CHARACTERS).collect();
        let [user, client_id, ip] = match party {
            ThrottledParty::Client(client) => [short(client.user), short(client.client_id), String::new()],
            ThrottledParty::Address(address) => [String::new(), String::new(), address.to_string()],
        };
        let client = ThrottledClient { quota_type: throttle.quota_type, user, client_id, ip };
        let until = self.clock.now().instant + throttle.time();
        let mut all = self.totals.lock();
        let totals = all.get_or_insert_mut(client, || ThrottleTotals { count: 0, time_ms: 0, until });
        totals.count += 1;
        totals.time_ms += i64::from(throttle.time_ms);
        totals.until = totals.until.max(until);
    }
}
