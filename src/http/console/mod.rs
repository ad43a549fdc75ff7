//! The web console: pages rendered here, one stylesheet and one script.
//!
//! A page only reads. Its forms call the `/v1/` routes, so the console can do nothing that the API cannot. All text
//! goes through `maud`, which escapes it, and the Content-Security-Policy allows no inline script or style and no other
//! origin. The script keeps a page live by asking for it again, so a console that nobody has open costs nothing.

mod chart;
mod configs;
mod content;
mod faults;
mod findings;
mod format;
mod forms;
mod group;
mod groups;
mod layout;
mod overview;
mod parts;
mod pulse;
mod record;
mod records;
mod replicas;
mod text;
mod topic;
mod topics;
mod view;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderName, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Router, body};
use parking_lot::Mutex;

use self::layout::Page;
use self::pulse::Pulse;
use super::{Problem, Refusal};
use crate::cluster::Nodes;

pub(crate) const PATH: &str = "/console";

const HEADERS: [(HeaderName, &str); 4] = [
    (
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (REFERRER_POLICY, "same-origin"),
    (CACHE_CONTROL, "no-store"),
];

const ASSETS: [(&str, &str, &str); 3] = [
    ("/console/console.css", "text/css; charset=utf-8", include_str!("console.css")),
    ("/console/console.js", "text/javascript; charset=utf-8", include_str!("console.js")),
    ("/console/icon.svg", "image/svg+xml", include_str!("icon.svg")),
];

/// A reason may quote a whole URL, with each byte escaped.
const MAX_REASON_BYTES: usize = 1024 * 1024;

struct Console {
    nodes: Arc<Nodes>,
    pulse: Mutex<Pulse>,
}

type Shared = State<Arc<Console>>;
type Answer = Result<Page, Refusal>;

/// They show the cluster, so they belong behind the check of access.
pub(super) fn pages(nodes: Arc<Nodes>) -> Router<Arc<Nodes>> {
    Router::new()
        .route(PATH, get(overview::page))
        .route("/console/topics", get(topics::page))
        .route("/console/topics/{topic}", get(topic::page))
        .route("/console/topics/{topic}/configs", get(configs::page))
        .route("/console/topics/{topic}/records", get(records::page))
        .route("/console/topics/{topic}/records/{partition}/{offset}", get(record::page))
        .route("/console/groups", get(groups::page))
        // A group's id may be empty, or `..`, which no path can hold.
        .route("/console/group", get(group::page))
        .route("/console/faults", get(faults::page))
        .with_state(Arc::new(Console { nodes, pulse: Mutex::default() }))
}

/// Adds what a browser needs before it has the token, none of which tells anything of the cluster.
pub(super) fn surround(guarded: Router, has_token: bool) -> Router {
    let with_assets = ASSETS.into_iter().fold(guarded, |router, (path, media_type, text)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, media_type)], text)))
    });
    let to_overview = || get(async || Redirect::temporary(PATH));
    let router = with_assets.route("/", to_overview()).route("/console/", to_overview());
    router.layer(middleware::from_fn_with_state(has_token, present))
}

/// Gives the console's responses their headers, and turns its refusals into pages.
async fn present(State(has_token): State<bool>, request: Request, next: Next) -> Response {
    let is_console = request.uri().path().starts_with(PATH);
    let response = next.run(request).await;
    let status = response.status();
    if !is_console {
        return response;
    } else if !status.is_client_error() && !status.is_server_error() {
        return (HEADERS, response).into_response();
    }
    let (mut head, body) = response.into_parts();
    let body = body::to_bytes(body, MAX_REASON_BYTES).await.unwrap_or_default();
    let reason =
        serde_json::from_slice(&body).map_or_else(|_| String::from_utf8_lossy(&body).into(), |Problem { error }| error);
    let wants_token = has_token && matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
    head.headers.remove(CONTENT_TYPE);
    head.headers.remove(CONTENT_LENGTH);
    (head, HEADERS, if wants_token { Page::sign_in() } else { Page::refusal(status, &reason) }).into_response()
}
