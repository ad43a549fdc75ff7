//! The [`Handler`] trait, in which an API states all that the request pipeline needs to know about it.
//!
//! A handler is the counterpart of one `handle...Request` method in Kafka's `KafkaApis`. [`ApiEntry`], [`AnyRequest`]
//! and [`AnyResponse`] erase its types, so that one pipeline serves every API.

use std::ops::RangeInclusive;
use std::pin::Pin;

use bytes::Bytes;
use kafka_protocol::protocol::{Message, Request, VersionRange};

use super::throttle_time::ThrottleTime;
use super::{RequestContext, RequiredAcls};
use crate::fault::FaultFilter;
use crate::release::KafkaVersion;
use crate::wire::{self, KafkaError, MessageStats, ResponseFrame, ZeroCopyRanges};

/// The worst-case memory per decoded field, which is that of an array element with one field.
const DEFAULT_MEMORY_PER_FIELD: usize = 384;

/// One Kafka API, implemented on its request type.
pub(super) trait Handler: Request<Response: ThrottleTime + Send> + Send + Sync + 'static {
    /// The versions that the handler serves. A client can use those of them that the chosen release has.
    const VERSIONS: RangeInclusive<i16>;

    /// Whether the request has fields of type `bytes` or `records`. If not, no field may exceed a string's maximum length.
    const HAS_BYTE_FIELDS: bool = false;

    /// Whether clients may send this request to a bootstrap address. Any other request shows that its client has reached
    /// the advertised address.
    const IS_BOOTSTRAP_API: bool = false;

    /// The kinds of resource in [`Handler::required_acls`] that a fault can select this API's requests by.
    const FAULT_FILTERS: &[FaultFilter] = &[];

    /// Whether [`Handler::handle`] may run twice for one request, each time on different items. That is how a fault lets
    /// items take effect and still reports an error for them. If false, such a fault only reports the error.
    const CAN_RUN_TWICE: bool = true;

    /// States the ACLs that this request requires. Faults match on the same resources.
    fn required_acls(&self, acls: &mut RequiredAcls<'_>);

    /// Builds the response for a request that fails as a whole, as Kafka's `getErrorResponse` does for this version.
    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response;

    /// Serves the request. An `Err` fails it as a whole, through [`Handler::error_response`].
    fn handle(
        &self,
        context: &mut RequestContext<'_>,
    ) -> impl Future<Output = Result<Self::Response, KafkaError>> + Send;

    /// Returns every error code in a response, including those that are 0, like Kafka's `errorCounts`.
    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16>;

    /// Whether the client waits for a response. If so, a waiting request is cancelled once its client has disconnected.
    fn expects_response(&self) -> bool {
        true
    }

    /// Returns the memory to reserve for each decoded field, which covers the request, the handler and the response.
    fn memory_per_field(_version: i16) -> usize {
        DEFAULT_MEMORY_PER_FIELD
    }
}

/// An entry in the API table: what one [`Handler`] states about itself, without its types.
pub(super) struct ApiEntry {
    pub key: i16,
    handled_versions: VersionRange,
    pub has_byte_fields: bool,
    pub is_bootstrap_api: bool,
    pub fault_filters: &'static [FaultFilter],
    pub can_run_twice: bool,
    pub memory_per_field: fn(version: i16) -> usize,
    pub header_version: fn(version: i16) -> i16,
    /// Decodes a request's body. Fails if it has more than `max_fields` fields.
    pub decode: fn(body: &mut Bytes, version: i16, max_fields: usize) -> anyhow::Result<Decoded>,
    #[cfg(any(test, fuzzing))]
    pub sample: fn(version: i16, topic: crate::wire::TopicId) -> Bytes,
    #[cfg(test)]
    pub decode_error_codes: fn(response: Bytes, version: i16) -> Vec<i16>,
}

type Decoded = (Box<dyn AnyRequest>, MessageStats);

impl ApiEntry {
    pub const fn of<H: Handler>() -> Self {
        let versions = VersionRange { min: *<H as Handler>::VERSIONS.start(), max: *<H as Handler>::VERSIONS.end() };
        let decodable = <H as Message>::VERSIONS;
        assert!(decodable.min <= versions.min && versions.max <= decodable.max, "a served version cannot be decoded");
        Self {
            key: H::KEY,
            handled_versions: versions,
            has_byte_fields: H::HAS_BYTE_FIELDS,
            is_bootstrap_api: H::IS_BOOTSTRAP_API,
            fault_filters: H::FAULT_FILTERS,
            can_run_twice: H::CAN_RUN_TWICE,
            memory_per_field: H::memory_per_field,
            header_version: H::header_version,
            decode: |bytes, version, max_fields| {
                let (request, extent) = wire::decode_bounded::<H>(bytes, version, max_fields)?;
                Ok((Box::new(request), extent))
            },
            #[cfg(any(test, fuzzing))]
            sample: super::samples::sample_request::<H>,
            #[cfg(test)]
            decode_error_codes: super::samples::decode_error_codes::<H>,
        }
    }

    /// Returns the versions that a client can use: those that the release has and the handler serves.
    pub fn versions(&self, kafka_version: KafkaVersion) -> RangeInclusive<i16> {
        let (min, max) = kafka_version.api_versions(self.key).into_inner();
        min.max(self.handled_versions.min)..=max.min(self.handled_versions.max)
    }
}

/// A [`Handler`] of any API, as a trait object. A generic pipeline would be compiled once for each API.
pub(super) trait AnyRequest: Send + Sync {
    fn required_acls(&self, acls: &mut RequiredAcls<'_>);
    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> Box<dyn AnyResponse>;
    fn handle<'a>(&'a self, context: &'a mut RequestContext<'_>) -> Handling<'a>;
    fn expects_response(&self) -> bool;
}

type Handling<'a> = Pin<Box<dyn Future<Output = Result<Box<dyn AnyResponse>, KafkaError>> + Send + 'a>>;

impl<H: Handler> AnyRequest for H {
    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        Handler::required_acls(self, acls);
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> Box<dyn AnyResponse> {
        Box::new(ResponseTo::<H>(Handler::error_response(self, context, error)))
    }

    fn handle<'a>(&'a self, context: &'a mut RequestContext<'_>) -> Handling<'a> {
        Box::pin(async move { Ok(Box::new(ResponseTo::<H>(Handler::handle(self, context).await?)) as _) })
    }

    fn expects_response(&self) -> bool {
        Handler::expects_response(self)
    }
}

/// A response of any API, as a trait object.
pub(super) trait AnyResponse: Send {
    /// Visits each of [`Handler::error_codes`].
    fn for_each_error_code(&self, visit: &mut dyn FnMut(i16));

    fn set_throttle_time_ms(&mut self, time_ms: i32);

    /// Encodes the response with its header and size prefix.
    fn encode_frame(
        &self,
        correlation_id: i32,
        version: i16,
        attachments: ZeroCopyRanges,
    ) -> anyhow::Result<ResponseFrame>;
}

pub(super) struct ResponseTo<H: Handler>(pub H::Response);

impl<H: Handler> AnyResponse for ResponseTo<H> {
    fn for_each_error_code(&self, visit: &mut dyn FnMut(i16)) {
        H::error_codes(&self.0).into_iter().for_each(visit);
    }

    fn set_throttle_time_ms(&mut self, time_ms: i32) {
        self.0.set_throttle_time_ms(time_ms);
    }

    fn encode_frame(
        &self,
        correlation_id: i32,
        version: i16,
        attachments: ZeroCopyRanges,
    ) -> anyhow::Result<ResponseFrame> {
        ResponseFrame::encode(correlation_id, &self.0, version, attachments)
    }
}
