//! What an API must state about itself, and how its types are hidden so that one dispatch serves all.

use std::pin::Pin;

use bytes::Bytes;
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request, VersionRange};

use super::errors::Errors;
use super::{Context, Needs};
use crate::wire::{self, Attachments, Extent, Frame, KafkaError};

pub(super) trait Handler: Request<Response: Errors + Send> + Send + Sync + 'static {
    /// States the resources that this request touches, and what it does to them.
    fn needs(&self, needs: &mut Needs<'_>);

    /// The answer when the whole request fails, shaped as Kafka shapes it for this API and version.
    fn refuse(&self, context: &mut Context<'_>, error: &KafkaError) -> Self::Response;

    /// An error is answered through [`Handler::refuse`].
    fn handle(&self, context: &mut Context<'_>) -> impl Future<Output = Result<Self::Response, KafkaError>> + Send;

    /// Whether the client waits for a response. If so, the request is dropped when it waits and its client has left.
    fn expects_response(&self) -> bool {
        true
    }
}

/// A row of the API table.
pub(super) struct Row {
    pub key: i16,
    pub versions: VersionRange,
    pub header_version: fn(i16) -> i16,
    /// Takes the version, and how many fields the request may have.
    pub decode: fn(&mut Bytes, i16, usize) -> anyhow::Result<Decoded>,
    #[cfg(any(test, fuzzing))]
    pub sample: fn(i16, crate::wire::TopicId) -> Bytes,
    #[cfg(test)]
    pub codes: fn(Bytes, i16) -> Vec<i16>,
}

type Decoded = (Box<dyn AnyRequest>, Extent);

impl Row {
    pub const fn of<H: Handler>() -> Self {
        Self {
            key: H::KEY,
            versions: H::VERSIONS,
            header_version: H::header_version,
            decode: |bytes, version, max_fields| {
                let (request, extent) = wire::decode_within::<H>(bytes, version, max_fields)?;
                Ok((Box::new(request), extent))
            },
            #[cfg(any(test, fuzzing))]
            sample: super::samples::frame::<H>,
            #[cfg(test)]
            codes: super::samples::codes::<H>,
        }
    }
}

/// A [`Handler`] of any API. A generic dispatch would be compiled once for each.
pub(super) trait AnyRequest: Send + Sync {
    fn needs(&self, needs: &mut Needs<'_>);
    fn refuse(&self, context: &mut Context<'_>, error: &KafkaError) -> Box<dyn AnyResponse>;
    fn handle<'a>(&'a self, context: &'a mut Context<'_>) -> Handling<'a>;
    fn expects_response(&self) -> bool;
}

type Handling<'a> = Pin<Box<dyn Future<Output = Result<Box<dyn AnyResponse>, KafkaError>> + Send + 'a>>;

impl<H: Handler> AnyRequest for H {
    fn needs(&self, needs: &mut Needs<'_>) {
        Handler::needs(self, needs);
    }

    fn refuse(&self, context: &mut Context<'_>, error: &KafkaError) -> Box<dyn AnyResponse> {
        Box::new(Handler::refuse(self, context, error))
    }

    fn handle<'a>(&'a self, context: &'a mut Context<'_>) -> Handling<'a> {
        Box::pin(async move { Ok(Box::new(Handler::handle(self, context).await?) as _) })
    }

    fn expects_response(&self) -> bool {
        Handler::expects_response(self)
    }
}

pub(super) trait AnyResponse: Errors + Send {
    fn frame(&self, correlation_id: i32, version: i16, attachments: Attachments) -> anyhow::Result<Frame>;
}

impl<R: Errors + Encodable + HeaderVersion + Send> AnyResponse for R {
    fn frame(&self, correlation_id: i32, version: i16, attachments: Attachments) -> anyhow::Result<Frame> {
        Frame::encode(correlation_id, self, version, attachments)
    }
}
