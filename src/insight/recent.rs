//! The map in which rules keep what they know, so that no client can make it grow without end.

use std::hash::Hash;
use std::num::NonZeroUsize;
use std::ops::{Deref, DerefMut};

use lru::LruCache;

/// More groups, topics or clients than this are rarely in doubt at one time.
pub(super) const MAX_SUBJECTS: usize = 1024;

/// It forgets the entry that was used longest ago, and iterates in order of use, never of hashes.
pub(super) struct Recent<K, V, const MAX: usize = MAX_SUBJECTS>(LruCache<K, V>);

impl<K: Hash + Eq, V, const MAX: usize> Default for Recent<K, V, MAX> {
    fn default() -> Self {
        Self(LruCache::sparse(const { NonZeroUsize::new(MAX).unwrap() }))
    }
}

impl<K, V, const MAX: usize> Deref for Recent<K, V, MAX> {
    type Target = LruCache<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, V, const MAX: usize> DerefMut for Recent<K, V, MAX> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<K: Hash + Eq + Clone, V, const MAX: usize> Recent<K, V, MAX> {
    /// Removes the entries that `is_due` picks, and gives them oldest first.
    pub fn take_where(&mut self, is_due: impl Fn(&V) -> bool) -> Vec<(K, V)> {
        let due: Vec<_> = self.iter().rev().filter(|(_, value)| is_due(value)).map(|(key, _)| key.clone()).collect();
        due.iter().filter_map(|key| self.pop_entry(key)).collect()
    }
}
