//! Resolves `listeners`, `advertised.listeners`, `--listen` and `--advertise` into the listeners to bind.

use std::collections::BTreeSet;

use super::security::SecurityProtocol;
use super::{Address, BrokerConfig, ConfigError, StartupOptions, broker_keys, items};

/// A client listener of the first broker. Each further broker adds one to every port, except port 0.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ListenerConfig {
    pub name: String,
    pub protocol: SecurityProtocol,
    pub bind: Address,
    /// The address that clients are told to connect to. If it or its host is missing, a client is told the address on
    /// which its connection arrived. Port 0 means the bound port.
    pub advertise: Option<Address>,
    /// The port that each broker binds, from `ottla.broker.ports`. If it is empty, they are consecutive.
    broker_ports: Vec<u16>,
}

impl ListenerConfig {
    /// Returns the port that the broker at this position binds, where 0 means a free one. The position must be below a
    /// count that has passed [`check_ports`].
    pub fn bind_port(&self, position: usize) -> u16 {
        self.broker_ports.get(position).copied().unwrap_or_else(|| consecutive_port(&self.bind, position))
    }

    /// Returns the port that the broker at this position advertises, or None if that is the port that it has bound.
    pub fn advertised_port(&self, position: usize) -> Option<u16> {
        self.advertise.as_ref().map(|address| consecutive_port(address, position)).filter(|port| *port != 0)
    }

    /// Applies `ottla.broker.ports`. If the first broker advertises the port that it binds, so does each of them.
    fn set_broker_ports(&mut self, list: &str) -> Result<(), ConfigError> {
        let invalid = |problem| ConfigError::new(problem).with_context(broker_keys::OTTLA_BROKER_PORTS.name);
        for item in items(list) {
            let port = item.parse().map_err(|_| invalid(format!("{item:?} is not a port: write 0 to 65535")))?;
            if port != 0 && self.broker_ports.contains(&port) {
                return Err(invalid(format!("{port} appears twice: give each broker a port of its own")));
            }
            self.broker_ports.push(port);
        }
        let Some(&first) = self.broker_ports.first() else { return Ok(()) };
        if let Some(advertise) = self.advertise.as_mut().filter(|it| [self.bind.port, first].contains(&it.port)) {
            advertise.port = 0;
        }
        self.bind.port = first;
        Ok(())
    }
}

fn consecutive_port(first: &Address, position: usize) -> u16 {
    if first.port == 0 { 0 } else { first.port + position as u16 }
}

/// Returns the client listeners that `sources`, weakest first, configure. `config` holds their merged properties.
pub(super) fn resolve(sources: &[StartupOptions], config: &BrokerConfig) -> Result<Vec<ListenerConfig>, ConfigError> {
    let mut listeners = from_properties(config)?;
    let first = listeners.first_mut().ok_or_else(|| {
        ConfigError::new("listeners has no client listener: add one, as in listeners=PLAINTEXT://127.0.0.1:9092")
    })?;
    if let Some(bind) = strongest(sources, "listeners", |source| &source.listen) {
        // If the advertised port was the same as the bound port, keep them the same.
        let moves = strongest(sources, "advertised.listeners", |source| &source.listen).is_some();
        if let Some(advertise) = first.advertise.as_mut().filter(|address| moves && address.port == first.bind.port) {
            advertise.port = bind.port;
        }
        first.bind = bind;
    }
    if let Some(advertise) = strongest(sources, "advertised.listeners", |source| &source.advertise) {
        first.advertise = Some(check_advertisable(advertise)?);
    }
    first.set_broker_ports(config.get(broker_keys::OTTLA_BROKER_PORTS).unwrap_or_default())?;
    Ok(listeners)
}

/// Returns the address that `option` gives in the strongest source, unless a stronger source sets `property`.
fn strongest(
    sources: &[StartupOptions],
    property: &str,
    option: impl Fn(&StartupOptions) -> &Option<Address>,
) -> Option<Address> {
    sources
        .iter()
        .rev()
        .find(|source| option(source).is_some() || source.sets_property(property))
        .and_then(|it| option(it).clone())
}

pub(super) fn from_properties(config: &BrokerConfig) -> Result<Vec<ListenerConfig>, ConfigError> {
    let mut advertised = advertised_endpoints(config)?;
    let mut listeners = Vec::new();
    for (name, bind) in client_endpoints(config, broker_keys::LISTENERS.name, config.get(broker_keys::LISTENERS))? {
        let protocol = SecurityProtocol::of_listener(&name, config)?;
        let advertise = advertised.extract_if(.., |endpoint| endpoint.0 == name).next().map(|endpoint| endpoint.1);
        listeners.push(ListenerConfig {
            name,
            protocol,
            bind,
            advertise: advertise.map(check_advertisable).transpose()?,
            broker_ports: Vec::new(),
        });
    }
    match advertised.first() {
        Some((name, _)) => Err(ConfigError::new(format!(
            "advertised.listeners names {name}, which is not bound: add {name}://HOST:PORT to listeners"
        ))),
        None => Ok(listeners),
    }
}

impl BrokerConfig {
    /// Returns the name and address of each client listener in `advertised.listeners`. The host may be empty.
    pub fn advertised_listeners(&self) -> Result<Vec<(String, Address)>, ConfigError> {
        let endpoints = advertised_endpoints(self)?;
        endpoints.into_iter().map(|(name, address)| Ok((name, check_advertisable(address)?))).collect()
    }
}

/// Rejects a wildcard IP address, which clients cannot connect to. An empty host is allowed.
pub(super) fn check_advertisable(address: Address) -> Result<Address, ConfigError> {
    if address.is_wildcard() && !address.host.is_empty() {
        return Err(ConfigError::new(format!(
            "cannot advertise {address}, which no client can dial: advertise a host name or a routable address"
        )));
    }
    Ok(address)
}

fn advertised_endpoints(config: &BrokerConfig) -> Result<Vec<(String, Address)>, ConfigError> {
    let key = broker_keys::ADVERTISED_LISTENERS;
    client_endpoints(config, key.name, config.get(key).unwrap_or_default())
}

/// Parses `list`, the value of `property`, and leaves out the controller's listeners.
fn client_endpoints(config: &BrokerConfig, property: &str, list: &str) -> Result<Vec<(String, Address)>, ConfigError> {
    let mut endpoints = endpoints(list).map_err(|error| error.with_context(property))?;
    let controllers = config.get(broker_keys::CONTROLLER_LISTENER_NAMES).unwrap_or_default();
    endpoints.retain(|(name, _)| !items(controllers).any(|controller| controller.eq_ignore_ascii_case(name)));
    Ok(endpoints)
}

/// Parses a list of `NAME://HOST:PORT`.
pub(super) fn endpoints(list: &str) -> Result<Vec<(String, Address)>, ConfigError> {
    let mut names = BTreeSet::new();
    let endpoint = |text: &str| {
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        let Some((name, address)) = text.split_once("://").filter(|(name, _)| is_name(name)) else {
            return Err(ConfigError::new(format!("{text:?} is not a listener: write NAME://HOST:PORT")));
        };
        let name = name.to_ascii_uppercase();
        if !names.insert(name.clone()) {
            return Err(ConfigError::new(format!("{name} appears twice: give each listener a name of its own")));
        }
        Ok((name, address.parse()?))
    };
    items(list).map(endpoint).collect()
}

/// Checks that every listener has a port for each of `brokers`, without overlapping another listener.
pub(super) fn check_ports(listeners: &[ListenerConfig], brokers: usize) -> Result<(), ConfigError> {
    let fixed_ports = |listener: &ListenerConfig| -> BTreeSet<u16> {
        (0..brokers).map(|position| listener.bind_port(position)).filter(|port| *port != 0).collect()
    };
    for (index, listener) in listeners.iter().enumerate() {
        let ListenerConfig { name, bind, advertise, broker_ports, .. } = listener;
        if ![0, brokers].contains(&broker_ports.len()) {
            return Err(ConfigError::new(format!(
                "ottla.broker.ports has {} port(s) for {brokers} broker(s): give one for each, or change --brokers",
                broker_ports.len()
            )));
        }
        let consecutive = advertise.iter().chain(broker_ports.is_empty().then_some(bind));
        let highest = consecutive.map(|address| address.port).max().unwrap_or(0);
        if usize::from(highest) + brokers - 1 > usize::from(u16::MAX) {
            return Err(ConfigError::new(format!(
                "listener {name} leaves no room for {brokers} brokers from port {highest} up: choose a lower port"
            )));
        }
        let overlaps = |other: &&ListenerConfig| {
            let shares_host = other.bind.host == bind.host || other.bind.is_wildcard() || bind.is_wildcard();
            shares_host && !fixed_ports(listener).is_disjoint(&fixed_ports(other))
        };
        if let Some(other) = listeners[..index].iter().find(overlaps) {
            return Err(ConfigError::new(format!(
                "listeners {} ({}) and {name} ({bind}) overlap, since each broker takes the next port of each: \
                 choose ports at least {brokers} apart",
                other.name, other.bind
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ClusterSettings;

    /// Returns the port that each of three brokers binds for its first listener, and the one that it advertises.
    fn ports_of_three(properties: &[&str]) -> Result<Vec<(u16, Option<u16>)>, ConfigError> {
        let set = properties.iter().map(|text| text.parse().unwrap()).collect();
        let settings = ClusterSettings::resolve(&[StartupOptions { brokers: Some(3), set, ..Default::default() }])?;
        let listener = &settings.listeners[0];
        Ok((0..3).map(|position| (listener.bind_port(position), listener.advertised_port(position))).collect())
    }

    #[test]
    fn brokers_have_consecutive_ports_unless_each_is_given_its_own() {
        let [listeners, advertised] = ["listeners=PLAINTEXT://:9092", "advertised.listeners=PLAINTEXT://kafka:9092"];
        let own = "ottla.broker.ports=65535, 0, 9000";

        let consecutive = [(9092, Some(9092)), (9093, Some(9093)), (9094, Some(9094))];
        assert_eq!(ports_of_three(&[listeners, advertised]).unwrap(), consecutive);
        assert_eq!(ports_of_three(&[listeners, advertised, own]).unwrap(), [(65535, None), (0, None), (9000, None)]);
        assert_eq!(
            ports_of_three(&[listeners, "advertised.listeners=PLAINTEXT://kafka:80", own]).unwrap(),
            [(65535, Some(80)), (0, Some(81)), (9000, Some(82))]
        );
    }

    #[test]
    fn broker_ports_that_cannot_be_bound_are_refused() {
        let listeners = "listeners=PLAINTEXT://:9092,OTHER://:7000";
        let protocols = "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,OTHER:PLAINTEXT";
        for (ports, problem) in [
            ("9092,9095", "2 port(s) for 3 broker(s)"),
            ("9092,9095,9092", "9092 appears twice"),
            ("9092,9095,65536", "\"65536\" is not a port"),
            ("9092,9095,7002", "overlap"),
        ] {
            let error = ports_of_three(&[listeners, protocols, &format!("ottla.broker.ports={ports}")]).unwrap_err();
            assert!(error.to_string().contains(problem), "{error}");
        }
    }
}
