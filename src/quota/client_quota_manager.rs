//! One broker's measure of each client's bytes or request time, like Kafka's `ClientQuotaManager`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use super::precedence::{self, QuotaClient, Quotas};
use super::rate::{Rate, Windows};
use super::sensors::Sensors;
use super::{QuotaType, Throttle};

pub(crate) struct ClientQuotaManager {
    quota_type: QuotaType,
    windows: Windows,
    is_enabled: AtomicBool,
    rates: Sensors<Rate>,
}

impl ClientQuotaManager {
    pub(super) fn new(quota_type: QuotaType, windows: Windows) -> Self {
        Self { quota_type, windows, is_enabled: AtomicBool::new(false), rates: Sensors::default() }
    }

    /// Whether any entity has a quota of this type. If none has, the data path asks nothing else.
    pub fn is_enabled(&self) -> bool {
        self.is_enabled.load(Relaxed)
    }

    pub(super) fn on_quotas_changed(&self, quotas: &Quotas) {
        let is_enabled = quotas.values().any(|values| values.contains_key(self.quota_type.name()));
        self.is_enabled.store(is_enabled, Relaxed);
        if !is_enabled {
            self.rates.clear();
        }
    }

    /// Counts an amount against the client's quota, and returns the wait that brings its rate back to that quota. The
    /// wait for request time is at most one window. A negative amount takes back an earlier one.
    pub fn record(&self, quotas: &Quotas, client: QuotaClient<'_>, amount: f64, now: Instant) -> Option<Throttle> {
        let quota = precedence::find(quotas, self.quota_type, client)?;
        let excess_ms = self.rates.update(quota.shared_by, |rate| {
            rate.record(amount, self.windows, now);
            rate.excess_ms(quota.limit, self.windows, now)
        });
        let longest_ms = if self.quota_type == QuotaType::Request { self.windows.size_ms as f64 } else { f64::MAX };
        Throttle::new(self.quota_type, excess_ms.min(longest_ms))
    }

    /// Returns the most that an idle client may use at once without being throttled, or None if it has no quota.
    pub fn max_burst(&self, quotas: &Quotas, client: QuotaClient<'_>) -> Option<usize> {
        let seconds = self.windows.span_ms(self.windows.count - 1) as f64 / 1000.0;
        precedence::find(quotas, self.quota_type, client).map(|quota| (quota.limit * seconds) as usize)
    }
}
