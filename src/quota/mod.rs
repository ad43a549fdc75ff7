//! Measures what clients use, and says how long one that is over its quota must wait.
//!
//! The quotas themselves are in the [`MetadataImage`]. Each broker measures its own traffic in its [`QuotaManagers`],
//! and the cluster has one [`ControllerMutationQuotaManager`]. Nothing here waits: `api` puts a [`Throttle`] into the
//! response, and `server` mutes the connection. A client that no quota applies to is not measured.

mod client_quota_manager;
mod connection_rates;
mod controller_mutations;
mod precedence;
mod rate;
mod sensors;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(crate) use self::client_quota_manager::ClientQuotaManager;
pub(crate) use self::connection_rates::{ConnectionRateLimits, ConnectionRates};
pub(crate) use self::controller_mutations::{ControllerMutationQuotaManager, Enforcement};
pub(crate) use self::precedence::QuotaClient;
use self::rate::Windows;
use crate::config::{BrokerConfig, broker_keys};
use crate::controller::MetadataImage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum QuotaType {
    Produce,
    Fetch,
    Request,
    ControllerMutation,
    /// The rate of new connections from one address.
    IpConnectionRate,
    /// The rate of new connections to a broker or one of its listeners.
    ListenerConnectionRate,
}

impl QuotaType {
    /// Returns the key, or the broker property, that sets this quota.
    pub fn name(self) -> &'static str {
        match self {
            Self::Produce => "producer_byte_rate",
            Self::Fetch => "consumer_byte_rate",
            Self::Request => "request_percentage",
            Self::ControllerMutation => "controller_mutation_rate",
            Self::IpConnectionRate => "connection_creation_rate",
            Self::ListenerConnectionRate => broker_keys::MAX_CONNECTION_CREATION_RATE.name,
        }
    }
}

/// A wait that a quota imposes. It is at least a millisecond.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Throttle {
    pub quota_type: QuotaType,
    pub time_ms: i32,
}

impl Throttle {
    /// Returns None for a time that is negative or rounds to 0.
    fn new(quota_type: QuotaType, time_ms: f64) -> Option<Self> {
        Some(Self { quota_type, time_ms: time_ms.round() as i32 }).filter(|throttle| throttle.time_ms > 0)
    }

    pub fn time(self) -> Duration {
        Duration::from_millis(self.time_ms as u64)
    }
}

/// What one broker measures.
pub(crate) struct QuotaManagers {
    pub produce: ClientQuotaManager,
    pub fetch: ClientQuotaManager,
    pub request: ClientQuotaManager,
    pub connections: ConnectionRates,
}

impl QuotaManagers {
    pub fn new(config: &BrokerConfig) -> Self {
        let windows =
            Windows::from_config(config, broker_keys::QUOTA_WINDOW_NUM, broker_keys::QUOTA_WINDOW_SIZE_SECONDS);
        Self {
            produce: ClientQuotaManager::new(QuotaType::Produce, windows),
            fetch: ClientQuotaManager::new(QuotaType::Fetch, windows),
            request: ClientQuotaManager::new(QuotaType::Request, windows),
            connections: ConnectionRates::new(windows),
        }
    }

    /// Call this at the start, and whenever the image's quotas have changed.
    pub fn on_quotas_changed(&self, image: &MetadataImage) {
        for manager in [&self.produce, &self.fetch, &self.request] {
            manager.on_quotas_changed(&image.quotas);
        }
        self.connections.on_quotas_changed(&image.quotas);
    }
}
