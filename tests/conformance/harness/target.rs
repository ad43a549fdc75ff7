//! A cluster that scenarios run on: Apache Kafka, or Ottla.

use anyhow::Result;
use ottla::Cluster;

use super::{broker_threads, secured};
use crate::release::KafkaVersion;

/// The cluster configuration that a scenario requires.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setup {
    pub brokers: usize,
    pub is_secured: bool,
    pub properties: Vec<(String, String)>,
}

impl Setup {
    /// Returns this setup with the properties of a secured cluster added, for the scenarios that have these prefixes.
    pub fn serving(&self, prefixes: &[String]) -> Self {
        let secured = if self.is_secured { secured::properties(prefixes) } else { Vec::new() };
        Self { properties: [secured, self.properties.clone()].concat(), ..*self }
    }
}

pub trait Target: Sync {
    fn release(&self) -> KafkaVersion;

    /// The brokers' addresses, in the order of their ids.
    fn bootstrap(&self) -> String;

    /// The steps to run first, after which the cluster responds promptly.
    fn warm_up(&self) -> &'static str {
        ""
    }

    /// Waits until all changes so far have taken effect on every broker. On Ottla they already have.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    /// Waits until the brokers have no work left that they can do now, if the target can tell.
    fn wait_until_idle(&self) -> Result<()> {
        Ok(())
    }

    fn stop_broker(&self, id: i32) -> Result<()>;

    fn start_broker(&self, id: i32) -> Result<()>;
}

pub struct Ottla {
    cluster: Cluster,
    release: KafkaVersion,
}

impl Ottla {
    pub fn start(release: KafkaVersion, setup: &Setup) -> Result<Self> {
        let mut builder = Cluster::builder().kafka_version(release.name()).brokers(setup.brokers);
        // `compat/kafka` starts Kafka with this setting. Ottla's default is the same but for a missing source topic.
        if release.name() == "4.4" {
            builder = builder.set("group.streams.heartbeat.interval.ms", 100);
        }
        if setup.is_secured {
            builder = builder.set("listeners", format!("{}://127.0.0.1:0", secured::LISTENER));
        }
        let cluster = setup.properties.iter().fold(builder, |builder, (key, value)| builder.set(key, value)).start()?;
        Ok(Self { cluster, release })
    }
}

impl Target for Ottla {
    fn release(&self) -> KafkaVersion {
        self.release
    }

    fn bootstrap(&self) -> String {
        self.cluster.bootstrap_servers()
    }

    fn wait_until_idle(&self) -> Result<()> {
        broker_threads::wait_until_idle()
    }

    fn stop_broker(&self, id: i32) -> Result<()> {
        Ok(self.cluster.stop_broker(id)?)
    }

    fn start_broker(&self, id: i32) -> Result<()> {
        Ok(self.cluster.start_broker(id)?)
    }
}

/// Whether Kafka responds to this API before its brokers have applied the change.
pub fn takes_effect_later(api: &str) -> bool {
    matches!(
        api,
        "CreateTopics"
            | "DeleteTopics"
            | "CreatePartitions"
            | "AlterConfigs"
            | "IncrementalAlterConfigs"
            | "AlterClientQuotas"
            | "AlterUserScramCredentials"
            | "CreateAcls"
            | "DeleteAcls"
            | "ElectLeaders"
            | "AlterPartitionReassignments"
            | "UnregisterBroker"
            | "UpdateFeatures"
    )
}
