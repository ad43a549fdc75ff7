//! Starting, stopping and crashing the brokers of a cluster, and checking their health.
//!
//! Each broker lives in a [`BrokerSlot`], which keeps its id, ports and log directory while it is down. An operation
//! that changes a broker holds the slot's lock from start to end. One that needs several slots locks them in order of
//! id. In a Kafka deployment this is the job of whatever supervises the broker processes.

mod control;
mod delays;
mod health;
mod identity;
mod slot;
mod status;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::{Mutex, MutexGuard, OwnedSemaphorePermit};

use self::identity::BrokerIdentity;
pub(crate) use self::slot::BrokerSlot;
pub(crate) use self::status::{BrokerRunState, BrokerStatus};
use super::data_dir::files::{self, CONTROLLER_DIR};
use super::error::ControlError;
use crate::broker::{Broker, BrokerDependencies, BrokerRegistry, ResetState};
use crate::config::{ClusterSettings, broker_keys};
use crate::controller::{MetadataImage, MetadataLog, MetadataStore};
use crate::host::Host;
use crate::limit::Limits;
use crate::log::Storage;
use crate::observe::Observers;
use crate::security::{ScramUser, SecurityByListener};
use crate::server::{self, ConnectionLimits};
use crate::services::Services;
use crate::task::{TaskGroup, block_in_place};
use crate::wire::BrokerId;

/// Owns the brokers of a cluster.
pub(crate) struct BrokerLifecycle {
    pub metadata: Arc<MetadataStore>,
    pub services: Arc<Services>,
    pub(super) observers: Observers,
    pub(super) reset: Arc<ResetState>,
    registry: Arc<BrokerRegistry>,
    /// A slot stays locked for the whole of an operation on its broker.
    slots: BTreeMap<BrokerId, Mutex<BrokerSlot>>,
    bootstrap_servers: String,
    storage: Storage,
    connection_limits: Arc<ConnectionLimits>,
    /// The cluster's own share of the process's file descriptors.
    _descriptors: Option<OwnedSemaphorePermit>,
    pub listener_security: SecurityByListener,
    /// Whether the cluster serves a schema registry.
    pub(super) has_registry: bool,
    /// The background tasks that belong to the whole cluster rather than to one broker.
    pub(super) tasks: TaskGroup,
    /// The data directory.
    pub(super) dir: PathBuf,
}

/// How [`BrokerLifecycle::shut_down`] leaves the brokers' files.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shutdown {
    /// Closes each log, so that the next start need not recover it.
    Clean,
    /// Writes nothing more, like a killed process.
    Unclean,
}

impl BrokerLifecycle {
    /// Replays the metadata log and binds the ports. Every broker is still down.
    pub(super) fn open(settings: &ClusterSettings, dir: &Path, host: Host) -> anyhow::Result<Self> {
        let storage = Storage::with_cache(host.disk.clone(), host.descriptors.log_files.clone());
        let mut image = MetadataImage::new(settings.kafka_version, settings.properties.clone());
        let metadata_log = MetadataLog::open(dir.join(CONTROLLER_DIR), storage.clone(), &mut image)?;
        let identities = identity::bind_brokers(settings, &image)?;
        let listener_security =
            SecurityByListener::load(settings, dir, identities.iter().flat_map(BrokerIdentity::hosts))?;
        settings.report_violations(identities.len(), &listener_security.violations)?;

        let ports: usize = identities.iter().map(|identity| identity.ports.len()).sum();
        let addresses: Vec<_> =
            identities.iter().filter_map(BrokerIdentity::bootstrap_address).map(|at| at.to_string()).collect();
        let slots = identities.into_iter().map(|identity| {
            let id = identity.registration.id;
            (id, Mutex::new(BrokerSlot { identity, broker: None, dir: files::broker_dir(dir, id) }))
        });
        let services = Arc::new(Services::new(
            host.clone(),
            settings.kafka_version,
            Limits::new(&image.broker_defaults),
            settings.authorizer.clone(),
        ));
        let observers = Observers::subscribe(&services.events, host.clock.clone());
        Ok(Self {
            slots: slots.collect(),
            bootstrap_servers: addresses.join(","),
            storage,
            listener_security,
            connection_limits: Arc::new(ConnectionLimits::new(
                &image.broker_defaults,
                host.descriptors.sockets.clone(),
            )),
            _descriptors: host.descriptors.reserve_for_cluster(ports),
            dir: dir.to_owned(),
            metadata: Arc::new(MetadataStore::new(
                host,
                metadata_log,
                image,
                services.clone(),
                services.change_notifier.clone(),
            )),
            services,
            observers,
            reset: Arc::default(),
            registry: Arc::default(),
            has_registry: settings.registry_address().is_some(),
            tasks: TaskGroup::default(),
        })
    }

    pub fn bootstrap_servers(&self) -> String {
        self.bootstrap_servers.clone()
    }

    /// The ids of all brokers, running or down, in order.
    pub fn broker_ids(&self) -> Vec<BrokerId> {
        self.slots.keys().copied().collect()
    }

    /// Returns the running broker, or `None` while it is down. Waits if the broker is being started or stopped.
    pub async fn broker(&self, id: BrokerId) -> Option<Arc<Broker>> {
        self.slots.get(&id)?.lock().await.broker.clone()
    }

    /// Like [`Self::broker`], but fails instead of waiting while the broker is being started or stopped.
    #[cfg(test)]
    pub fn try_broker(&self, id: BrokerId) -> Result<Option<Arc<Broker>>, tokio::sync::TryLockError> {
        Ok(self.slots[&id].try_lock()?.broker.clone())
    }

    pub(super) async fn live_brokers(&self) -> Vec<Arc<Broker>> {
        let mut brokers = Vec::new();
        for id in self.slots.keys() {
            brokers.extend(self.broker(*id).await);
        }
        brokers
    }

    /// Locks a broker's slot, so that the broker cannot start or stop. Fails for an unknown id.
    pub(super) async fn lock_slot(&self, id: BrokerId) -> Result<MutexGuard<'_, BrokerSlot>, ControlError> {
        let unknown = || {
            ControlError::Unknown(format!(
                "there is no broker {id}: this cluster has {}",
                describe_brokers(self.slots.keys())
            ))
        };
        Ok(self.slots.get(&id).ok_or_else(unknown)?.lock().await)
    }

    /// Locks every slot in order of id, so that no broker can start or stop until the guards are dropped.
    pub(super) async fn lock_all_slots(&self) -> Vec<MutexGuard<'_, BrokerSlot>> {
        let mut slots = Vec::new();
        for slot in self.slots.values() {
            slots.push(slot.lock().await);
        }
        slots
    }

    /// Stops every broker without moving any leader, so that the next start finds the cluster as it was.
    pub async fn shut_down(&self, shutdown: Shutdown) {
        self.tasks.cancel_and_join().await;
        for slot in self.slots.values() {
            if let Some(broker) = slot.lock().await.halt().await.filter(|_| shutdown == Shutdown::Clean) {
                broker.close();
            }
        }
    }

    /// Recovers a broker from its log directory and registers it. Clients can reach it only after [`Self::serve`].
    fn recover(&self, slot: &mut BrokerSlot) -> anyhow::Result<()> {
        let registration = slot.identity.registration.clone();
        let properties = slot.identity.own_properties(&slot.dir);
        let dependencies = BrokerDependencies {
            storage: self.storage.clone(),
            metadata: self.metadata.clone(),
            services: self.services.clone(),
            brokers: self.registry.clone(),
            reset: self.reset.clone(),
            group_event_listener: self.observers.findings.clone(),
        };
        let start = || Broker::start(registration, properties, slot.dir.clone(), dependencies);
        slot.broker = Some(block_in_place(start)?);
        Ok(())
    }

    fn serve(&self, slot: &BrokerSlot, sockets: Vec<(Arc<str>, TcpListener)>) {
        if let Some(broker) = &slot.broker {
            sockets.into_iter().for_each(|(listener, socket)| {
                server::serve(
                    broker,
                    self.listener_security.for_listener(&listener),
                    socket,
                    self.connection_limits.clone(),
                )
            });
        }
    }

    /// Records this start in the metadata log, and recovers every broker. No client can connect yet.
    pub(super) async fn recover_all(&self, settings: &ClusterSettings) -> anyhow::Result<()> {
        let users = ScramUser::from_settings(settings)?;
        self.metadata.change_now(|transaction| transaction.record_startup(settings.cluster_id.as_deref()))?;
        self.metadata.change_now(|transaction| transaction.replace_startup_users(users))?;
        for slot in self.slots.values() {
            self.recover(&mut *slot.lock().await)?;
        }
        Ok(())
    }

    /// Starts accepting connections on every broker, and schedules the preferred leader election.
    pub(super) async fn serve_all(&self) -> anyhow::Result<()> {
        for slot in self.slots.values() {
            let mut slot = slot.lock().await;
            let sockets = slot.listen()?;
            self.serve(&slot, sockets);
        }
        if self.slots.len() > 1 && self.metadata.image().broker_defaults.get(broker_keys::AUTO_LEADER_REBALANCE_ENABLE)
        {
            self.tasks.spawn(rebalance_leaders(self.metadata.clone()));
        }
        Ok(())
    }
}

/// Elects the preferred leaders every `leader.imbalance.check.interval.seconds`, if the metadata has changed.
async fn rebalance_leaders(metadata: Arc<MetadataStore>) {
    let interval = Duration::from_secs(
        metadata.image().broker_defaults.get(broker_keys::LEADER_IMBALANCE_CHECK_INTERVAL_SECONDS).max(1) as u64,
    );
    let mut balanced = None;
    loop {
        tokio::time::sleep(interval).await;
        let version = Some(metadata.image().version);
        // A failed write to the metadata log is logged where it happens, and the next interval tries again.
        if version != balanced && metadata.change(|transaction| transaction.elect_preferred_leaders()).is_ok() {
            balanced = version;
        }
    }
}

/// Formats broker ids for an error message, as in "brokers 1, 2".
fn describe_brokers<'a>(brokers: impl IntoIterator<Item = &'a BrokerId>) -> String {
    match &brokers.into_iter().map(BrokerId::to_string).collect::<Vec<_>>()[..] {
        [] => "no broker".to_owned(),
        [only] => format!("broker {only}"),
        many => format!("brokers {}", many.join(", ")),
    }
}
