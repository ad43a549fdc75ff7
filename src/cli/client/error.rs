//! Why a command stops, and whether trying again may help.

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::StrBytes;

use crate::config::ConfigError;
use crate::wire::{ErrorCode, KafkaError};

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    /// A broker's answer.
    #[error(transparent)]
    Refused(#[from] KafkaError),
    /// A broker or a leader is away for now.
    #[error("{0}")]
    Unavailable(String),
    /// It stayed away for as long as the command waits.
    #[error("{0}")]
    TimedOut(String),
    #[error("the broker does not support {0:?} in a version that can say this")]
    Unsupported(ApiKey),
    /// The arguments or the input, or an answer that makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// The reader of standard output has seen enough.
    #[error("standard output is closed")]
    OutputClosed,
    /// All has been said, and only the exit code is left.
    #[error("exit code {0}")]
    Exit(u8),
}

impl Error {
    pub fn invalid(message: impl ToString) -> Self {
        Self::Invalid(message.to_string())
    }

    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused(error) => Some(error.code),
            _ => None,
        }
    }

    /// The protocol also calls a missing topic and a corrupt batch retriable, but they seldom mend by themselves.
    pub fn is_passing(&self) -> bool {
        use ErrorCode::{CorruptMessage, UnknownTopicId, UnknownTopicOrPartition};
        match self {
            Self::Refused(KafkaError { code: UnknownTopicOrPartition | UnknownTopicId | CorruptMessage, .. }) => false,
            Self::Refused(error) => error.code.is_retriable(),
            other => matches!(other, Self::Unavailable(_)),
        }
    }

    /// For a partition that metadata has shown: a broker that does not know it yet soon will.
    pub fn of_known_partition(self) -> Self {
        match self.code() {
            Some(ErrorCode::UnknownTopicOrPartition) => Self::Unavailable(self.to_string()),
            _ => self,
        }
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self::invalid(error)
    }
}

/// Turns a response's error code into a result.
pub(super) fn check(code: i16) -> Result<()> {
    check_with(code, &None)
}

/// Like [`check`], for a response that may bring a message.
pub(super) fn check_with(code: i16, message: &Option<StrBytes>) -> Result<()> {
    let Some(code) = ErrorCode::try_from_code(code) else { return Ok(()) };
    Err(Error::Refused(match message.as_deref() {
        None | Some("") => KafkaError::standard(code),
        Some(message) => KafkaError::new(code, message),
    }))
}

/// Fails with `message` unless `condition` holds.
pub(super) fn require(condition: bool, message: impl ToString) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::invalid(message)) }
}
