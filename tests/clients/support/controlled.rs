//! An embedded Ottla for tests of what Kafka has no match for.

use std::ops::Deref;

use ottla::{Builder, Cluster};

use super::{Servers, Topic};

pub struct Controlled {
    pub servers: Servers,
    cluster: Cluster,
}

impl Controlled {
    pub fn start(configure: impl FnOnce(Builder) -> Builder) -> Self {
        let cluster = configure(Cluster::builder()).start().unwrap();
        Self { servers: Servers::at(cluster.bootstrap_servers()), cluster }
    }

    /// A topic that exists already.
    pub fn topic(&self, name: &str) -> Topic<'_> {
        Topic { servers: &self.servers, name: name.to_owned() }
    }
}

impl Deref for Controlled {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}
