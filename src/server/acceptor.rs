//! Accepts the connections of one socket within its broker's limits, like Kafka's `Acceptor`.
//!
//! A connection past the limit of its listener or its broker waits, and so do all behind it. One past the limit of its
//! address is closed. That goes for the number of connections and for their rate. A change of the limits applies at once.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{Sleep, sleep};

use super::connection;
use super::connection_counts::{ConnectionCounts, ConnectionSlot, SlotLimits};
use super::limits::{ConnectionLimits, ConnectionPermit};
use super::port::resolve_host;
use super::socket::Socket;
use crate::api::ClientSession;
use crate::broker::Broker;
use crate::config::{BrokerConfig, broker_keys};
use crate::event::{Event, ThrottledParty};
use crate::quota::{ConnectionRateLimits, Throttle};
use crate::security::ListenerSecurity;
use crate::task::block_in_place;

/// The pause after a failed accept, which usually means that the process is out of file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

pub(super) struct Acceptor {
    broker: Arc<Broker>,
    security: Arc<ListenerSecurity>,
    limits: Arc<ConnectionLimits>,
    counts: Arc<ConnectionCounts>,
    broker_config: watch::Receiver<Arc<BrokerConfig>>,
    config: AcceptorConfig,
}

/// What the broker's config says about one listener's connections.
struct AcceptorConfig {
    slots: SlotLimits,
    rates: ConnectionRateLimits,
    max_per_address: usize,
    address_overrides: BTreeMap<IpAddr, usize>,
}

impl Acceptor {
    pub fn new(broker: Arc<Broker>, security: Arc<ListenerSecurity>, limits: Arc<ConnectionLimits>) -> Self {
        let mut broker_config = broker.watch_config();
        let current = broker_config.borrow_and_update().clone();
        let config = AcceptorConfig::new(&current, &security.listener);
        Self { counts: limits.counts_of(broker.id), broker, security, limits, broker_config, config }
    }

    pub async fn run(mut self, socket: TcpListener) {
        loop {
            let accepted = tokio::select! {
                biased;
                Ok(()) = self.broker_config.changed() => {
                    self.reconfigure();
                    continue;
                }
                accepted = socket.accept() => accepted,
            };
            match accepted.and_then(|(stream, client)| Ok((stream.local_addr()?, stream, client))) {
                Ok((local, stream, client)) => self.admit(stream, client, local).await,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(ACCEPT_BACKOFF).await;
                }
            }
        }
    }

    fn reconfigure(&mut self) {
        let current = self.broker_config.borrow_and_update().clone();
        self.config = AcceptorConfig::new(&current, &self.security.listener);
        self.counts.close_excess(self.config.slots.of_broker);
    }

    /// Waits until there is room for the connection, and then serves or closes it.
    async fn admit(&mut self, stream: TcpStream, client: SocketAddr, local: SocketAddr) {
        let address = client.ip().to_canonical();
        if let Some(throttle) = self.broker.quotas.connections.record(&self.config.rates, self.now()) {
            self.throttled(address, throttle).await;
        }
        let slot = self.wait_for_slot(address).await;
        if let Some(throttle) = self.broker.quotas.connections.record_address(address, &self.config.rates, self.now()) {
            let (wait, descriptor) = (self.throttled(address, throttle), self.limits.acquire_descriptor().await);
            self.broker.tasks.spawn_isolated(async move {
                wait.await;
                drop((stream, descriptor));
            });
            return;
        }
        let max_from_address = self.config.max_from(address);
        if slot.others_from_address >= max_from_address {
            tracing::warn!(
                "closing the connection from {client}: max.connections.per.ip allows that address {max_from_address}"
            );
            return;
        }
        let id = slot.id;
        let permit = ConnectionPermit { slot, _descriptor: self.limits.acquire_descriptor().await };
        let (socket, handle) = Socket::with_handle(stream);
        let session = ClientSession::new(self.broker.clone(), self.security.listener.clone(), client, local, handle);
        let serving = connection::serve(socket, session, self.security.clone(), self.limits.clone(), permit);
        self.counts.set_task(id, self.broker.tasks.spawn_isolated(serving));
        self.counts.close_excess(self.config.slots.of_broker);
    }

    fn now(&self) -> Instant {
        self.broker.host.now().instant
    }

    /// Reports a throttle, and returns the wait for its end.
    fn throttled(&self, address: IpAddr, throttle: Throttle) -> Sleep {
        self.broker.services.events.emit(Event::Throttled { party: ThrottledParty::Address(address), throttle });
        sleep(throttle.time())
    }

    async fn wait_for_slot(&mut self, address: IpAddr) -> ConnectionSlot {
        let counts = self.counts.clone();
        let mut has_warned = false;
        loop {
            // The config may have changed while the connection arrived or waited.
            if self.broker_config.has_changed().unwrap_or(false) {
                self.reconfigure();
            }
            let slot_freed = counts.slot_freed();
            if let Some(slot) = counts.try_add(&self.security.listener, address, &self.config.slots) {
                return slot;
            }
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!("a new connection waits until another closes: raise max.connections");
            }
            tokio::select! {
                () = slot_freed => {}
                Ok(()) = self.broker_config.changed() => self.reconfigure(),
            }
        }
    }
}

impl AcceptorConfig {
    /// A limit of 0 on a broker or a listener counts as 1, so that the broker stays reachable.
    fn new(config: &BrokerConfig, listener: &str) -> Self {
        let overrides = config.max_connections_per_host();
        Self {
            slots: SlotLimits {
                of_broker: config.get(broker_keys::MAX_CONNECTIONS).max(1),
                of_listener: config.listener_limit(listener, broker_keys::MAX_CONNECTIONS).max(1),
                is_protected: config.is_protected_listener(listener),
            },
            rates: ConnectionRateLimits::new(config, listener),
            max_per_address: config.get(broker_keys::MAX_CONNECTIONS_PER_IP),
            address_overrides: overrides.filter_map(|(host, limit)| Some((resolve_override(host)?, limit))).collect(),
        }
    }

    fn max_from(&self, address: IpAddr) -> usize {
        self.address_overrides.get(&address).copied().unwrap_or(self.max_per_address)
    }
}

fn resolve_override(host: &str) -> Option<IpAddr> {
    block_in_place(|| resolve_host(host))
        .inspect_err(|error| tracing::warn!("ignoring {host:?} in max.connections.per.ip.overrides: {error}"))
        .ok()
        .map(|address| address.to_canonical())
}
