//! A cluster without sockets, on a simulated clock and disk.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::broker::Broker;
use crate::cluster::{ClusterState, Shutdown};
use crate::config::{ClusterSettings, DataDir, RegistryOption, TopicSpec, properties};
use crate::controller::{OFFSETS_TOPIC, PartitionRegistration, TRANSACTIONS_TOPIC};
use crate::host::disk::MemoryDisk;
use crate::host::{Host, Random};
use crate::replica_manager::Partition;
use crate::wire::BrokerId;
use crate::wire::batch::testing::NOW;

pub const TOPIC: &str = "orders";
/// A topic for transactions and share groups. It never allows unclean leader elections.
pub const LEDGER: &str = "ledger";
pub const PARTITIONS: i32 = 2;
pub const DIR: &str = "/data";
pub const MAX_LAG: Duration = Duration::from_secs(10);
/// The interval between preferred leader elections.
pub const REBALANCE_INTERVAL: Duration = Duration::from_secs(30);

/// Why the simulated process ends before a restart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    ProcessKilled,
    /// The disk also loses whatever was not synced.
    PowerLoss,
}

/// One simulation run: the cluster, its disk, the seeded random numbers and the trace of events.
pub struct World {
    pub cluster: Arc<ClusterState>,
    pub host: Host,
    pub disk: Arc<MemoryDisk>,
    /// Whether each write is synced to the disk.
    pub flushes: bool,
    /// Whether [`TOPIC`] allows unclean leader elections, which may lose acknowledged records.
    pub unclean: bool,
    settings: ClusterSettings,
    random: Random,
    trace: RefCell<Vec<String>>,
}

impl World {
    pub async fn start(seed: u64) -> Self {
        Self::start_with(seed, false, &[]).await
    }

    /// Like [`Self::start`], but every write is synced to the disk.
    pub async fn start_flushing(seed: u64) -> Self {
        Self::start_with(seed, true, &[]).await
    }

    /// Like [`Self::start`], with further broker properties.
    pub async fn start_configured(seed: u64, extra: &[(&str, &str)]) -> Self {
        Self::start_with(seed, false, extra).await
    }

    async fn start_with(seed: u64, flushes: bool, extra: &[(&str, &str)]) -> Self {
        let random = Random::from_seed(seed);
        let brokers = random.in_range(3..5);
        let min_isr = random.in_range(1..3).to_string();
        let unclean = random.in_range(0..8) == 0;
        let topic = |name: &str, unclean: bool| TopicSpec {
            name: name.to_owned(),
            partitions: Some(PARTITIONS),
            replicas: Some(3),
            configs: properties([
                ("internal.segment.bytes", "400"),
                ("unclean.leader.election.enable", &unclean.to_string()),
            ]),
            ..TopicSpec::default()
        };
        let mut settings = ClusterSettings {
            sasl_users: Default::default(),
            add_scram: Vec::new(),
            generate_certificates: false,
            registry: RegistryOption::Off,
            tolerated: Default::default(),
            brokers: Some(brokers),
            first_node_id: BrokerId(1),
            data_dir: DataDir::Ephemeral,
            properties: properties([
                ("min.insync.replicas", &min_isr),
                ("offsets.topic.num.partitions", "1"),
                ("transaction.state.log.num.partitions", "1"),
                ("replica.lag.time.max.ms", &MAX_LAG.as_millis().to_string()),
                ("leader.imbalance.check.interval.seconds", &REBALANCE_INTERVAL.as_secs().to_string()),
            ]),
            listeners: Vec::new(),
            authorizer: None,
            cluster_id: None,
            forwarders: Vec::new(),
            restore: None,
            kafka_version: Default::default(),
            strict: false,
            chaos: None,
            topics: vec![topic(TOPIC, unclean), topic(LEDGER, false)],
        };
        settings.properties.extend(extra.iter().map(|(key, value)| (key.to_string(), value.to_string())));
        if flushes {
            settings.properties.insert("log.flush.interval.messages".into(), "1".into());
        }
        let disk = Arc::<MemoryDisk>::default();
        let host = Host::simulated(!seed, disk.clone());
        let cluster = ClusterState::start(&settings, Path::new(DIR), host.clone()).await.unwrap();
        let world = Self { cluster, host, disk, flushes, unclean, settings, random, trace: RefCell::default() };
        world.trace(format!("{brokers} brokers, minimum ISR {min_isr}, unclean elections {unclean}"));
        for topic in [OFFSETS_TOPIC, TRANSACTIONS_TOPIC] {
            world.broker(BrokerId(1)).unwrap().auto_create_topic(topic).unwrap();
        }
        world
    }

    /// Kills the whole process, and starts it again on a healed disk.
    pub async fn restart(&mut self, outage: Outage) {
        self.trace(format!("restart after {outage:?}"));
        self.shut_down().await;
        self.disk.stop_failing();
        if outage == Outage::PowerLoss {
            self.disk.lose_power();
        }
        self.cluster = ClusterState::start(&self.settings, Path::new(DIR), self.host.clone()).await.unwrap();
    }

    /// Starts the process again on an empty data directory, with `--restore`.
    pub async fn restore(&mut self, snapshot: &Path) {
        self.trace(format!("restore {snapshot:?}"));
        self.shut_down().await;
        self.host.disk.remove_dir_all(Path::new(DIR)).unwrap();
        self.settings.restore = Some(snapshot.to_owned());
        self.cluster = ClusterState::start(&self.settings, Path::new(DIR), self.host.clone()).await.unwrap();
    }

    /// Shuts down, and fails if a task has panicked. Such a panic only crashes its broker, which would otherwise pass
    /// for one more injected fault.
    async fn shut_down(&self) {
        self.cluster.lifecycle.shut_down(Shutdown::Unclean).await;
        assert_eq!(self.cluster.services.task_panics.count(), 0, "a background task panicked");
    }

    pub async fn end(&self) -> Vec<String> {
        self.shut_down().await;
        self.trace.take()
    }

    /// Returns a random number below `bound`.
    pub fn pick(&self, bound: usize) -> usize {
        self.random.in_range(0..bound)
    }

    pub fn trace(&self, event: String) {
        self.trace.borrow_mut().push(format!("{:>7} ms  {event}", self.host.now().wall_ms - NOW));
    }

    /// Waits a random time: from a single yield, in which only ready tasks run, to longer than a follower may lag.
    pub async fn let_time_pass(&self) {
        match self.pick(8) {
            0..4 => tokio::task::yield_now().await,
            4..7 => tokio::time::sleep(Duration::from_millis(self.pick(2000) as u64)).await,
            _ => tokio::time::sleep(MAX_LAG + Duration::from_secs(1)).await,
        }
    }

    pub fn broker_ids(&self) -> Vec<BrokerId> {
        self.cluster.lifecycle.broker_ids()
    }

    /// Returns the running broker, or `None` while it is down.
    pub fn broker(&self, id: BrokerId) -> Option<Arc<Broker>> {
        self.cluster.lifecycle.try_broker(id).unwrap()
    }

    pub fn state(&self, topic: &str, index: i32) -> PartitionRegistration {
        self.cluster.metadata.image().topic(topic).unwrap().partitions[index as usize].clone()
    }

    pub fn leader(&self, topic: &str, index: i32) -> Option<Arc<Broker>> {
        self.broker(self.state(topic, index).leader?)
    }

    pub fn replica(&self, broker: &Broker, topic: &str, index: i32) -> Option<Arc<Partition>> {
        broker.replica_manager.find_by_name(&broker.image(), topic, index).ok()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.trace.borrow().join("\n"));
        }
    }
}
