//! Why an operation on a running cluster was refused, or failed.

use crate::controller::Topic;
use crate::wire::KafkaError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ControlError {
    /// The request is malformed. The reason starts with the field's name, where it concerns one.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    TimedOut(String),
    /// The request names something that does not exist.
    #[error("{0}")]
    Unknown(String),
    /// The cluster is not in a state in which this can be done.
    #[error("{0}")]
    Conflict(String),
    /// The brokers that it needs are down.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0:#}")]
    Failed(anyhow::Error),
}

impl ControlError {
    pub fn no_topic(name: &str) -> Self {
        Self::Unknown(format!("there is no topic {name:?}"))
    }

    pub fn no_partition(topic: &Topic, index: i32) -> Self {
        Self::Unknown(format!("{} has no partition {index}, only 0 to {}", topic.name, topic.partitions.len() - 1))
    }

    pub fn no_group(id: &str) -> Self {
        Self::Unknown(format!("no live broker knows the group {id:?}"))
    }

    pub fn offline(topic: &str, index: i32) -> Self {
        Self::Unavailable(format!("{topic}-{index} has no leader: start its brokers"))
    }
}

impl From<KafkaError> for ControlError {
    fn from(error: KafkaError) -> Self {
        Self::Failed(error.into())
    }
}
