//! The rates at which one broker accepts connections (KIP-612): in all, on each listener, and from each address. Kafka
//! measures them in `ConnectionQuotas`.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Instant;

use parking_lot::Mutex;

use super::precedence::Quotas;
use super::rate::{Rate, Windows};
use super::sensors::Sensors;
use super::{QuotaType, Throttle};
use crate::config::{BrokerConfig, broker_keys};

/// The default of each connection rate, which means no limit.
const UNLIMITED: usize = i32::MAX as usize;

pub(crate) struct ConnectionRates {
    windows: Windows,
    /// Each address's `connection_creation_rate`. None is the default entity.
    ip_limits: Mutex<BTreeMap<Option<IpAddr>, f64>>,
    rates: Sensors<Rate>,
}

/// What `max.connection.creation.rate` says about the connections of one listener.
pub(crate) struct ConnectionRateLimits(Vec<(Scope, f64)>);

#[derive(Hash)]
enum Scope {
    Broker,
    Listener(String),
    Address(IpAddr),
}

impl ConnectionRateLimits {
    pub fn new(config: &BrokerConfig, listener: &str) -> Self {
        let key = broker_keys::MAX_CONNECTION_CREATION_RATE;
        let of_broker = if config.is_protected_listener(listener) { UNLIMITED } else { config.get(key) };
        let limits =
            [(Scope::Broker, of_broker), (Scope::Listener(listener.to_owned()), config.listener_limit(listener, key))];
        Self(limits.into_iter().filter(|it| it.1 < UNLIMITED).map(|(scope, limit)| (scope, limit as f64)).collect())
    }
}

impl ConnectionRates {
    pub(super) fn new(windows: Windows) -> Self {
        Self { windows, ip_limits: Mutex::default(), rates: Sensors::default() }
    }

    pub(super) fn on_quotas_changed(&self, quotas: &Quotas) {
        let limits = quotas.iter().filter_map(|(entity, values)| {
            // The controller accepts only addresses and `localhost`.
            let address = |name: &String| name.parse::<IpAddr>().unwrap_or(Ipv4Addr::LOCALHOST.into()).to_canonical();
            Some((entity.get("ip")?.as_ref().map(address), *values.get(QuotaType::IpConnectionRate.name())?))
        });
        *self.ip_limits.lock() = limits.collect();
    }

    /// Counts a new connection. Returns how long the listener must wait before it serves that one and accepts another.
    pub fn record(&self, limits: &ConnectionRateLimits, now: Instant) -> Option<Throttle> {
        let waits = limits.0.iter().map(|(scope, limit)| self.add(scope, 1.0, *limit, now));
        Throttle::new(QuotaType::ListenerConnectionRate, waits.fold(0.0, f64::max))
    }

    /// Counts that connection against its address. If this returns a wait, the connection must be closed after it,
    /// unserved, and counts against no rate.
    pub fn record_address(&self, address: IpAddr, limits: &ConnectionRateLimits, now: Instant) -> Option<Throttle> {
        let limit = {
            let ip_limits = self.ip_limits.lock();
            *ip_limits.get(&Some(address)).or(ip_limits.get(&None))?
        };
        let own = (Scope::Address(address), limit);
        let throttle = Throttle::new(QuotaType::IpConnectionRate, self.add(&own.0, 1.0, limit, now))?;
        for (scope, limit) in limits.0.iter().chain([&own]) {
            self.add(scope, -1.0, *limit, now);
        }
        Some(throttle)
    }

    /// Returns the wait in milliseconds, which is at most one window.
    fn add(&self, scope: &Scope, count: f64, limit: f64, now: Instant) -> f64 {
        self.rates.update(scope, |rate| {
            rate.record(count, self.windows, now);
            rate.excess_ms(limit, self.windows, now).min(self.windows.size_ms as f64)
        })
    }
}
