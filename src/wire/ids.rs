//! Ids and epochs, each with a type of its own so that they cannot be confused.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::host::Random;

/// A record's place in a partition.
pub(crate) type Offset = i64;

macro_rules! wire_number {
    ($(#[$doc:meta])* $name:ident($number:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub(crate) struct $name(pub $number);

        #[allow(dead_code, reason = "not every kind of number is ever absent")]
        impl $name {
            /// The wire says "none" with -1.
            pub fn from_wire(number: $number) -> Option<Self> {
                (number != -1).then_some(Self(number))
            }

            pub fn to_wire(this: Option<Self>) -> $number {
                this.map_or(-1, |this| this.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

wire_number! {
    /// A broker's `node.id`.
    BrokerId(i32)
}
wire_number! {
    /// Counts a partition's changes of leader.
    LeaderEpoch(i32)
}
wire_number! {
    /// Names an idempotent or transactional producer.
    ProducerId(i64)
}
wire_number! {
    /// Fences a producer's earlier incarnations.
    ProducerEpoch(i16)
}

/// Tells a topic from an earlier one of the same name. It prints as Kafka prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct TopicId(pub Uuid);

impl TopicId {
    /// Like Kafka's, it never starts with a dash, which tools would take for a flag.
    pub fn random(random: &Random) -> Self {
        loop {
            let id = Self(random.uuid());
            if !id.to_string().starts_with('-') {
                return id;
            }
        }
    }
}

impl fmt::Display for TopicId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&BASE64_URL_SAFE_NO_PAD.encode(self.0))
    }
}

/// A partition by its topic's name. It prints as the name of its folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TopicPartition {
    pub topic: Arc<str>,
    pub partition: i32,
}

impl TopicPartition {
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.partition)
    }
}

/// Java's `String.hashCode`, by which Kafka places and orders names.
pub(crate) fn java_hash(name: &str) -> i32 {
    name.encode_utf16().fold(0, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}
