//! `unreachable-address`: clients fetch metadata and never arrive at the advertised address.
//!
//! A broker cannot see which address a client dialled, and Ottla dials none itself. So this rule hears only of clients
//! that are sent somewhere other than where they arrived. One that is stuck keeps asking for its leaders or its
//! coordinator, while a tool asks once and goes. Any real work from the same host shows that the address is good.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::recent::Recent;
use super::{Finding, FindingKind, Ledger, clipped};

const TIMES: usize = 5;
/// A client that starts well asks several times at once.
const AT_LEAST: Duration = Duration::from_secs(2);
/// A client that is stuck asks about every second, and health checks are further apart.
const CALM: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Addresses {
    arrived: Recent<Origin, ()>,
    /// By client id too.
    asking: Recent<(Origin, Box<str>), Asking>,
}

/// Where clients come from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub listener: Arc<str>,
    pub host: IpAddr,
}

struct Asking {
    times: usize,
    first: Instant,
    last: Instant,
}

impl Addresses {
    /// A client has made a request that it sends only to an advertised address.
    pub fn arrived(&mut self, ledger: &mut Ledger, origin: Origin) {
        ledger.withdraw(FindingKind::UnreachableAddress, &origin.subject(), "a client from there has arrived");
        self.arrived.put(origin, ());
    }

    /// A client was told to find a leader or a coordinator at `advertised`.
    pub fn sent_to(&mut self, ledger: &mut Ledger, origin: Origin, client_id: &str, advertised: &str) {
        if self.arrived.get(&origin).is_some() {
            return;
        }
        let (client_id, now) = (clipped(client_id), ledger.now.instant);
        let fresh = || Asking { times: 0, first: now, last: now };
        let asking = self.asking.get_or_insert_mut((origin.clone(), client_id.into()), fresh);
        if ledger.since(asking.last) >= CALM {
            *asking = fresh();
        }
        (asking.times, asking.last) = (asking.times + 1, now);
        if asking.times < TIMES || ledger.since(asking.first) < AT_LEAST {
            return;
        }
        let message = format!(
            "The client {client_id:?} at {} was sent to {:?} {} times in {:.1?}, and nothing from its host has arrived \
             there.",
            origin.host,
            clipped(advertised),
            asking.times,
            ledger.since(asking.first),
        );
        let remedy = format!(
            "A client uses its bootstrap address only to learn the advertised one. Set --advertise, or {} in \
             advertised.listeners, to a host and port that this client can reach: the published port from outside a \
             container, the service's name from another container. Clients on both sides need a listener each.",
            origin.listener
        );
        let finding = Finding::new(FindingKind::UnreachableAddress, message, remedy).of_client(client_id);
        ledger.report(origin.subject(), finding);
    }
}

impl Origin {
    fn subject(&self) -> String {
        format!("{} on {}", self.host, self.listener)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays steps some seconds apart: `?` asks, `!` arrives, and `x` arrives from another host.
    fn play(script: &str, seconds: f64) -> Ledger {
        let (mut addresses, mut ledger) = (Addresses::default(), Ledger::blank());
        for step in script.chars() {
            let origin = Origin { listener: "PLAINTEXT".into(), host: [10, 0, 0, u8::from(step == 'x')].into() };
            match step {
                '?' => addresses.sent_to(&mut ledger, origin, "c", "kafka:9092"),
                _ => addresses.arrived(&mut ledger, origin),
            }
            ledger.pass(seconds);
        }
        ledger
    }

    #[test]
    fn a_client_that_keeps_asking_is_reported_though_another_host_gets_through() {
        play("x?????", 1.0).assert_says("\"c\" at 10.0.0.0 was sent to \"kafka:9092\" 5 times in 4.0s");
    }

    #[test]
    fn a_tool_and_a_health_check_are_not_reported() {
        play("????????", 0.01).assert_silent();
        play("????????", 5.0).assert_silent();
    }

    #[test]
    fn an_arrival_clears_its_host_before_and_after() {
        play("!????????", 1.0).assert_silent();
        play("????????!", 1.0).assert_silent();
    }
}
