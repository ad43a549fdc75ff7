//! Imitations of Java's standard library, for the places where its behaviour shows in what Kafka does or prints.

mod hash;
pub(crate) mod hash_map_order;
mod priority_queue;
mod regex;
pub(crate) mod scala_map_order;
mod text;

pub(crate) use self::hash::{string_hash, topic_partition_hash};
pub(crate) use self::priority_queue::PriorityQueue;
pub(crate) use self::regex::whole_match;
pub(crate) use self::text::{format_decimal, parse_double, trim};
