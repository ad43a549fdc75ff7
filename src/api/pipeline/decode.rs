//! Decodes a request, and reserves the memory that it needs while it is served.
//!
//! That can be hundreds of times the size of its frame. A request is charged for each of its fields, since each may
//! become an item in the decoded request, in the handler and in the response. What a response copies from the cluster's
//! state is charged as it is built, by [`RequestContext::reserve_response_memory`](crate::api::RequestContext::reserve_response_memory).

use std::sync::OnceLock;

use anyhow::Context as _;
use bytes::{Buf, Bytes};
use kafka_protocol::protocol::VersionRange;

use crate::api::handler::{AnyRequest, AnyResponse, ResponseTo};
use crate::api::{ApiEntry, ClientSession, RequiredAcls, cluster};
use crate::event::{CloseReason, Event, UnsupportedFeature, UnsupportedRequest, VersionedApi};
use crate::limit::Reservation;
use crate::release::KafkaVersion;
use crate::wire::messages::{ApiKey, ApiVersionsRequest, RequestHeader};
use crate::wire::{self, schema::MAX_STRING_BYTES};

/// The API key, the version and the correlation id, with which every version of the request header starts.
const HEADER_START_BYTES: usize = 8;
/// The version in which an unsupported ApiVersions request gets its response, since every client can read it.
pub(super) const API_VERSIONS_V0: VersionedApi = VersionedApi { key: ApiKey::ApiVersions as i16, version: 0 };

pub(super) struct DecodedRequest<'a> {
    pub session: &'a ClientSession,
    pub entry: &'static ApiEntry,
    pub api: VersionedApi,
    pub header: RequestHeader,
    pub body: Box<dyn AnyRequest>,
    required_acls: OnceLock<RequiredAcls<'a>>,
    /// Last, so that it is released after the memory that it stands for.
    pub memory: Reservation<'a>,
}

impl<'a> DecodedRequest<'a> {
    pub fn client_id(&self) -> &str {
        self.header.client_id.as_deref().unwrap_or_default()
    }

    /// Returns the request's resources, with the operations on them. They are computed on first use, which most requests
    /// never reach: only an authorizer, a fault or an event listener asks.
    pub fn required_acls(&self) -> &RequiredAcls<'a> {
        self.required_acls.get_or_init(|| {
            let mut acls = RequiredAcls::new(self.session, self.api.version);
            self.body.required_acls(&mut acls);
            acls
        })
    }
}

/// Returns the API and the correlation id.
pub(super) fn read_header_start(mut frame: &[u8]) -> Result<(VersionedApi, i32), CloseReason> {
    if frame.len() < HEADER_START_BYTES {
        return Err(CloseReason::TruncatedHeader(frame.len()));
    }
    let api = VersionedApi { key: frame.get_i16(), version: frame.get_i16() };
    Ok((api, frame.get_i32()))
}

/// Only ApiVersions responds to a version that it does not support (KIP-511). Any other API closes the connection.
pub(super) fn unsupported_version(
    kafka_version: KafkaVersion,
    entry: &ApiEntry,
    api: VersionedApi,
) -> Result<Box<dyn AnyResponse>, CloseReason> {
    if api.key == API_VERSIONS_V0.key {
        Ok(Box::new(ResponseTo::<ApiVersionsRequest>(cluster::unsupported_version(kafka_version))))
    } else {
        let (min, max) = entry.versions(kafka_version).into_inner();
        Err(CloseReason::UnsupportedVersion(api, VersionRange { min, max }))
    }
}

/// Emits the event for a version that the release lacks, if another has it. ApiVersions is meant to be tried that way.
pub(super) fn report_unsupported_version(session: &ClientSession, entry: &ApiEntry, api: VersionedApi, frame: &[u8]) {
    let available_in = KafkaVersion::ALL.into_iter().filter(|other| entry.versions(*other).contains(&api.version));
    let available_in: Vec<_> = available_in.collect();
    if available_in.is_empty() || api.key == API_VERSIONS_V0.key {
        return;
    }
    // The client id follows the start of the header, and has the same encoding in every version.
    let client_id = frame.get(HEADER_START_BYTES..).and_then(<[u8]>::split_first_chunk);
    let client_id = client_id.and_then(|(length, rest)| rest.get(..usize::try_from(i16::from_be_bytes(*length)).ok()?));
    let services = &session.broker.services;
    services.events.emit(Event::RequestUnsupported(&UnsupportedRequest {
        client_id: &String::from_utf8_lossy(client_id.unwrap_or_default()),
        feature: UnsupportedFeature::ApiVersion(api),
        kafka_version: services.kafka_version,
        available_in,
    }));
}

/// Decodes a request and reserves its memory. If there is not enough, it drops the decoded request, waits, and decodes
/// it again, so that a waiting request holds only its frame.
pub(super) async fn decode<'a>(
    session: &'a ClientSession,
    entry: &'static ApiEntry,
    api: VersionedApi,
    frame: &Bytes,
) -> Result<DecodedRequest<'a>, CloseReason> {
    let mut memory = session.broker.services.limits.working_memory.new_reservation();
    loop {
        let (header, body, bytes) = decode_within(entry, api.version, frame.clone(), memory.pool().capacity)
            .map_err(|error| CloseReason::Undecodable(api, format!("{error:#}")))?;
        if memory.try_reserve(bytes) {
            let client_id = header.client_id.as_deref().unwrap_or_default();
            let VersionedApi { key, version } = api;
            tracing::trace!(client = %session.client_address, client_id, principal = &*session.principal, key, version, "request");
            return Ok(DecodedRequest { session, entry, api, header, body, required_acls: OnceLock::new(), memory });
        }
        drop((header, body));
        let reserved = Box::pin(memory.reserve(bytes)).await;
        reserved.map_err(|error| CloseReason::OutOfMemory(api, format!("{error:#}")))?;
    }
}

/// Returns the header, the body and the bytes of memory to charge. Fails on more fields than fit in `max_memory`.
fn decode_within(
    entry: &ApiEntry,
    version: i16,
    mut frame: Bytes,
    max_memory: usize,
) -> anyhow::Result<(RequestHeader, Box<dyn AnyRequest>, usize)> {
    let field_bytes = (entry.memory_per_field)(version);
    let max_fields = max_memory / field_bytes;
    let (header, header_extent) =
        wire::decode_bounded(&mut frame, (entry.header_version)(version), max_fields).context("undecodable header")?;
    let (body, extent) = (entry.decode)(&mut frame, version, max_fields).context("undecodable request")?;
    let longest_string = if entry.has_byte_fields { 0 } else { extent.longest_field };
    anyhow::ensure!(longest_string <= MAX_STRING_BYTES, "a string is longer than {MAX_STRING_BYTES} bytes");
    // A name may be copied for each item under it, into records and error messages.
    let bytes = (header_extent.field_count + extent.field_count).saturating_mul(field_bytes.max(longest_string));
    Ok((header, body, bytes))
}
