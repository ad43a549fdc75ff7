//! The builder with which library users configure and start a cluster.

use std::fmt;
use std::path::PathBuf;

use crate::config::{
    Address, ClusterSettings, ConfigError, DataDir, PropertySetting, RegistryOption, StartupOptions, TopicSpec,
};
use crate::error::Cause;
use crate::{Cluster, Error};

/// Configures a [`Cluster`]. Nothing is validated until [`start`](Self::start), and no environment variable is read.
///
/// ```
/// let kafka = ottla::Cluster::builder()
///     .brokers(3)
///     .topic("orders", 6)
///     .set("auto.create.topics.enable", false)
///     .start()?;
/// assert_eq!(kafka.bootstrap_servers().split(',').count(), 3);
/// # Ok::<(), ottla::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use = "nothing runs until `start` is called"]
pub struct Builder {
    options: StartupOptions,
    listen: Option<String>,
    advertise: Option<String>,
    kafka_version: Option<String>,
    users: Vec<(String, String)>,
    registry_listen: Option<String>,
}

impl Builder {
    /// Sets the number of brokers. The default is one, or the number that an existing data directory was last used
    /// with.
    pub fn brokers(mut self, count: usize) -> Self {
        self.options.brokers = Some(count);
        self
    }

    /// Creates a topic before [`start`](Self::start) returns, unless it already exists. The replication factor and
    /// configs come from broker defaults such as `default.replication.factor` and `log.cleanup.policy`, which you can
    /// change with [`set`](Self::set).
    pub fn topic(mut self, name: impl Into<String>, partitions: i32) -> Self {
        self.options.topics.push(TopicSpec { name: name.into(), partitions: Some(partitions), ..TopicSpec::default() });
        self
    }

    /// Sets a broker property. `key` is the name that Kafka uses.
    pub fn set(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.options.set.push(PropertySetting { name: key.into(), value: value.to_string(), origin: "set".to_owned() });
        self
    }

    /// Keeps the data in this directory, where it outlives the cluster. The directory is created if it is missing.
    ///
    /// ```
    /// let directory = tempfile::tempdir()?;
    /// let builder = ottla::Cluster::builder().data_dir(directory.path());
    /// drop(builder.clone().topic("orders", 1).start()?);
    /// let kafka = builder.start()?; // `orders` is still there
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn data_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.data_dir = Some(DataDir::At(path.into()));
        self
    }

    /// Listens on `HOST:PORT`. Each further broker uses the next port. The default is `127.0.0.1:0`, where port 0 picks
    /// free ports.
    pub fn listen(mut self, address: impl ToString) -> Self {
        self.listen = Some(address.to_string());
        self
    }

    /// Advertises `HOST:PORT` to clients. Each further broker advertises the next port, and port 0 stands for the port
    /// that the broker has bound. By default a client is given the address that it connected to.
    pub fn advertise(mut self, address: impl ToString) -> Self {
        self.advertise = Some(address.to_string());
        self
    }

    /// Adds a user, and turns on SASL with PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512. The name must not contain a colon.
    pub fn sasl_user(mut self, name: impl Into<String>, password: impl Into<String>) -> Self {
        self.users.push((name.into(), password.into()));
        self
    }

    /// Turns on TLS, with certificates that are generated under the data directory.
    ///
    /// ```
    /// let kafka = ottla::Cluster::builder().tls().sasl_user("ann", "secret").start()?;
    /// let ca_file = kafka.ca_file().unwrap(); // for a client's `ssl.ca.location`
    /// assert!(std::fs::read_to_string(ca_file)?.starts_with("-----BEGIN CERTIFICATE-----"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn tls(mut self) -> Self {
        self.options.tls = true;
        self
    }

    /// Serves a schema registry with Confluent's REST API, at [`Cluster::registry_url`]. It is on a free loopback port,
    /// or on port 8081 if [`listen`](Self::listen) has a fixed port. Needs the feature `registry`.
    ///
    /// ```
    /// let kafka = ottla::Cluster::builder().registry().start()?;
    /// let url = kafka.registry_url().unwrap(); // for a client's `schema.registry.url`
    /// assert!(url.starts_with("http://127.0.0.1:"));
    /// # Ok::<(), ottla::Error>(())
    /// ```
    #[cfg(feature = "registry")]
    pub fn registry(mut self) -> Self {
        self.options.registry = Some(RegistryOption::DefaultAddress);
        self
    }

    /// Like [`registry`](Self::registry), on `HOST:PORT`.
    #[cfg(feature = "registry")]
    pub fn registry_listen(mut self, address: impl ToString) -> Self {
        self.registry_listen = Some(address.to_string());
        self
    }

    /// Starts from a copy of a snapshot that [`Cluster::snapshot`] wrote. The data directory must hold no data yet.
    pub fn restore(mut self, snapshot: impl Into<PathBuf>) -> Self {
        self.options.restore = Some(snapshot.into());
        self
    }

    /// Answers as this release of Kafka: `"3.9"`, `"4.1"` or `"4.4"`, which is the default.
    pub fn kafka_version(mut self, version: impl Into<String>) -> Self {
        self.kafka_version = Some(version.into());
        self
    }

    /// Keeps Kafka's own timing, and loses every race that Kafka sometimes loses. A test that is flaky on Kafka then
    /// fails every time.
    pub fn strict(mut self) -> Self {
        self.options.strict = true;
        self
    }

    /// Injects a random schedule of the faults that happen in a real cluster and that a correct application survives.
    /// The same seed gives the same schedule.
    pub fn chaos(mut self, seed: u64) -> Self {
        self.options.chaos = Some(seed);
        self
    }

    /// Starts the cluster, and returns once clients can connect.
    ///
    /// # Errors
    ///
    /// Fails if a setting is invalid, a port is in use, or the data directory cannot be used.
    pub fn start(self) -> Result<Cluster, Error> {
        self.settings().and_then(Cluster::start).map_err(Error)
    }

    fn settings(mut self) -> Result<ClusterSettings, Cause> {
        if let Some(address) = self.registry_listen {
            self.options.registry = Some(RegistryOption::At(address.parse()?));
        }
        self.options.listen = self.listen.as_deref().map(str::parse).transpose()?;
        self.options.advertise = self.advertise.as_deref().map(str::parse).transpose()?;
        if let Some(text) = self.kafka_version {
            let unknown = |error| ConfigError::new(format!("invalid Kafka version {text:?}: {error}"));
            self.options.kafka_version = Some(text.parse().map_err(unknown)?);
        }
        for (name, password) in self.users {
            if name.contains(':') {
                return Err(
                    ConfigError::new(format!("the SASL user {name:?} has a colon in its name: remove it")).into()
                );
            }
            self.options.sasl_users.push(format!("{name}:{password}"));
        }
        let defaults = StartupOptions { listen: Some(Address::loopback(0)), ..StartupOptions::default() };
        Ok(ClusterSettings::resolve(&[defaults, self.options])?)
    }
}

/// Omits the properties, because they may hold passwords.
impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let StartupOptions { brokers, topics, data_dir, .. } = &self.options;
        let mut fields = formatter.debug_struct("Builder");
        fields.field("brokers", brokers).field("topics", topics).field("data_dir", data_dir);
        fields.field("listen", &self.listen).field("advertise", &self.advertise).finish_non_exhaustive()
    }
}
