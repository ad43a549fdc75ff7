//! The record of one finished request: who sent it, which faults it met and how it ended.
//!
//! Kafka's counterpart is the line that `RequestChannel.Request` writes to the request log.

use std::fmt;

use kafka_protocol::protocol::VersionRange;

use super::{ConnectionInfo, NonIdempotentBatch};
use crate::fault::{RequestResource, api_name};
use crate::release::KafkaVersion;
use crate::release::features::{SHARE_VERSION, STREAMS_VERSION};
use crate::wire::ErrorCode;

/// A request that has left the pipeline. Its response, if it has one, is not written to the socket yet.
///
/// It has no latency, so that the pipeline reads no clock.
#[allow(dead_code, reason = "it describes the whole request, and each listener reads only a part")]
pub(crate) struct CompletedRequest<'a> {
    /// Unique in this process.
    pub connection_id: u64,
    pub connection: &'a dyn ConnectionInfo,
    pub principal: &'a str,
    /// Empty if the request has none, or was not decoded.
    pub client_id: &'a str,
    /// None if the frame's header was not read: it is too short, or the SASL exchange took the frame.
    pub api: Option<VersionedApi>,
    /// In bytes, with the frame's size prefix.
    pub request_size: usize,
    pub faults: InjectedFaults,
    /// True if the request ran every step, and no fault lost its response. That response may hold errors. False for
    /// the responses that the pipeline makes by itself, before authentication or to an unsupported version.
    pub is_served: bool,
    pub outcome: RequestOutcome<'a>,
    /// The batches without a producer id that a Produce request has appended. Empty with `acks=0`.
    pub non_idempotent_batches: &'a [NonIdempotentBatch],
    pub details: &'a dyn RequestDetails,
}

/// The parts of a [`CompletedRequest`] that are computed only if a listener asks for them.
pub(crate) trait RequestDetails {
    /// Visits each error code in the response other than NONE, also if the response was not sent.
    fn for_each_error_code(&self, visit: &mut dyn FnMut(i16));
    /// Returns the topics, partitions and groups that the request names. Empty if it was not decoded.
    fn resources(&self) -> Vec<RequestResource<'_>>;
}

/// How a request ended.
#[derive(Clone, Copy, Debug)]
#[allow(dead_code, reason = "it describes the whole outcome, and each listener reads only a part")]
pub(crate) enum RequestOutcome<'a> {
    /// The connection is given a response of `size` bytes, with the size prefix.
    Send {
        size: usize,
    },
    NoResponse,
    Close(&'a CloseReason),
    /// The request was dropped before it ended: its broker halted, or other connections needed its frame's memory.
    Cancelled,
}

/// Why a request closes its connection. It prints as the reason in the broker's log.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CloseReason {
    #[error("a frame of {0} bytes is too short for a request header")]
    TruncatedHeader(usize),
    #[error("{} is not supported", api_name(*.0))]
    UnsupportedApi(i16),
    #[error("{0} is not supported, only versions {1}")]
    UnsupportedVersion(VersionedApi, VersionRange),
    #[error("{0}: {1}")]
    Undecodable(VersionedApi, String),
    /// The request got no memory, or had to give its memory up to other requests.
    #[error("{0}: {1}")]
    OutOfMemory(VersionedApi, String),
    /// The client closed the connection while the request was waiting.
    #[error("{0}")]
    ClientDisconnected(VersionedApi),
    #[error("{0}: {1}, as a fault asks")]
    Fault(VersionedApi, &'static str),
    /// The handler closes the connection, as Kafka does for a failed Produce with `acks=0`.
    #[error("{0}: {1}")]
    ClosedByHandler(VersionedApi, String),
    #[error("{0}: cannot encode the response: {1}")]
    UnencodableResponse(VersionedApi, String),
}

/// A request for something that the chosen release of Kafka lacks.
pub(crate) struct UnsupportedRequest<'a> {
    pub client_id: &'a str,
    pub feature: UnsupportedFeature,
    pub kafka_version: KafkaVersion,
    /// The releases under which Ottla serves it. There is at least one.
    pub available_in: Vec<KafkaVersion>,
}

pub(crate) enum UnsupportedFeature {
    ApiVersion(VersionedApi),
    /// KIP-848.
    ConsumerProtocol,
}

/// A kind of group that a feature level turns on.
#[derive(Clone, Copy)]
pub(crate) enum DisabledFeature {
    ShareGroups,
    StreamsGroups,
}

impl DisabledFeature {
    pub fn name(self) -> &'static str {
        match self {
            Self::ShareGroups => SHARE_VERSION,
            Self::StreamsGroups => STREAMS_VERSION,
        }
    }
}

/// A request's API key and version. It prints as `Fetch v12`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct VersionedApi {
    pub key: i16,
    pub version: i16,
}

impl fmt::Display for VersionedApi {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} v{}", api_name(self.key), self.version)
    }
}

/// What faults did to a request: any number of delays, and then at most one failure.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct InjectedFaults {
    pub was_delayed: bool,
    pub failure: Option<InjectedFault>,
}

/// A failure that a fault injected into a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum InjectedFault {
    Error(ErrorCode),
    Disconnect,
    LoseResponse,
}
