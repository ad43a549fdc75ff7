//! Randomness for ids and placement. It is not fit for secrets.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use parking_lot::Mutex;
use uuid::Uuid;

pub(crate) struct Random(Mutex<fastrand::Rng>);

impl Random {
    pub fn from_entropy() -> Self {
        // The standard library keys its hashers from the operating system.
        Self::from_seed(RandomState::new().hash_one(0))
    }

    /// The same seed gives the same sequence.
    pub fn from_seed(seed: u64) -> Self {
        Self(Mutex::new(fastrand::Rng::with_seed(seed)))
    }

    /// A number from a range that is not empty.
    pub fn pick(&self, range: Range<usize>) -> usize {
        self.0.lock().usize(range)
    }

    /// A version 4 UUID.
    pub fn uuid(&self) -> Uuid {
        uuid::Builder::from_random_bytes(self.0.lock().u128(..).to_be_bytes()).into_uuid()
    }
}
