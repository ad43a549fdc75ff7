//! A refusal in Kafka's terms.

use std::fmt;

pub(crate) use kafka_protocol::ResponseError as ErrorCode;

/// An error code, with the words for the versions that carry a message.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct KafkaError {
    pub code: ErrorCode,
    pub message: Option<String>,
}

impl KafkaError {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: Some(message.into()) }
    }
}

impl From<ErrorCode> for KafkaError {
    fn from(code: ErrorCode) -> Self {
        Self { code, message: None }
    }
}

impl fmt::Display for KafkaError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.message {
            Some(message) => formatter.write_str(message),
            None => self.code.fmt(formatter),
        }
    }
}

impl std::error::Error for KafkaError {}
