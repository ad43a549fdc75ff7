//! What Kafka's tools print only because they are written in Java, and scripts may have come to expect.

use std::fmt::LowerExp;

use regex::Regex;

use super::{Error, Result};
use crate::wire::{ErrorCode, KafkaError, TopicPartition, java_hash};

/// The room of a `HashMap` that was not told how much it will hold.
pub(super) const USUAL_ROOM: usize = 16;

/// Puts `items` in the order of a `HashMap` that was made with `room`, and then given each in turn.
pub(super) fn in_map_order<T>(items: impl IntoIterator<Item = T>, room: usize, hash: impl Fn(&T) -> i32) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    let buckets = (items.len() * 4).div_ceil(3).max(room).next_power_of_two();
    items.sort_by_cached_key(|item| {
        let hash = hash(item).cast_unsigned();
        (hash ^ (hash >> 16)) as usize % buckets
    });
    items
}

pub(super) fn by_name<T>(items: impl IntoIterator<Item = T>, name: impl Fn(&T) -> &str) -> Vec<T> {
    in_map_order(items, USUAL_ROOM, |item| java_hash(name(item)))
}

pub(super) fn by_partition<T>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> &TopicPartition) -> Vec<T> {
    in_map_order(items, USUAL_ROOM, |item| {
        let TopicPartition { topic, partition } = key(item);
        partition.wrapping_add(31).wrapping_mul(31).wrapping_add(java_hash(topic))
    })
}

/// A refusal as its exception prints itself.
pub(super) fn exception(error: &KafkaError) -> String {
    let name = match error.code {
        ErrorCode::NonEmptyGroup => "GroupNotEmpty".to_owned(),
        ErrorCode::UnknownServerError => "UnknownServer".to_owned(),
        code => format!("{code:?}").replace("AuthorizationFailed", "Authorization").replace("Exception", ""),
    };
    format!("org.apache.kafka.common.errors.{name}Exception: {error}")
}

/// A `double` or a `float` as `toString` gives it.
pub(super) fn decimal(number: impl Into<f64> + LowerExp + std::fmt::Debug + Copy) -> String {
    let size = number.into().abs();
    if !size.is_finite() || size == 0.0 || (1e-3..1e7).contains(&size) {
        return format!("{number:?}").replace("inf", "Infinity");
    }
    let text = format!("{number:e}");
    text.replace('e', if text.contains('.') { "E" } else { ".0E" })
}

/// An expression that, like `String.matches`, must match a whole name.
pub(super) fn whole_match(pattern: &str) -> Result<Regex> {
    // It must stand alone first, or `a)(b` would pass inside the anchors.
    let compiled = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
    compiled.map_err(|_| Error::Invalid(format!("{pattern} is an invalid regex.")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_print_as_in_java() {
        let printed = [0.0, 1024.0, 0.5, 1e7, 10_485_760.0, 0.0001, f64::NEG_INFINITY, f64::NAN].map(decimal);
        assert_eq!(printed, ["0.0", "1024.0", "0.5", "1.0E7", "1.048576E7", "1.0E-4", "-Infinity", "NaN"]);
        assert_eq!(decimal(0.1_f32), "0.1");
    }
}
