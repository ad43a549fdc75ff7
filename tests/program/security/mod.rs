//! SASL and TLS: the flags, Kafka's settings, and what is refused. The SASL exchange itself is in the conformance scenarios.

mod certificates;
mod client;
mod sasl;
mod tls;

use std::time::{Duration, Instant};

use crate::support::Server;

const PATIENCE: Duration = Duration::from_secs(60);

/// The log line about a connection may come after the client has seen it close.
#[track_caller]
fn wait_for_log(server: &Server, words: &str) {
    let deadline = Instant::now() + PATIENCE;
    while !server.process.log().contains(words) {
        assert!(Instant::now() < deadline, "{words:?} is not in the log:\n{}", server.process.log());
        std::thread::sleep(Duration::from_millis(5));
    }
}
