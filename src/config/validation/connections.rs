//! The rules of the socket server's limits and buffers.

use super::given::{GivenProperties, is_valid_host, parse_map};
use super::{Verdict, Violation, violations};

pub(super) const PER_IP: &str = "max.connections.per.ip";
pub(super) const OVERRIDES: &str = "max.connections.per.ip.overrides";

pub(super) enum LimitError<'a> {
    NoColon(&'a str),
    NotANumber(&'a str),
    /// `max.connections.per.ip` is 0, and no address has a limit of its own.
    NobodyMayConnect,
    InvalidHosts(Vec<&'a str>),
}

pub(super) fn check(given: &GivenProperties) -> Vec<Violation> {
    let buffer = |name| {
        let holds = given.number(name).is_none_or(|size| size > 0 || size == -1);
        given.require(holds, name, "is not a size", "give a positive one, or -1 for the system's")
    };
    violations([
        check_limits_per_ip(given),
        buffer("socket.send.buffer.bytes"),
        buffer("socket.receive.buffer.bytes"),
        check_connection_limit(given, "max.connections"),
        check_connection_limit(given, "max.connection.creation.rate"),
    ])
}

fn check_limits_per_ip(given: &GivenProperties) -> Verdict {
    let malformed =
        |part: &str| given.violation(OVERRIDES, &format!("has {part:?}"), "write HOST:COUNT,..., as in 127.0.0.1:100");
    check_overrides(given.number(PER_IP), given.text(OVERRIDES).unwrap_or_default()).map_err(|error| match error {
        LimitError::NoColon(part) | LimitError::NotANumber(part) => malformed(part),
        LimitError::InvalidHosts(hosts) => malformed(&hosts.join(",")),
        LimitError::NobodyMayConnect => {
            given.violation(PER_IP, "lets nobody connect", &format!("raise it, or set {OVERRIDES}"))
        }
    })
}

/// Checks the two limits per address, in Kafka's order.
pub(super) fn check_overrides(per_ip: Option<i64>, overrides: &str) -> Result<(), LimitError<'_>> {
    let limits = parse_map(overrides).map_err(LimitError::NoColon)?;
    if let Some(count) = limits.values().find(|count| count.parse::<i32>().is_err()) {
        return Err(LimitError::NotANumber(count));
    }
    if per_ip == Some(0) && limits.is_empty() {
        return Err(LimitError::NobodyMayConnect);
    }
    let invalid: Vec<_> = limits.into_keys().filter(|host| !is_valid_host(host)).collect();
    if invalid.is_empty() { Ok(()) } else { Err(LimitError::InvalidHosts(invalid)) }
}

/// Ottla always allows one connection. Kafka's broker could not reach its own controller.
fn check_connection_limit(given: &GivenProperties, name: &str) -> Verdict {
    let verdict =
        given.require(given.number(name) != Some(0), name, "shuts the broker out of its controller", "raise it");
    verdict.map_err(|violation| violation.with_outcome("hang at its start").tolerated())
}
