//! The library's handle on a running cluster.

use std::fmt;

use crate::cluster::{BrokerStatus, Condition, ControlError, Running};
use crate::wire::BrokerId;
use crate::{Builder, Error};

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
    pub(crate) running: Running,
}

impl Cluster {
    /// Begins to describe a cluster: one broker on a free loopback port, with its data in a
    /// temporary directory.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The value for a client's `bootstrap.servers`: each broker's `HOST:PORT`, joined by commas.
    pub fn bootstrap_servers(&self) -> String {
        self.running.bootstrap_servers()
    }
}

/// Failures on request. Each method returns once its effect is in force, and fails for an id that no
/// broker has. Ids count from `node.id`, which is 1 unless it was set.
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
    /// Every broker, up or down, in order of id.
    pub fn brokers(&self) -> Vec<Broker> {
        self.running.control(self.running.nodes.list()).into_iter().map(Broker::new).collect()
    }

    /// Stops a broker in order: its partitions get other leaders first. One that is down stays so.
    pub fn stop_broker(&self, id: i32) -> Result<(), Error> {
        self.control(self.running.nodes.stop_broker(BrokerId(id)))
    }

    /// Ends a broker as a killed process ends: its sockets close, its requests get no reply, and only
    /// its files remain. One that is down stays so.
    pub fn crash_broker(&self, id: i32) -> Result<(), Error> {
        self.control(self.running.nodes.crash_broker(BrokerId(id)))
    }

    /// Starts a broker that is down. It recovers from its own files, drops what its leaders lack, and
    /// catches up.
    pub fn start_broker(&self, id: i32) -> Result<(), Error> {
        self.control(self.running.nodes.start_broker(BrokerId(id)))
    }

    /// Stops a running broker's copying from leaders. It still serves clients and, as in Kafka, leaves
    /// the in-sync replicas after `replica.lag.time.max.ms`.
    pub fn stall_broker(&self, id: i32) -> Result<(), Error> {
        self.control(self.running.nodes.set_stalled(BrokerId(id), true))
    }

    /// Lets a stalled broker copy from leaders again.
    pub fn resume_broker(&self, id: i32) -> Result<(), Error> {
        self.control(self.running.nodes.set_stalled(BrokerId(id), false))
    }

    /// Makes a broker the leader of a partition. It must be one of that partition's in-sync replicas.
    pub fn lead(&self, id: i32, topic: &str, partition: i32) -> Result<(), Error> {
        self.control(self.running.nodes.lead(BrokerId(id), topic, partition))
    }

    fn control(&self, operation: impl Future<Output = Result<(), ControlError>> + Send) -> Result<(), Error> {
        self.running.control(operation).map_err(|error| Error(error.into()))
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
    /// Its `node.id`.
    pub id: i32,
    /// Whether it is up.
    pub state: BrokerState,
    /// Its part of [`Cluster::bootstrap_servers`], which it keeps while it is down.
    pub address: String,
}

/// Whether a broker is up, and how it came to be down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BrokerState {
    /// It serves clients and copies from leaders.
    Running,
    /// It serves clients, after [`Cluster::stall_broker`].
    Stalled,
    /// It is down, after [`Cluster::stop_broker`].
    Stopped,
    /// It is down, after [`Cluster::crash_broker`].
    Crashed,
}

impl Broker {
    fn new(status: BrokerStatus) -> Self {
        let state = match status.state {
            Condition::Running => BrokerState::Running,
            Condition::Stalled => BrokerState::Stalled,
            Condition::Stopped => BrokerState::Stopped,
            Condition::Crashed => BrokerState::Crashed,
        };
        Self { id: status.id.0, state, address: status.address.unwrap_or_default() }
    }
}
