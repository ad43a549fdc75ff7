//! What Ottla takes from the machine: time, randomness, files and platform calls.
//!
//! Everything above reaches these through a [`Host`], so a test can replace any of them.

mod clock;
pub(crate) mod disk;
pub(crate) mod platform;
mod random;

use std::net::IpAddr;
use std::sync::Arc;

#[cfg(any(test, fuzzing))]
pub(crate) use clock::SIMULATED_START_MS;
pub(crate) use clock::{Clock, Now, SystemClock};
pub(crate) use disk::{Disk, FileRange, OsDisk};
pub(crate) use random::Random;

/// The machine, or a test's stand-in for it.
#[derive(Clone)]
pub(crate) struct Host {
    pub clock: Arc<dyn Clock>,
    pub random: Arc<Random>,
    pub disk: Arc<dyn Disk>,
    /// In a container, where the connections to a published port seem to come from.
    pub forwarders: Arc<[IpAddr]>,
    /// Whether the data directory takes names that differ only in case for the same, as on macOS and Windows.
    pub folds_case: bool,
}

impl Host {
    /// The real machine.
    pub fn system() -> Self {
        Self {
            clock: Arc::new(SystemClock),
            random: Arc::new(Random::from_entropy()),
            disk: Arc::new(OsDisk),
            forwarders: Arc::default(),
            folds_case: false,
        }
    }

    /// A machine on which a seed decides everything. It needs a runtime whose time is paused.
    #[cfg(any(test, fuzzing))]
    pub fn simulated(seed: u64, disk: Arc<disk::MemoryDisk>) -> Self {
        let clock = Arc::new(clock::SimulatedClock(tokio::time::Instant::now()));
        Self { clock, random: Arc::new(Random::from_seed(seed)), disk, ..Self::system() }
    }

    pub fn now(&self) -> Now {
        self.clock.now()
    }
}
