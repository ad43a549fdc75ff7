//! The rules of the listeners: their protocols and ports, and those by which nodes reach each other.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::given::{GivenProperties, parse_map};
use super::node::{ROLES, Roles};
use super::{Verdict, Violation, violations};
use crate::config::listeners::endpoints;
use crate::config::{Address, ClusterSettings, SecurityProtocol, items};
use crate::release::switches::settings::{CONTROLLER_LISTENER_NAMES_ARE_TRIMMED, LISTENER_IS_MAPPED_ONCE};

const LISTENERS: &str = "listeners";
const ADVERTISED: &str = "advertised.listeners";
const PROTOCOL_MAP: &str = "listener.security.protocol.map";
const CONTROLLER_NAMES: &str = "controller.listener.names";
const INTER_BROKER_NAME: &str = "inter.broker.listener.name";
const INTER_BROKER_PROTOCOL: &str = "security.inter.broker.protocol";
const MECHANISMS: &str = "sasl.enabled.mechanisms";
const PLAINTEXT: &str = "PLAINTEXT";
const SECURE_PROTOCOLS: [&str; 3] = ["SSL", "SASL_PLAINTEXT", "SASL_SSL"];

/// The listeners as Kafka would have them. It upper-cases their names, but not those in `controller.listener.names`.
struct Listeners<'a> {
    given: &'a GivenProperties<'a>,
    settings: &'a ClusterSettings,
    roles: Roles,
    controllers: Vec<&'a str>,
    bound: Vec<(String, Address)>,
    advertised: Option<Vec<(String, Address)>>,
    protocols: BTreeMap<String, SecurityProtocol>,
}

pub(super) fn check(given: &GivenProperties, settings: &ClusterSettings, roles: Roles) -> Vec<Violation> {
    let controllers = controller_names(given);
    let parse = |name| given.text(name).and_then(|list| endpoints(list).ok());
    let bound = parse(LISTENERS).unwrap_or_else(|| {
        let own = controllers.iter().filter(|_| roles == Roles::BrokerAndController);
        own.chain([&PLAINTEXT]).map(|name| (name.trim().to_ascii_uppercase(), Address::loopback(0))).collect()
    });
    let protocols = match protocol_map(given, &controllers, &bound) {
        Ok(protocols) => protocols,
        Err(violation) => return vec![violation],
    };
    let listeners = Listeners { given, settings, roles, controllers, bound, advertised: parse(ADVERTISED), protocols };
    violations([
        listeners.check_ports(),
        listeners.check_controller_listeners(),
        listeners.check_controller_mechanism(),
        listeners.check_advertised(),
        listeners.check_inter_broker_listener(),
        listeners.check_early_start(),
    ])
}

impl ClusterSettings {
    /// Whether Kafka's brokers would reach each other by this listener.
    pub fn is_inter_broker_listener(&self, listener: &str) -> bool {
        let named = [INTER_BROKER_NAME, INTER_BROKER_PROTOCOL].into_iter().find_map(|name| self.properties.get(name));
        named.map_or(PLAINTEXT, |name| name.trim()).eq_ignore_ascii_case(listener)
    }
}

fn controller_names<'a>(given: &GivenProperties<'a>) -> Vec<&'a str> {
    let text = given.text(CONTROLLER_NAMES).unwrap_or_default();
    if given.version.has(CONTROLLER_LISTENER_NAMES_ARE_TRIMMED) {
        return items(text).collect();
    }
    text.trim_end_matches(',').split_terminator(',').collect()
}

/// Returns Kafka's `effectiveListenerSecurityProtocolMap`.
fn protocol_map(
    given: &GivenProperties,
    controllers: &[&str],
    bound: &[(String, Address)],
) -> Result<BTreeMap<String, SecurityProtocol>, Violation> {
    let entries = match given.text(PROTOCOL_MAP) {
        Some(text) => parse_map(text)
            .map_err(|entry| given.violation(PROTOCOL_MAP, &format!("has {entry:?}"), "write NAME:PROTOCOL,..."))?,
        None => SECURE_PROTOCOLS.into_iter().chain([PLAINTEXT]).map(|name| (name, name)).collect(),
    };
    let mut protocols = BTreeMap::new();
    for (name, text) in entries {
        let unknown = |remedy| given.violation(PROTOCOL_MAP, &format!("has the protocol {text:?}"), remedy);
        let earlier = protocols.insert(name.to_ascii_uppercase(), text.parse().map_err(unknown)?);
        if earlier.is_some() && given.version.has(LISTENER_IS_MAPPED_ONCE) {
            return Err(given.violation(PROTOCOL_MAP, &format!("has {name} twice"), "remove one"));
        }
    }
    // Without a map, a controller listener is PLAINTEXT, unless some listener is named after a secure protocol.
    let mut names = controllers.iter().copied().chain(bound.iter().map(|(name, _)| name.as_str()));
    if !given.is_set(PROTOCOL_MAP) && !names.any(|name| SECURE_PROTOCOLS.contains(&name)) {
        protocols.extend(controllers.iter().map(|name| ((*name).to_owned(), SecurityProtocol::PLAINTEXT)));
    }
    Ok(protocols)
}

impl Listeners<'_> {
    fn is_bound(&self, name: &str) -> bool {
        self.bound.iter().any(|(bound, _)| bound == name)
    }

    fn is_for_clients(&self, name: &str) -> bool {
        self.is_bound(name) && !self.controllers.contains(&name)
    }

    /// Whether `advertised.listeners` has the listener or is not set, or `--advertise` gives the listener an address.
    fn is_advertised(&self, name: &str) -> bool {
        self.advertised.as_ref().is_none_or(|endpoints| endpoints.iter().any(|(advertised, _)| advertised == name))
            || self.settings.listeners.iter().any(|listener| listener.name == name && listener.advertise.is_some())
    }

    fn check_ports(&self) -> Verdict {
        let is_ipv4 = |address: &Address| address.host.parse().ok().map(|host: IpAddr| host.is_ipv4());
        for (index, (name, address)) in self.bound.iter().enumerate().filter(|(_, (_, address))| address.port != 0) {
            let collides = |(_, other): &&(String, Address)| {
                let families_differ = is_ipv4(address).zip(is_ipv4(other)).is_some_and(|(one, other)| one != other);
                other.port == address.port && !families_differ
            };
            if let Some((other, _)) = self.bound[..index].iter().find(collides) {
                let problem = format!("gives {other} and {name} the same port");
                return Err(self.given.violation(LISTENERS, &problem, "give each its own"));
            }
        }
        Ok(())
    }

    fn check_controller_listeners(&self) -> Verdict {
        let given = self.given;
        let is_empty = self.controllers.is_empty() && given.is_set(CONTROLLER_NAMES);
        given.require(!is_empty, CONTROLLER_NAMES, "is empty", "remove it, or name a listener")?;
        let mut names = self.controllers.iter().map(|name| name.to_ascii_uppercase());
        if let Some(name) = names.find(|name| !self.protocols.contains_key(name)) {
            let problem = format!("has {name:?}, which {} lacks", given.describe(PROTOCOL_MAP));
            let remedy = format!("add {name}:PLAINTEXT to the map");
            return Err(given.violation(CONTROLLER_NAMES, &problem, &remedy).tolerated());
        }
        let is_controller = self.roles == Roles::BrokerAndController;
        let Some(name) = self.controllers.iter().find(|name| self.is_bound(name) != is_controller) else {
            return Ok(());
        };
        let listeners = given.describe(LISTENERS);
        if !is_controller {
            let problem = format!("has no controller, and {listeners} has the controller's listener {name}");
            return Err(given.violation(ROLES, &problem, "add that role, or remove that listener"));
        }
        let remedy = match name.to_ascii_uppercase() {
            upper if upper != *name => format!("write {upper}"),
            _ => format!("add {name}://HOST:PORT to listeners"),
        };
        // Ottla binds no controller listener, so one listener for clients is enough for it.
        Err(given.violation(CONTROLLER_NAMES, &format!("has {name}, which {listeners} lacks"), &remedy).tolerated())
    }

    fn check_controller_mechanism(&self) -> Verdict {
        let own = self.controllers.first().filter(|name| self.is_bound(name));
        match own.filter(|name| self.protocols.get(**name).is_some_and(|protocol| protocol.has_sasl())) {
            Some(name) => self.check_mechanism("sasl.mechanism.controller.protocol", name),
            None => Ok(()),
        }
    }

    fn check_advertised(&self) -> Verdict {
        let Some(advertised) = &self.advertised else {
            // `--listen` and `--advertise` are Ottla's own, and may have replaced an address.
            let is_replaced = |name: &str, bind: &Address| {
                let own = self.settings.listeners.iter().find(|listener| listener.name == name);
                own.is_some_and(|listener| listener.advertise.is_some() || listener.bind != *bind)
            };
            let is_unroutable = |(name, bind): &(String, Address)| {
                bind.host == "0.0.0.0" && self.is_for_clients(name) && !is_replaced(name, bind)
            };
            let holds = !self.bound.iter().any(is_unroutable);
            let remedy = "set advertised.listeners, or leave the host empty";
            let verdict = self.given.require(holds, LISTENERS, "would have 0.0.0.0 advertised", remedy);
            return verdict.map_err(Violation::tolerated);
        };
        match advertised.iter().find(|(name, _)| !self.is_bound(name) && !self.controllers.contains(&name.as_str())) {
            Some((name, _)) => {
                Err(self.given.violation(ADVERTISED, &format!("has {name}, which is not bound"), "remove it"))
            }
            None => Ok(()),
        }
    }

    fn check_inter_broker_listener(&self) -> Verdict {
        let given = self.given;
        if given.is_set(INTER_BROKER_NAME) && given.is_set(INTER_BROKER_PROTOCOL) {
            let problem = format!("is set beside {}", given.describe(INTER_BROKER_PROTOCOL));
            return Err(given.violation(INTER_BROKER_NAME, &problem, "set only one"));
        }
        let property = if given.is_set(INTER_BROKER_NAME) { INTER_BROKER_NAME } else { INTER_BROKER_PROTOCOL };
        let name = given.text(property).unwrap_or(PLAINTEXT).to_ascii_uppercase();
        if !self.is_for_clients(&name) {
            let names = Vec::from_iter(self.settings.listeners.iter().map(|listener| listener.name.as_str()));
            let problem = format!("names none of the broker's {}", given.describe(LISTENERS));
            let remedy = format!("set {INTER_BROKER_NAME} to {}", names.join(" or "));
            // Ottla's brokers reach each other without a listener.
            return Err(given.violation(property, &problem, &remedy).tolerated_if(!given.is_set(property)));
        }
        let protocol =
            if property == INTER_BROKER_NAME { self.protocols.get(&name).copied() } else { name.parse().ok() };
        if protocol.is_some_and(SecurityProtocol::has_sasl) {
            self.check_mechanism("sasl.mechanism.inter.broker.protocol", &name)?;
        }
        if self.is_advertised(&name) {
            return Ok(());
        }
        let problem = format!("names a listener that {} lacks", given.describe(ADVERTISED));
        Err(given.violation(property, &problem, &format!("advertise {name} too")).tolerated())
    }

    /// Checks that a SASL listener by which nodes reach each other has the mechanism that `property` tells them to use.
    fn check_mechanism(&self, property: &str, listener: &str) -> Verdict {
        let given = self.given;
        let own = format!("listener.name.{}.{MECHANISMS}", listener.to_ascii_lowercase());
        let enabled = if given.is_set(&own) { &own } else { MECHANISMS };
        let is_filled_in = !given.is_set(enabled) && !self.settings.sasl_users.is_empty();
        let wanted = given.text(property).unwrap_or("GSSAPI");
        if is_filled_in || items(given.text(enabled).unwrap_or("GSSAPI")).any(|mechanism| mechanism == wanted) {
            return Ok(());
        }
        let problem = format!("is not among {}", given.describe(enabled));
        Err(given.violation(property, &problem, "set it to one of those").tolerated_if(!given.is_set(property)))
    }

    fn check_early_start(&self) -> Verdict {
        const NAME: &str = "early.start.listeners";
        match items(self.given.text(NAME).unwrap_or_default()).find(|name| !self.is_bound(name)) {
            Some(name) => {
                let problem = format!("has {name}, which {} lacks", self.given.describe(LISTENERS));
                Err(self.given.violation(NAME, &problem, "name listeners, in upper case"))
            }
            None => Ok(()),
        }
    }
}
