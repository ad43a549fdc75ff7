//! One row for each route, from which both the router and the OpenAPI document are made.
//!
//! A handler is a function of the cluster, the path's parameters and an input. The input is the body of
//! a POST, and the query of anything else.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{Method, StatusCode};
use axum::routing::{MethodFilter, MethodRouter, get, on};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{Refusal, json_body};
use crate::cluster::{ControlError, Nodes};

pub(super) const JSON: &str = "application/json";
const BYTES: &str = "application/octet-stream";

pub(super) struct Route {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    /// Those of the path's parameters, the input and the answer. They are made only when the document is asked for.
    pub schemas: fn(&mut SchemaGenerator) -> [Schema; 3],
    pub media_type: &'static str,
    pub handler: MethodRouter<Arc<Nodes>>,
}

/// No parameters, no input, or nothing to say.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Nothing {}

impl Route {
    pub fn new<P, I, O, F>(
        method: Method,
        path: &'static str,
        summary: &'static str,
        handle: fn(Arc<Nodes>, P, I) -> F,
    ) -> Self
    where
        P: DeserializeOwned + JsonSchema + Send + 'static,
        I: DeserializeOwned + JsonSchema + Send + 'static,
        O: Serialize + JsonSchema + Send + 'static,
        F: Future<Output = Result<O, ControlError>> + Send + 'static,
    {
        let filter = MethodFilter::try_from(method.clone()).expect("a route has a common method");
        let handler = on(filter, async move |State(nodes): State<Arc<Nodes>>, request: Request| {
            let changes = request.method() != Method::GET;
            let (parameters, input) = read(request).await?;
            let work = handle(nodes, parameters, input);
            // A change gets a task of its own, since a handler is dropped, halfway, when its client goes away.
            let outcome = if changes { tokio::spawn(work).await } else { Ok(work.await) };
            json_body::respond(outcome.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))??)
        });
        let schemas =
            |generator: &mut _| [P::json_schema(generator), I::json_schema(generator), generator.subschema_for::<O>()];
        Self { method, path, summary, schemas, media_type: JSON, handler }
    }

    /// A GET that answers with bytes, which a browser saves and never renders.
    pub fn download<P, F>(path: &'static str, summary: &'static str, handle: fn(Arc<Nodes>, P) -> F) -> Self
    where
        P: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output = Result<Vec<u8>, ControlError>> + Send + 'static,
    {
        let handler = get(async move |State(nodes): State<Arc<Nodes>>, request: Request| {
            let (parameters, Nothing {}) = read(request).await?;
            let headers =
                [(CONTENT_TYPE, BYTES), (CONTENT_DISPOSITION, "attachment"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
            Ok::<_, Refusal>((headers, handle(nodes, parameters).await?))
        });
        let schemas =
            |generator: &mut _| [P::json_schema(generator), Nothing::json_schema(generator), Schema::default()];
        Self { method: Method::GET, path, summary, schemas, media_type: BYTES, handler }
    }
}

async fn read<P: DeserializeOwned + Send, I: DeserializeOwned>(request: Request) -> Result<(P, I), Refusal> {
    let bad = |reason: String| Refusal::new(StatusCode::BAD_REQUEST, reason);
    let (mut head, body) = request.into_parts();
    let Path(parameters) = Path::from_request_parts(&mut head, &()).await.map_err(|error| bad(error.body_text()))?;
    if head.method != Method::POST {
        return Ok((parameters, Query::try_from_uri(&head.uri).map_err(|error| bad(error.body_text()))?.0));
    }
    let body = Bytes::from_request(Request::from_parts(head, body), &()).await;
    let body = body.map_err(|error| Refusal::new(error.status(), error.body_text()))?;
    // A body is often a file, which an editor may have begun with a byte order mark.
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
    let text = if matches!(body.trim_ascii(), [] | b"null") { b"{}" } else { body };
    serde_json::from_slice::<IgnoredAny>(text).map_err(|error| bad(format!("the body is not JSON: {error}")))?;
    let input = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(text));
    Ok((parameters, input.map_err(|error| bad(error.to_string()))?))
}

impl From<ControlError> for Refusal {
    fn from(error: ControlError) -> Self {
        let status = match error {
            ControlError::Invalid(_) => StatusCode::BAD_REQUEST,
            ControlError::Unknown(_) => StatusCode::NOT_FOUND,
            ControlError::Conflict(_) => StatusCode::CONFLICT,
            // Not 408, which clients and proxies repeat by themselves.
            ControlError::TimedOut(_) => StatusCode::PRECONDITION_FAILED,
            ControlError::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
            ControlError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}
