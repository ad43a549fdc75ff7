//! What an API must state about itself, and the one path that every request takes: decode, screen, handle, encode.

use std::pin::Pin;

use anyhow::{Context as _, bail, ensure};
use bytes::{Buf, Bytes};
use kafka_protocol::messages::{ApiKey, RequestHeader};
use kafka_protocol::protocol::{Request, VersionRange};

use super::context::Delivery;
use super::{Context, Needs, Session, cluster, table};
use crate::wire::{self, Attachments, Frame, KafkaError};

/// The requests that have fields of plain bytes, which may be longer than any string.
const CARRY_BYTES: [ApiKey; 3] = [ApiKey::Produce, ApiKey::JoinGroup, ApiKey::SyncGroup];

pub(super) trait Handler: Request<Response: Send> + Send + Sync + 'static {
    /// States the resources that this request touches, and what it does to them.
    fn needs(&self, needs: &mut Needs<'_>);

    /// The answer when the whole request fails, shaped as Kafka shapes it for this API and version.
    fn refuse(&self, context: &mut Context<'_>, error: &KafkaError) -> Self::Response;

    /// An error is answered through [`Handler::refuse`].
    fn handle(&self, context: &mut Context<'_>) -> impl Future<Output = Result<Self::Response, KafkaError>> + Send;
}

/// A row of the API table.
pub(super) struct Row {
    pub key: i16,
    pub versions: VersionRange,
    serve: for<'a> fn(&'a Session, i16, Bytes) -> Serving<'a>,
}

type Serving<'a> = Pin<Box<dyn Future<Output = anyhow::Result<Option<Frame>>> + Send + 'a>>;

impl Row {
    pub const fn of<H: Handler>() -> Self {
        Self {
            key: H::KEY,
            versions: H::VERSIONS,
            serve: |session, version, frame| Box::pin(serve::<H>(session, version, frame)),
        }
    }
}

/// Answers one frame, unless it wants no answer. An error says why its connection must be closed.
pub(crate) async fn dispatch(session: &Session, frame: Bytes) -> anyhow::Result<Option<Frame>> {
    ensure!(frame.len() >= 8, "a frame of {} bytes is too short for a request header", frame.len());
    let mut start = &frame[..];
    let (key, version, correlation_id) = (start.get_i16(), start.get_i16(), start.get_i32());
    let name = || ApiKey::try_from(key).map_or_else(|()| format!("API key {key}"), |api| format!("{api:?}"));
    let row = table::find(key).with_context(|| format!("{} is not supported", name()))?;
    if (row.versions.min..=row.versions.max).contains(&version) {
        (row.serve)(session, version, frame).await.with_context(|| format!("{} v{version}", name()))
    } else if key == ApiKey::ApiVersions as i16 {
        Frame::encode(correlation_id, &cluster::unsupported_version(), 0, Attachments::default()).map(Some)
    } else {
        bail!("{} v{version} is not supported, only versions {}", name(), row.versions)
    }
}

async fn serve<H: Handler>(session: &Session, version: i16, mut frame: Bytes) -> anyhow::Result<Option<Frame>> {
    let header: RequestHeader = wire::decode(&mut frame, H::header_version(version)).context("undecodable header")?;
    let decode = if CARRY_BYTES.iter().any(|api| *api as i16 == H::KEY) { wire::decode } else { wire::decode_textual };
    let request: H = decode(&mut frame, version).context("undecodable request")?;
    let client_id = header.client_id.as_deref().unwrap_or_default();
    tracing::trace!(client = %session.client, client_id, principal = &*session.principal, key = H::KEY, version, "request");

    let refusals = Needs::screen(session, |needs| request.needs(needs));
    let (broker, attachments) = (&*session.broker, Attachments::default());
    let mut context = Context { broker, session, version, client_id, attachments, delivery: Delivery::Send, refusals };
    let outcome = match context.refusals.whole {
        Some(error) => Err(error.into()),
        None => request.handle(&mut context).await,
    };
    let response = outcome.unwrap_or_else(|error| request.refuse(&mut context, &error));

    match context.delivery {
        Delivery::Send => Frame::encode(header.correlation_id, &response, version, context.attachments)
            .context("cannot encode the response")
            .map(Some),
        Delivery::Withhold => Ok(None),
        Delivery::Close(reason) => bail!(reason),
    }
}
