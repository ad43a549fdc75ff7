//! Ids and epochs. Each has its own type, so that they cannot be confused.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::host::Random;

/// A record's position in a partition.
pub(crate) type Offset = i64;

macro_rules! wire_number {
    ($(#[$doc:meta])* $name:ident($number:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub(crate) struct $name(pub $number);

        #[allow(dead_code, reason = "not every kind of number is ever absent")]
        impl $name {
            /// Converts a protocol field, in which -1 means none.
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
    /// A partition's leader epoch, which increases with every change of leader.
    LeaderEpoch(i32)
}
wire_number! {
    /// The id of an idempotent or transactional producer.
    ProducerId(i64)
}
wire_number! {
    /// A producer's epoch. A higher one fences earlier producers with the same id.
    ProducerEpoch(i16)
}

/// A topic's id, which distinguishes it from a deleted topic of the same name. It displays as Kafka's `Uuid` does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct TopicId(pub Uuid);

impl TopicId {
    /// Generates an id. As in Kafka, it never starts with a dash, which command-line tools would parse as a flag.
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

/// A topic name and a partition index. It displays as `topic-0`, which is also the name of its log directory.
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
