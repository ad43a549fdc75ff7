//! A bounded map of what is measured for each client or address. Kafka calls each entry a `Sensor`.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;

/// Past this many, the least recently used sensor is dropped, and its client starts anew.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

/// The key is a hash, because a client chooses its id and that may be long.
pub(super) struct Sensors<T>(Mutex<LruCache<u64, T>>);

impl<T> Default for Sensors<T> {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(CAPACITY)))
    }
}

impl<T: Default> Sensors<T> {
    pub fn update<R>(&self, owner: impl Hash, update: impl FnOnce(&mut T) -> R) -> R {
        let key = BuildHasherDefault::<DefaultHasher>::default().hash_one(owner);
        update(self.0.lock().get_or_insert_mut(key, T::default))
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
