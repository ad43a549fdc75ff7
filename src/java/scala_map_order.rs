//! The iteration order of Scala's immutable `HashMap`, in which Kafka 3.9 breaks a tied vote for a group's protocol.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::string_hash;

/// The map is a trie that takes this many bits of the hash at each level, from the lowest.
const BITS_PER_LEVEL: usize = 5;

/// Returns the name with the most votes. Of tied names, it returns the first in the map's order.
pub(crate) fn most_voted<'a>(votes: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    votes.for_each(|name| *counts.entry(name).or_default() += 1);
    let hashes: Vec<u32> = counts.keys().map(|name| improved_hash(name)).collect();
    let first =
        counts.into_iter().min_by_key(|(name, count)| (Reverse(*count), position(improved_hash(name), &hashes)));
    first.map(|(name, _)| name)
}

/// Returns the path to a key. A node lists the keys that have a slot to themselves before the nodes below it.
fn position(hash: u32, hashes: &[u32]) -> Vec<(bool, u32)> {
    let levels = (0..u32::BITS).step_by(BITS_PER_LEVEL).map(|shift| {
        let sharing = hashes
            .iter()
            .filter(|other| (*other ^ hash).trailing_zeros() >= (shift + BITS_PER_LEVEL as u32).min(u32::BITS));
        (sharing.count() > 1, (hash >> shift) % (1 << BITS_PER_LEVEL))
    });
    levels.collect()
}

fn improved_hash(name: &str) -> u32 {
    let mut hash = string_hash(name).cast_unsigned();
    hash = hash.wrapping_add(!(hash << 9));
    hash ^= hash >> 14;
    hash = hash.wrapping_add(hash << 4);
    hash ^ (hash >> 10)
}
