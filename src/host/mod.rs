//! Everything that Ottla takes from the operating system: time, randomness, files and platform calls.
//!
//! Other modules get the clock, randomness and the disk from a [`Host`], so that a test can replace each of them and
//! run deterministically.

mod clock;
mod descriptors;
pub(crate) mod disk;
pub(crate) mod platform;
mod random;

use std::net::IpAddr;
use std::sync::Arc;

#[cfg(any(test, fuzzing))]
pub(crate) use clock::SIMULATED_START_MS;
pub(crate) use clock::{Clock, Now, SystemClock};
pub(crate) use descriptors::DescriptorBudget;
pub(crate) use disk::{Disk, FileRange, OsDisk};
pub(crate) use random::Random;

/// The machine that the cluster runs on, real or simulated.
#[derive(Clone)]
pub(crate) struct Host {
    pub clock: Arc<dyn Clock>,
    pub random: Arc<Random>,
    pub disk: Arc<dyn Disk>,
    pub descriptors: Arc<DescriptorBudget>,
    /// In a container, the source addresses of the connections that arrive through a published port.
    pub forwarders: Arc<[IpAddr]>,
    /// Whether the data directory's file system ignores letter case in names, as is usual on macOS and Windows.
    pub is_case_insensitive: bool,
}

impl Host {
    /// The real machine. All the hosts of a process share its descriptors.
    pub fn system() -> Self {
        Self {
            clock: Arc::new(SystemClock),
            random: Arc::new(Random::from_entropy()),
            disk: Arc::new(OsDisk),
            descriptors: DescriptorBudget::shared(),
            forwarders: Arc::default(),
            is_case_insensitive: false,
        }
    }

    /// A deterministic host with an in-memory disk and seeded randomness. It needs a tokio runtime whose time is
    /// paused.
    #[cfg(any(test, fuzzing))]
    pub fn simulated(seed: u64, disk: Arc<disk::MemoryDisk>) -> Self {
        let clock = Arc::new(clock::SimulatedClock(tokio::time::Instant::now()));
        Self {
            clock,
            random: Arc::new(Random::from_seed(seed)),
            disk,
            descriptors: Arc::new(DescriptorBudget::of_whole_limit()),
            forwarders: Arc::default(),
            is_case_insensitive: false,
        }
    }

    pub fn now(&self) -> Now {
        self.clock.now()
    }
}
