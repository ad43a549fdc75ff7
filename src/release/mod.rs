//! The releases of Apache Kafka that Ottla can answer as.
//!
//! A release is data: the versions of its APIs, its features, and the named [`switches`] that it has. Its configs are in
//! `config::catalog`.

mod apis;
pub(crate) mod features;
pub(crate) mod switches;

use std::fmt;
use std::str::FromStr;

/// The value of `--kafka-version`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum KafkaVersion {
    V3_9,
    V4_1,
    #[default]
    V4_4,
}

#[derive(Debug, thiserror::Error)]
#[error("Ottla answers as Kafka 3.9, 4.1 or 4.4: choose one of them")]
pub(crate) struct UnknownKafkaVersion;

impl KafkaVersion {
    /// From the oldest to the newest.
    pub const ALL: [Self; 3] = [Self::V3_9, Self::V4_1, Self::V4_4];

    pub fn name(self) -> &'static str {
        match self {
            Self::V3_9 => "3.9",
            Self::V4_1 => "4.1",
            Self::V4_4 => "4.4",
        }
    }
}

impl FromStr for KafkaVersion {
    type Err = UnknownKafkaVersion;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|version| version.name() == text.trim()).ok_or(UnknownKafkaVersion)
    }
}

impl fmt::Display for KafkaVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
