//! Kafka's wire formats: decoding requests with bounded memory, encoding responses for zero-copy sends, record batches,
//! ids and error codes.
//!
//! The request and response types themselves come from the `kafka-protocol` crate, and [`messages`] adds what it lacks.

pub(crate) mod batch;
mod bounded_decode;
mod error;
mod frame;
mod ids;
pub(crate) mod messages;
mod producer;
pub(crate) mod schema;
pub(crate) mod varint;

pub(crate) use bounded_decode::{MessageStats, decode, decode_bounded};
pub(crate) use error::{ErrorCode, KafkaError};
pub(crate) use frame::{FetchedRecords, ResponseFrame, SIZE_PREFIX, ZeroCopyRanges};
pub(crate) use ids::{BrokerId, LeaderEpoch, Offset, ProducerEpoch, ProducerId, TopicId, TopicPartition};
pub(crate) use producer::{ProducerIdAndEpoch, TransactionVersion};
