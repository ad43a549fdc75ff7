//! The order in which Kafka comes upon a set of names.
//!
//! Kafka settles a tied vote, deals out partitions and words some errors in the order of a Java `HashMap`. That order
//! follows from the names alone, so a test that meets it on Kafka meets it every time, and must meet it here too.

use std::collections::BTreeMap;

use super::java_hash;

/// The room of a map that was not told how much it will hold.
pub(crate) const USUAL_ROOM: usize = 16;

/// Sorts by bucket. Names that share a bucket keep their order.
pub(crate) fn sort<T>(items: &mut [T], name: impl Fn(&T) -> &str) {
    sort_by_hash(items, USUAL_ROOM, |item| java_hash(name(item)));
}

/// For a map that was made with room for just its entries.
pub(crate) fn sort_presized<T>(items: &mut [T], name: impl Fn(&T) -> &str) {
    sort_by_hash(items, 1, |item| java_hash(name(item)));
}

/// For a map that was made with `room`, and has keys of any kind.
pub(crate) fn sort_by_hash<T>(items: &mut [T], room: usize, hash: impl Fn(&T) -> i32) {
    // A map doubles when it is more than three quarters full.
    let buckets = (items.len() * 4).div_ceil(3).max(room).next_power_of_two();
    items.sort_by_cached_key(|item| {
        let hash = hash(item).cast_unsigned();
        (hash ^ (hash >> 16)) as usize % buckets
    });
}

/// The name with the most votes.
pub(crate) fn elect<'a>(votes: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    votes.for_each(|name| *counts.entry(name).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    sort(&mut counts, |(name, _)| name);
    counts.into_iter().min_by_key(|(_, count)| std::cmp::Reverse(*count)).map(|(name, _)| name)
}
