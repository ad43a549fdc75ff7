//! The iteration order of a Java `HashMap`.
//!
//! Kafka breaks tied votes, assigns partitions and words some errors in this order, and its tools print in it. The
//! order depends only on the keys, so a test that sees it on Kafka sees it every time, and must see it on Ottla too.

use std::collections::{BTreeMap, BTreeSet};

use super::string_hash;

/// The capacity of `new HashMap<>()`.
pub(crate) const DEFAULT_CAPACITY: usize = 16;

/// Sorts `items` as `new HashMap<>()` iterates over their names. Names in the same bucket keep their order.
pub(crate) fn sort<T>(items: &mut [T], name: impl Fn(&T) -> &str) {
    sort_by_hash(items, DEFAULT_CAPACITY, |item| string_hash(name(item)));
}

/// Like [`sort`], for a map that was created with just enough capacity for its entries.
pub(crate) fn sort_presized<T>(items: &mut [T], name: impl Fn(&T) -> &str) {
    sort_by_hash(items, 1, |item| string_hash(name(item)));
}

/// Collects `items` in the order of [`sort`].
pub(crate) fn sorted<T>(items: impl IntoIterator<Item = T>, name: impl Fn(&T) -> &str) -> Vec<T> {
    sorted_by_hash(items, DEFAULT_CAPACITY, |item| string_hash(name(item)))
}

/// Collects `items` in the order of a map with the initial `capacity`, whose keys have the hash codes that `hash`
/// returns.
pub(crate) fn sorted_by_hash<T>(
    items: impl IntoIterator<Item = T>,
    capacity: usize,
    hash: impl Fn(&T) -> i32,
) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    sort_by_hash(&mut items, capacity, hash);
    items
}

/// Returns the distinct `names` in the order of a map with the initial `capacity`, after `computeIfAbsent` was called
/// for each. Unlike `put`, that grows the table before it looks for the key, and adds to the front of a bucket.
pub(crate) fn computed_keys<'a>(names: impl IntoIterator<Item = &'a str>, capacity: usize) -> Vec<&'a str> {
    let mut buckets = capacity.next_power_of_two();
    let mut seen = BTreeSet::new();
    let mut keys = Vec::new();
    for name in names {
        if keys.len() > buckets * 3 / 4 {
            buckets *= 2;
        }
        keys.extend(seen.insert(name).then_some(name));
    }
    keys.reverse();
    keys.sort_by_cached_key(|name| bucket(string_hash(name), buckets));
    keys
}

/// Returns the name with the most votes. Of tied names, it returns the first in a `HashMap`'s order.
pub(crate) fn most_voted<'a>(votes: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    votes.for_each(|name| *counts.entry(name).or_default() += 1);
    let counts = sorted(counts, |(name, _)| name);
    counts.into_iter().min_by_key(|(_, count)| std::cmp::Reverse(*count)).map(|(name, _)| name)
}

fn sort_by_hash<T>(items: &mut [T], capacity: usize, hash: impl Fn(&T) -> i32) {
    // A map doubles its table when it is more than three quarters full.
    let buckets = (items.len() * 4).div_ceil(3).max(capacity).next_power_of_two();
    items.sort_by_cached_key(|item| bucket(hash(item), buckets));
}

fn bucket(hash: i32, buckets: usize) -> usize {
    let hash = hash.cast_unsigned();
    (hash ^ (hash >> 16)) as usize % buckets
}
