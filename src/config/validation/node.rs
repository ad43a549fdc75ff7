//! The rules of a node's id, its roles and its quorum.

use super::given::{GivenProperties, is_valid_host};
use super::{Verdict, Violation, listeners, violations};
use crate::config::ClusterSettings;
use crate::release::switches::settings::BROKER_MAY_USE_ZOOKEEPER;

pub(super) const ROLES: &str = "process.roles";
const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";
const IDS: [&str; 2] = ["node.id", "broker.id"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Roles {
    BrokerAndController,
    Broker,
}

/// Checks the rules that depend on the roles. If the user gave none, the roles that break the fewest rules are assumed.
pub(super) fn check(given: &GivenProperties, settings: &ClusterSettings) -> Vec<Violation> {
    let candidates = match roles(given) {
        Ok(candidates) => candidates,
        Err(violation) => return vec![violation],
    };
    let check_as = |roles: &Roles| {
        let mut found =
            violations([check_kraft_only(given), check_quorum(given, *roles), check_auto_join(given, *roles)]);
        found.extend(listeners::check(given, settings, *roles));
        found
    };
    let badness = |found: &Vec<Violation>| (found.iter().any(|violation| !violation.is_tolerated), found.len());
    candidates.iter().map(check_as).min_by_key(badness).unwrap_or_default()
}

fn roles(given: &GivenProperties) -> Result<&'static [Roles], Violation> {
    let Some(roles) = given.list(ROLES) else { return Ok(&[Roles::BrokerAndController, Roles::Broker]) };
    let count = |role: &str| roles.iter().filter(|named| *named == role).count();
    match (count("broker"), count("controller")) {
        (1, 1) => Ok(&[Roles::BrokerAndController]),
        (1, 0) => Ok(&[Roles::Broker]),
        (0, _) => Err(given.violation(ROLES, "lacks the broker role that client listeners need", "add broker")),
        _ => Err(given.violation(ROLES, "has a role twice", "remove one")),
    }
}

/// Checks the settings that only a broker with ZooKeeper may have.
fn check_kraft_only(given: &GivenProperties) -> Verdict {
    const CONTROL_PLANE: &str = "control.plane.listener.name";
    const PROTOCOL_VERSION: &str = "inter.broker.protocol.version";
    const MIGRATION: &str = "zookeeper.metadata.migration.enable";
    let has_zookeeper = given.is_set("zookeeper.connect");
    if given.version.has(BROKER_MAY_USE_ZOOKEEPER) {
        if has_zookeeper && !given.is_set(ROLES) {
            return Ok(());
        }
        let is_before_kraft = |version: &str| ["0.", "1.", "2."].iter().any(|major| version.starts_with(major));
        let needs_zookeeper = |holds: bool, name| given.require(holds, name, "needs ZooKeeper", "remove it");
        needs_zookeeper(!given.is_set(CONTROL_PLANE), CONTROL_PLANE)?;
        needs_zookeeper(!given.text(PROTOCOL_VERSION).is_some_and(is_before_kraft), PROTOCOL_VERSION)?;
        needs_zookeeper(has_zookeeper || !given.is_true(MIGRATION), MIGRATION)?;
    }
    match IDS.into_iter().find(|name| given.is_set(name) && given.number(name) < Some(0)) {
        Some(name) => Err(given.violation(name, "asks ZooKeeper for an id", "set node.id in its place").tolerated()),
        None => Ok(()),
    }
}

fn check_quorum(given: &GivenProperties, roles: Roles) -> Verdict {
    let [voters, servers] = [VOTERS, BOOTSTRAP_SERVERS].map(|name| given.list(name));
    if let Some(server) = servers.iter().flatten().find(|server| host_of(server).is_none()) {
        return Err(given.violation(BOOTSTRAP_SERVERS, &format!("has {server:?}"), "write HOST:PORT,..."));
    }
    let ids: Vec<i64> = voters.iter().flatten().map(|voter| voter_id(given, voter)).collect::<Result<_, _>>()?;
    if [voters, servers].iter().all(|list| list.as_ref().is_some_and(Vec::is_empty)) {
        let problem = format!("and {} are both empty", given.describe(BOOTSTRAP_SERVERS));
        return Err(given.violation(VOTERS, &problem, "remove them, or name a controller"));
    }
    let own = IDS.into_iter().filter(|name| given.is_set(name)).find_map(|name| Some((name, given.number(name)?)));
    let Some((name, id)) = own.filter(|(_, id)| *id >= 0 && !ids.is_empty()) else { return Ok(()) };
    // Ottla's controller is built in, and a node of a larger cluster often keeps its old voters.
    let mismatch = |problem: String, remedy| Err(given.violation(name, &problem, remedy).tolerated());
    let (voters, listed) = (given.describe(VOTERS), given.describe(ROLES));
    match (roles, ids.contains(&id)) {
        (Roles::BrokerAndController, false) => mismatch(format!("is not among {voters}"), "make this node the voter"),
        (Roles::Broker, true) => {
            mismatch(format!("is among {voters}, and {listed} has no controller"), "add that role")
        }
        _ => Ok(()),
    }
}

fn voter_id(given: &GivenProperties, voter: &str) -> Result<i64, Violation> {
    let parts = voter.split_once('@').and_then(|(id, address)| Some((id.parse::<i32>().ok()?, host_of(address)?)));
    match parts {
        Some((_, "0.0.0.0")) => Err(given.violation(VOTERS, "has 0.0.0.0, which no node can dial", "name a host")),
        Some((id, _)) => Ok(id.into()),
        None => Err(given.violation(VOTERS, &format!("has {voter:?}"), "write ID@HOST:PORT,...")),
    }
}

/// Returns the host of `[PROTOCOL://]HOST:PORT`, or None if Kafka cannot parse that address.
fn host_of(address: &str) -> Option<&str> {
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    let (host, port) = address.rsplit_once(':')?;
    let host = host.strip_prefix('[').unwrap_or(host);
    let host = host.strip_suffix(']').unwrap_or(host);
    (is_valid_host(host) && !port.starts_with('+') && port.parse::<u16>().is_ok()).then_some(host)
}

fn check_auto_join(given: &GivenProperties, roles: Roles) -> Verdict {
    const NAME: &str = "controller.quorum.auto.join.enable";
    let holds = roles == Roles::BrokerAndController || !given.is_true(NAME);
    given.require(holds, NAME, "needs the controller role", "remove it")
}
