//! For tests and fuzzing: builds a sample request of any API and version, with one item in each list, and reads the
//! error codes of its response.

use std::any::Any;
use std::ops::Range;

use bytes::{Buf, Bytes, BytesMut, TryGetError};
use kafka_protocol::messages::{DeleteTopicsRequest, FetchRequest, MetadataRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::buf::ByteBuf;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use uuid::Uuid;

use super::Handler;
use crate::fault::api_name;
use crate::release::KafkaVersion;
use crate::wire::TopicId;
use crate::wire::messages::Extended;

/// The value of every string in a sample.
pub(crate) const NAME: &str = "a";

/// Returns a sample request for each version of each API that a release has.
pub(crate) fn all_requests(release: KafkaVersion, topic: TopicId) -> impl Iterator<Item = Bytes> {
    super::table::entries().flat_map(move |api| api.versions(release).map(move |it| (api.sample)(it, topic)))
}

pub(super) fn sample_request<H: Handler>(version: i16, topic: TopicId) -> Bytes {
    // In the config APIs, 2 is the resource type of a topic.
    let byte = if api_name(H::KEY).ends_with("Configs") { 2 } else { 1 };
    let mut request = H::decode(&mut Ones { topic, byte }, version).unwrap();
    make_valid(&mut request);
    encode_request(&request, version)
}

/// Fixes the samples that would be rejected for an unknown fetch session, or for having both a topic name and a topic
/// id. A fetch becomes a consumer's.
fn make_valid(request: &mut dyn Any) {
    if let Some(fetch) = request.downcast_mut::<Extended<FetchRequest>>() {
        fetch.replica_id = (-1).into();
        fetch.session_id = 0;
        fetch.session_epoch = -1;
        fetch.forgotten_topics_data.clear();
    } else if let Some(metadata) = request.downcast_mut::<MetadataRequest>() {
        metadata.topics.iter_mut().flatten().for_each(|topic| topic.topic_id = Uuid::nil());
    } else if let Some(deletion) = request.downcast_mut::<Extended<DeleteTopicsRequest>>() {
        deletion.topics.iter_mut().for_each(|topic| topic.name = None);
    }
}

pub(super) fn decode_error_codes<H: Handler>(response: Bytes, version: i16) -> Vec<i16> {
    Vec::from_iter(H::error_codes(&decode_response::<H>(response, version)))
}

/// Encodes a request with its header, without the size prefix.
pub(crate) fn encode_request<R: Request>(request: &R, version: i16) -> Bytes {
    let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
    let mut frame = BytesMut::new();
    header.encode(&mut frame, R::header_version(version)).unwrap();
    request.encode(&mut frame, version).unwrap();
    frame.freeze()
}

/// Decodes a response frame, which starts with the size prefix.
pub(super) fn decode_response<R: Request>(mut response: Bytes, version: i16) -> R::Response {
    response.advance(4);
    ResponseHeader::decode(&mut response, R::Response::header_version(version)).unwrap();
    R::Response::decode(&mut response, version).unwrap()
}

/// An endless input that decodes to 1 for every count, length and number. Compact lengths are encoded plus one, so as
/// 2.
struct Ones {
    topic: TopicId,
    byte: i8,
}

impl Buf for Ones {
    fn remaining(&self) -> usize {
        usize::MAX
    }

    fn chunk(&self) -> &[u8] {
        self.topic.0.as_bytes()
    }

    fn advance(&mut self, _: usize) {}

    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        Ok(2)
    }

    fn try_get_i8(&mut self) -> Result<i8, TryGetError> {
        Ok(self.byte)
    }

    fn try_get_i16(&mut self) -> Result<i16, TryGetError> {
        Ok(1)
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        Ok(1)
    }
}

impl ByteBuf for Ones {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.get_bytes(range.len())
    }

    fn get_bytes(&mut self, length: usize) -> Bytes {
        NAME.repeat(length).into()
    }
}
