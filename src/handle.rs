//! The library's handle on a running cluster.

use std::fmt;
use std::path::Path;
use std::time::Duration;

#[cfg(feature = "registry")]
use crate::cluster::{BoundRegistry, RegistryEndpoint};
use crate::cluster::{BrokerRunState, BrokerStatus, ClusterRuntime, ControlError, WaitCondition};
use crate::config::ClusterSettings;
use crate::error::Cause;
use crate::fault::HumanDuration;
use crate::wire::BrokerId;
use crate::{AddedFault, Builder, Error, Fault, Finding};

/// A running Kafka cluster.
///
/// Dropping it stops the brokers and frees their ports. It also removes their files, unless they
/// are in a [`data_dir`](Builder::data_dir). It may be started and dropped inside an async runtime:
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let kafka = ottla::Cluster::builder().start()?;
/// tokio::net::TcpStream::connect(kafka.bootstrap_servers()).await?;
/// # Ok(())
/// # }
/// ```
#[must_use = "dropping a cluster stops it"]
pub struct Cluster {
    pub(crate) runtime: ClusterRuntime,
    #[cfg(feature = "registry")]
    registry: Option<RegistryEndpoint>,
}

impl Cluster {
    /// Returns a builder. Its defaults are one broker on a free loopback port, with its data in a temporary directory.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Returns the value for a client's `bootstrap.servers`: each broker's `HOST:PORT`, joined by commas.
    pub fn bootstrap_servers(&self) -> String {
        self.runtime.bootstrap_servers()
    }

    /// Returns the PEM file of the certificate authority that [`Builder::tls`] generated, for clients to trust.
    pub fn ca_file(&self) -> Option<&Path> {
        self.runtime.ca_file()
    }

    /// Returns the URL of the schema registry, if [`Builder::registry`] has turned it on.
    #[cfg(feature = "registry")]
    pub fn registry_url(&self) -> Option<&str> {
        self.registry.as_ref().map(|registry| &*registry.url)
    }

    /// Returns the bearer token that the registry of a secured cluster accepts in place of a SASL user's login.
    #[cfg(feature = "registry")]
    pub fn registry_token(&self) -> Option<&str> {
        self.registry.as_ref()?.token.as_ref().map(|token| token.secret())
    }

    #[cfg(feature = "registry")]
    pub(crate) fn start(settings: ClusterSettings) -> Result<Self, Cause> {
        let bound = settings.registry_address().map(|address| BoundRegistry::bind(&[address], &settings, None));
        let bound = bound.transpose()?;
        let registry = bound.as_ref().map(BoundRegistry::endpoint);
        let runtime = ClusterRuntime::start(settings)?;
        if let Some(Err(error)) = bound.map(|bound| bound.serve(&runtime)) {
            runtime.abort_start();
            return Err(error.into());
        }
        Ok(Self { runtime, registry })
    }

    #[cfg(not(feature = "registry"))]
    pub(crate) fn start(settings: ClusterSettings) -> Result<Self, Cause> {
        Ok(Self { runtime: ClusterRuntime::start(settings)? })
    }
}

/// Controlling brokers. Each method returns once it has taken effect, and fails for an unknown broker id. Broker ids
/// start at `node.id`, which is 1 by default.
///
/// ```
/// use ottla::BrokerState::{Crashed, Running};
///
/// let kafka = ottla::Cluster::builder().brokers(3).set("default.replication.factor", 3).topic("orders", 1).start()?;
/// kafka.lead(2, "orders", 0)?;
///
/// kafka.crash_broker(2)?; // another replica takes over
/// let states: Vec<_> = kafka.brokers().iter().map(|broker| broker.state).collect();
/// assert_eq!(states, [Running, Crashed, Running]);
/// assert!(kafka.lead(2, "orders", 0).is_err());
///
/// kafka.start_broker(2)?; // it catches up, and can lead again
/// kafka.lead(2, "orders", 0)?;
/// # Ok::<(), ottla::Error>(())
/// ```
impl Cluster {
    /// Returns every broker, up or down, in order of id.
    pub fn brokers(&self) -> Vec<Broker> {
        self.runtime.block_on(self.runtime.state.lifecycle.statuses()).into_iter().map(Broker::new).collect()
    }

    /// Stops a broker with a controlled shutdown: its partitions get other leaders first. Does nothing if the broker is
    /// already down.
    pub fn stop_broker(&self, id: i32) -> Result<(), Error> {
        self.control(self.runtime.state.lifecycle.stop_broker(BrokerId(id)))
    }

    /// Crashes a broker as if its process were killed: its sockets close, its requests get no response, and only its
    /// files remain. Does nothing if the broker is already down.
    pub fn crash_broker(&self, id: i32) -> Result<(), Error> {
        self.control(self.runtime.state.lifecycle.crash_broker(BrokerId(id)))
    }

    /// Starts a broker that is down. The broker recovers from its own files, truncates records that the leaders do not
    /// have, and catches up.
    pub fn start_broker(&self, id: i32) -> Result<(), Error> {
        self.control(self.runtime.state.lifecycle.start_broker(BrokerId(id)))
    }

    /// Stops a running broker from replicating from leaders. It still serves clients and, as in Kafka, drops out of the
    /// in-sync replicas after `replica.lag.time.max.ms`.
    pub fn stall_broker(&self, id: i32) -> Result<(), Error> {
        self.control(self.runtime.state.lifecycle.set_stalled(BrokerId(id), true))
    }

    /// Lets a stalled broker replicate from leaders again.
    pub fn resume_broker(&self, id: i32) -> Result<(), Error> {
        self.control(self.runtime.state.lifecycle.set_stalled(BrokerId(id), false))
    }

    /// Makes a broker the leader of a partition. The broker must be one of that partition's in-sync replicas.
    pub fn lead(&self, id: i32, topic: &str, partition: i32) -> Result<(), Error> {
        self.control(self.runtime.state.lifecycle.lead(BrokerId(id), topic, partition))
    }

    fn control<T: Send>(&self, operation: impl Future<Output = Result<T, ControlError>> + Send) -> Result<T, Error> {
        self.runtime.block_on(operation).map_err(|error| Error(error.into()))
    }
}

/// Injecting faults into requests. See [`Fault`].
impl Cluster {
    /// Adds a fault, and returns its id. Fails if the fault is malformed or can never match a request.
    pub fn add_fault(&self, fault: Fault) -> Result<u64, Error> {
        self.runtime.state.admin.faults.add(fault).map(|added| added.id).map_err(|error| Error(error.into()))
    }

    /// Returns the faults that were added and not cleared, with the number of times that each has fired.
    pub fn faults(&self) -> Vec<AddedFault> {
        self.runtime.state.admin.faults.list()
    }

    /// Removes one fault. Fails for an id that [`faults`](Self::faults) does not list.
    pub fn clear_fault(&self, id: u64) -> Result<(), Error> {
        self.runtime.state.admin.faults.clear(id).map(drop).map_err(|error| Error(error.into()))
    }

    /// Removes every fault.
    pub fn clear_faults(&self) {
        self.runtime.state.admin.faults.clear_all();
    }
}

/// Waiting for a condition instead of sleeping. Each method blocks its thread. After a timeout, the error describes
/// what was seen instead.
///
/// ```
/// use std::time::Duration;
///
/// let kafka = ottla::Cluster::builder().topic("orders", 1).start()?;
/// kafka.wait_for_topic("orders", 0, Duration::from_secs(30))?;
///
/// let error = kafka.wait_for_topic("orders", 5, Duration::ZERO).unwrap_err();
/// assert_eq!(error.to_string(), r#"timed out after 0ms: the topic "orders" has 0 of 5 records"#);
/// # Ok::<(), ottla::Error>(())
/// ```
impl Cluster {
    /// Waits until at least one broker is up.
    pub fn wait_until_ready(&self, timeout: Duration) -> Result<(), Error> {
        self.wait(WaitCondition::Ready, timeout)
    }

    /// Waits until the topic exists and a `read_committed` consumer can read at least `records` records from it.
    pub fn wait_for_topic(&self, name: &str, records: u64, timeout: Duration) -> Result<(), Error> {
        self.wait(WaitCondition::Topic { name: name.to_owned(), records }, timeout)
    }

    /// Waits until the group is stable with exactly `count` members and each has received its assignment. A group that
    /// does not exist counts as having no members. A share group must also have fetched from each of its partitions.
    pub fn wait_for_members(&self, group: &str, count: usize, timeout: Duration) -> Result<(), Error> {
        self.wait(WaitCondition::Members { group: group.to_owned(), count }, timeout)
    }

    /// Waits until the group has committed offsets up to the end of every partition that it reads. For a share group,
    /// every record must be finished.
    pub fn wait_until_caught_up(&self, group: &str, timeout: Duration) -> Result<(), Error> {
        self.wait(WaitCondition::CaughtUp { group: group.to_owned() }, timeout)
    }

    fn wait(&self, condition: WaitCondition, timeout: Duration) -> Result<(), Error> {
        self.control(self.runtime.state.query.wait(&condition, HumanDuration(timeout)))
    }
}

/// Triggering at once what Kafka would do on a timer, and saving and resetting the data.
impl Cluster {
    /// Expires the sessions of the group's members whose connections have closed. Returns how many there were.
    pub fn expire_group(&self, group: &str) -> Result<usize, Error> {
        self.control(self.runtime.state.admin.coordinators.expire_group(group))
    }

    /// Times out the open transaction of a transactional id, which aborts the transaction and fences its producer.
    /// Returns whether a transaction was open.
    pub fn expire_transaction(&self, transactional_id: &str) -> Result<bool, Error> {
        self.control(self.runtime.state.admin.coordinators.expire_transaction(transactional_id))
    }

    /// Rolls the topic's segments, and runs retention and compaction on it.
    pub fn clean(&self, topic: &str) -> Result<(), Error> {
        self.control(self.runtime.state.admin.topics.clean(topic))
    }

    /// Writes a consistent copy of all data for [`Builder::restore`]. The directory must be missing or empty.
    ///
    /// ```
    /// let saved = tempfile::tempdir()?;
    /// ottla::Cluster::builder().topic("orders", 6).start()?.snapshot(saved.path())?;
    ///
    /// let kafka = ottla::Cluster::builder().restore(saved.path()).start()?;
    /// kafka.wait_for_topic("orders", 0, std::time::Duration::ZERO)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn snapshot(&self, directory: impl AsRef<Path>) -> Result<(), Error> {
        self.control(self.runtime.state.admin.snapshot.write(directory.as_ref()))
    }

    /// Deletes all topics, groups, transactions, faults and findings, even from a [`data_dir`](Builder::data_dir).
    /// Afterwards every broker is up, and the cluster holds the builder's topics or its snapshot again.
    pub fn reset(&self) -> Result<(), Error> {
        self.control(self.runtime.state.admin.reset.run())
    }
}

/// Findings: the problems that the cluster has seen in its clients.
impl Cluster {
    /// Returns the findings since the start or the last reset, warnings first. They remain after their clients have
    /// disconnected.
    ///
    /// ```
    /// let kafka = ottla::Cluster::builder().topic("orders", 6).start()?;
    /// // The application runs here.
    /// let mut findings = kafka.insights();
    /// findings.retain(|finding| finding.severity == ottla::Severity::Warning);
    /// assert_eq!(findings, []);
    /// # Ok::<(), ottla::Error>(())
    /// ```
    pub fn insights(&self) -> Vec<Finding> {
        self.runtime.block_on(self.runtime.state.findings.list())
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Cluster").field("bootstrap_servers", &self.bootstrap_servers()).finish_non_exhaustive()
    }
}

/// One broker, as it was when [`Cluster::brokers`] was called.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Broker {
    /// The broker's `node.id`.
    pub id: i32,
    /// Whether the broker is up.
    pub state: BrokerState,
    /// The broker's entry in [`Cluster::bootstrap_servers`]. It stays the same while the broker is down.
    pub address: String,
}

/// Whether a broker is up and, if not, how it went down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BrokerState {
    /// The broker serves clients and replicates from leaders.
    Running,
    /// The broker serves clients but does not replicate, after [`Cluster::stall_broker`].
    Stalled,
    /// The broker is down, after [`Cluster::stop_broker`].
    Stopped,
    /// The broker is down, after [`Cluster::crash_broker`].
    Crashed,
}

impl Broker {
    fn new(status: BrokerStatus) -> Self {
        let state = match status.state {
            BrokerRunState::Running => BrokerState::Running,
            BrokerRunState::Stalled => BrokerState::Stalled,
            BrokerRunState::Stopped => BrokerState::Stopped,
            BrokerRunState::Crashed => BrokerState::Crashed,
        };
        Self { id: status.id.0, state, address: status.address.unwrap_or_default() }
    }
}
