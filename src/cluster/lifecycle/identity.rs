//! Decides which brokers a cluster runs, and gives each its id, rack and ports.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};

use crate::config::{Address, ClusterSettings, ListenerConfig, broker_keys};
use crate::controller::{BrokerRegistration, ConfigResource, Endpoint, MetadataImage};
use crate::server::Port;
use crate::wire::BrokerId;

/// A broker's id, rack, endpoints and bound ports. They stay the same across stops and crashes.
pub(super) struct BrokerIdentity {
    pub registration: BrokerRegistration,
    pub ports: Vec<(Arc<str>, Port)>,
}

/// Binds the ports of each broker. The number of brokers comes from `settings`, or else from the stored metadata.
pub(super) fn bind_brokers(settings: &ClusterSettings, image: &MetadataImage) -> anyhow::Result<Vec<BrokerIdentity>> {
    let count = broker_count(settings, image)?;
    // Kafka would refuse to start. But start-up commands often generate a new id each time, and clients accept the old
    // one.
    if let Some(wanted) =
        settings.cluster_id.as_ref().filter(|wanted| image.boot_count > 0 && **wanted != image.cluster_id)
    {
        ensure!(
            !image.broker_defaults.is_strict(),
            "the data directory has the cluster id {:?}, and Kafka would not start with {wanted:?}. Give it that id, or \
             use another --data-dir",
            image.cluster_id
        );
        tracing::warn!("the data directory keeps its cluster id {:?}, in place of {wanted:?}", image.cluster_id);
    }
    check_stored_security(image)?;
    let rack = image.broker_defaults.get(broker_keys::BROKER_RACK);
    // All brokers share one `broker.rack` property, so a comma-separated list is assigned to them round-robin.
    let racks: Vec<_> = rack.iter().flat_map(|rack| rack.split(',')).map(str::trim).collect();
    let rack = |position: usize| if count == 1 { rack } else { racks.iter().copied().cycle().nth(position) };
    (0..count).map(|position| bind_broker(settings, position, rack(position))).collect()
}

/// Fails if a security config stored for one broker differs from the start-up settings. Such a config was set while the
/// listener was unsecured. Now it would be reported by DescribeConfigs, but not enforced.
fn check_stored_security(image: &MetadataImage) -> anyhow::Result<()> {
    for resource in image.configs.keys() {
        if let ConfigResource::Broker(Some(id)) = resource
            && let Some(name) =
                image.broker_defaults.changed_security_property(&image.broker_config(*id, &image.static_config))
        {
            bail!(
                "{name} was set on broker {id} while it ran, and Ottla secures its listeners from the settings of \
                 its start. Give it the same value with --set, or use another --data-dir"
            );
        }
    }
    Ok(())
}

/// Returns the number of brokers to run. Fails if that would leave out a broker that the stored metadata knows.
fn broker_count(settings: &ClusterSettings, image: &MetadataImage) -> anyhow::Result<usize> {
    let first = settings.first_node_id;
    let lowest = image.brokers.keys().next();
    let highest = image.brokers.keys().next_back();
    let (holder, otherwise) = match settings.restore {
        Some(_) => ("the snapshot", ""),
        None => ("the data directory", ", or use another --data-dir"),
    };
    if let Some(lowest) = lowest {
        ensure!(
            first <= *lowest,
            "{holder} holds broker {lowest}, and node.id is {first}. Set node.id={lowest}{otherwise}"
        );
    }
    let had = highest.map_or(1, |highest| (highest.0 - first.0) as usize + 1);
    let count = settings.brokers.unwrap_or(if lowest.is_some_and(|lowest| *lowest > first) { 1 } else { had });
    let remedy = match lowest.filter(|lowest| **lowest > first) {
        Some(lowest) => format!("Set node.id={lowest}"),
        None => format!("Start with --brokers {had}"),
    };
    ensure!(
        count >= had,
        "{holder} holds the replicas of brokers {} to {}, which {count} broker(s) from node.id {first} would \
         lose. {remedy}{otherwise}",
        lowest.unwrap_or(&first),
        highest.unwrap_or(&first),
    );
    settings.check_broker_count(count)?;
    Ok(count)
}

fn bind_broker(settings: &ClusterSettings, position: usize, rack: Option<&str>) -> anyhow::Result<BrokerIdentity> {
    let id = BrokerId(settings.first_node_id.0 + position as i32);
    let mut identity = BrokerIdentity {
        registration: BrokerRegistration { id, rack: rack.map(str::to_owned), endpoints: Vec::new() },
        ports: Vec::new(),
    };
    for listener @ ListenerConfig { name, advertise, .. } in &settings.listeners {
        let port = bind(&Address { host: listener.bind.host.clone(), port: listener.bind_port(position) })?;
        identity.registration.endpoints.push(Endpoint {
            listener: name.clone(),
            host: advertise.as_ref().map(|address| address.host.clone()).filter(|host| !host.is_empty()),
            port: listener.advertised_port(position).unwrap_or(port.address().port()),
        });
        identity.ports.push((name.as_str().into(), port));
    }
    Ok(identity)
}

fn bind(address: &Address) -> anyhow::Result<Port> {
    Port::bind(address).map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("cannot listen on {address}: the port is in use. Stop the program that has it, or choose another with --listen")
        }
        _ => anyhow!("cannot listen on {address}: {error}. Choose another address with --listen"),
    })
}

impl BrokerIdentity {
    /// Returns the address at which a client on this machine reaches the broker's first listener.
    pub fn bootstrap_address(&self) -> Option<SocketAddr> {
        let mut address = self.ports.first()?.1.address();
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        Some(address)
    }

    /// Returns the host names and IP addresses that the broker advertises or is bound to.
    pub fn hosts(&self) -> impl Iterator<Item = String> {
        let bound = self.ports.iter().map(|(_, port)| port.address().ip()).filter(|address| !address.is_unspecified());
        let advertised = self.registration.endpoints.iter().filter_map(|endpoint| endpoint.host.clone());
        advertised.chain(bound.map(|address| address.to_string()))
    }

    /// Returns the properties that differ from broker to broker, for DescribeConfigs to report.
    pub fn own_properties(&self, dir: &std::path::Path) -> crate::config::Properties {
        let listeners: Vec<_> = self.ports.iter().map(|(name, port)| format!("{name}://{}", port.address())).collect();
        let advertised = self.registration.endpoints.iter().filter_map(|endpoint| {
            Some(format!("{}://{}", endpoint.listener, Address { host: endpoint.host.clone()?, port: endpoint.port }))
        });
        let id = self.registration.id.to_string();
        let properties = [
            ("node.id", id.clone()),
            ("broker.id", id),
            ("broker.rack", self.registration.rack.clone().unwrap_or_default()),
            ("listeners", listeners.join(",")),
            ("advertised.listeners", advertised.collect::<Vec<_>>().join(",")),
            ("log.dirs", dir.display().to_string()),
        ];
        properties
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }
}
