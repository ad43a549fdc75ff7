//! Brokers to test against, and clients for them.

use std::ops::Deref;

use rdkafka::ClientConfig;
use rdkafka::producer::FutureProducer;

use super::{PATIENCE, Topic};

/// Set to a throwaway Kafka's address, it takes the place of each [`TestCluster`].
const STAND_IN: &str = "OTTLA_TEST_AGAINST";

/// An embedded Ottla that lasts as long as this value.
pub struct TestCluster {
    servers: Servers,
    _ottla: Option<ottla::Cluster>,
}

impl TestCluster {
    pub fn start() -> Self {
        if let Ok(kafka) = std::env::var(STAND_IN) {
            return Self { servers: Servers::at(kafka), _ottla: None };
        }
        let ottla = ottla::Cluster::builder().start().unwrap();
        Self { servers: Servers::at(ottla.bootstrap_servers()), _ottla: Some(ottla) }
    }
}

impl Deref for TestCluster {
    type Target = Servers;

    fn deref(&self) -> &Servers {
        &self.servers
    }
}

/// The address of a cluster, however it was started.
pub struct Servers {
    client: ClientConfig,
}

impl Servers {
    pub fn at(bootstrap: impl Into<String>) -> Self {
        let mut client = ClientConfig::new();
        client
            .set("bootstrap.servers", bootstrap)
            .set("topic.metadata.refresh.interval.ms", "250")
            .set("reconnect.backoff.ms", "20")
            .set("reconnect.backoff.max.ms", "200");
        Self { client }
    }

    /// Adds a setting to each client of these servers.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.client.set(key, value);
        self
    }

    pub fn config(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let mut config = self.client.clone();
        for &(key, value) in settings {
            config.set(key, value);
        }
        config
    }

    pub fn producer(&self, settings: &[(&str, &str)]) -> FutureProducer {
        self.config(settings).set("message.timeout.ms", PATIENCE.as_millis().to_string()).create().unwrap()
    }

    pub fn topic(&self, name: &str, partitions: i32) -> Topic<'_> {
        Topic::create(self, name, partitions, &[])
    }
}
