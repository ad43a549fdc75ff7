//! Helpers for the client tests. Each helper panics on failure, and waits for a condition, never for a fixed time.

mod cluster;
mod connection;
mod controlled;
mod group;
mod program;
pub mod requests;
mod seeds;
mod topic;

use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

pub use cluster::{Servers, TestCluster};
pub use connection::{Connection, is_closed};
pub use controlled::EmbeddedCluster;
pub use group::{Group, Protocol};
pub use program::Program;
pub use seeds::for_each_seed;
pub use topic::{Partition, Topic, is_refused_offset_fetch, next_record, poll_records, value_of, wait_for_delivery};

/// The timeout for any single step. Only a failing test waits this long, so it can suit the slowest machine.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// A setting for consumers whose brokers crash and restart. librdkafka 2.16 can deadlock if it removes a broker while
/// it validates a position with OffsetForLeaderEpoch, because the two take its locks in opposite orders. Without this
/// setting, it removes every broker whenever all have been down.
pub const NO_REBOOTSTRAP: (&str, &str) = ("metadata.recovery.strategy", "none");

/// Repeats `attempt` until it succeeds. After [`TIMEOUT`], it panics with the last error.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(state) => assert!(Instant::now() < deadline, "after {TIMEOUT:?}: {state}"),
        }
        thread::sleep(Duration::from_millis(5));
    }
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    thread_local!(static RUNTIME: Runtime = Builder::new_current_thread().build().unwrap());
    RUNTIME.with(|runtime| runtime.block_on(future))
}
