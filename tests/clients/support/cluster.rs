//! Brokers to test against, and clients for them.

use std::ops::Deref;

use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, GroupId, IncrementalAlterConfigsRequest};
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{FutureProducer, Producer};

use super::{Connection, PATIENCE, Topic};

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
        let ottla = ottla::Cluster::builder()
            .set("group.consumer.min.session.timeout.ms", "6000")
            .set("group.consumer.max.session.timeout.ms", "120000")
            .start()
            .unwrap();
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

    /// A producer that has fenced all others with its id, and may begin a transaction.
    pub fn transactional(&self, id: &str, settings: &[(&str, &str)]) -> FutureProducer {
        let producer: FutureProducer = self.config(settings).set("transactional.id", id).create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        producer
    }

    /// A member of the group `readers` that starts at the beginning, and commits only when it is told to.
    pub fn subscriber(&self, topic: &str) -> BaseConsumer {
        self.subscriber_with(topic, &[("heartbeat.interval.ms", "100")])
    }

    pub fn subscriber_with(&self, topic: &str, protocol: &[(&str, &str)]) -> BaseConsumer {
        let settings = [("group.id", "readers"), ("enable.auto.commit", "false"), ("auto.offset.reset", "earliest")];
        let consumer: BaseConsumer = self.config(&[&settings, protocol].concat()).create().unwrap();
        consumer.subscribe(&[topic]).unwrap();
        consumer
    }

    pub fn topic(&self, name: &str, partitions: i32) -> Topic<'_> {
        Topic::create(self, name, partitions, &[])
    }

    /// The `rdkafka` crate has no call for this.
    pub fn set_group_config(&self, group: &str, key: &'static str, value: &str) {
        const GROUP: i8 = 32;
        let config = AlterableConfig::default().with_name(key.into()).with_value(Some(value.to_owned().into()));
        let group =
            AlterConfigsResource::default().with_resource_type(GROUP).with_resource_name(group.to_owned().into());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![group.with_configs(vec![config])]);
        let answer = self.connect().call(1, &request).responses.remove(0);
        assert_eq!(answer.error_code, 0, "{:?}", answer.error_message);
    }

    /// The client ids in a KIP-848 group. The `rdkafka` crate has no call for this either.
    pub fn clients_in_group(&self, group: &str) -> Vec<String> {
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![GroupId(group.to_owned().into())]);
        self.connect().call(0, &request).groups[0].members.iter().map(|member| member.client_id.to_string()).collect()
    }

    fn connect(&self) -> Connection {
        Connection::to(self.client.get("bootstrap.servers").unwrap())
    }
}
