//! A cluster that scenarios run on: Apache Kafka, or Ottla.

use anyhow::Result;
use kafka_protocol::messages::ApiKey;
use ottla::Cluster;

use super::secured;

/// What a scenario asks of its cluster.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setup {
    pub brokers: usize,
    pub is_secured: bool,
    pub properties: Vec<(String, String)>,
}

impl Setup {
    /// This with the properties of a secured cluster spelled out, for the scenarios that have these prefixes.
    pub fn serving(&self, prefixes: &[String]) -> Self {
        let secured = if self.is_secured { secured::properties(prefixes) } else { Vec::new() };
        Self { properties: [secured, self.properties.clone()].concat(), ..*self }
    }
}

pub trait Target: Sync {
    /// The brokers' addresses, in the order of their ids.
    fn bootstrap(&self) -> String;

    /// The steps after which it answers promptly.
    fn warm_up(&self) -> &'static str {
        ""
    }

    /// Waits until the changes so far are in force on every broker. Ottla promises that they already are.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    fn stop_broker(&self, id: i32) -> Result<()>;

    fn start_broker(&self, id: i32) -> Result<()>;
}

pub fn start_ottla(setup: &Setup) -> Result<Cluster> {
    let mut builder = Cluster::builder().brokers(setup.brokers);
    if setup.is_secured {
        builder = builder.set("listeners", format!("{}://127.0.0.1:0", secured::LISTENER));
    }
    Ok(setup.properties.iter().fold(builder, |builder, (key, value)| builder.set(key, value)).start()?)
}

impl Target for Cluster {
    fn bootstrap(&self) -> String {
        self.bootstrap_servers()
    }

    fn stop_broker(&self, id: i32) -> Result<()> {
        Ok(Cluster::stop_broker(self, id)?)
    }

    fn start_broker(&self, id: i32) -> Result<()> {
        Ok(Cluster::start_broker(self, id)?)
    }
}

/// Whether Kafka answers this API before its brokers have learned of the change.
pub fn takes_effect_later(api: ApiKey) -> bool {
    use ApiKey::*;
    matches!(
        api,
        CreateTopics
            | DeleteTopics
            | CreatePartitions
            | AlterConfigs
            | IncrementalAlterConfigs
            | AlterClientQuotas
            | AlterUserScramCredentials
            | CreateAcls
            | DeleteAcls
            | ElectLeaders
            | AlterPartitionReassignments
            | UnregisterBroker
            | UpdateFeatures
    )
}
