//! The web console: server-rendered pages, one stylesheet and one script.
//!
//! A page only reads. Its forms call the `/v1/` routes, so the console can do nothing that the API cannot. All text
//! goes through `maud`, which escapes it, and the Content-Security-Policy allows no inline script or style and no other
//! origin. The script keeps a page live by polling it, so the console costs nothing while nobody has it open.

mod chart;
mod components;
mod configs;
mod content;
mod decoding;
mod difference;
mod faults;
mod findings;
mod format;
mod forms;
mod group;
mod groups;
mod in_flight;
mod layout;
mod list_view;
mod overview;
mod record;
mod records;
mod replicas;
mod schema;
mod subject;
mod subjects;
mod tasks;
mod text;
mod throttles;
mod throughput_history;
mod topic;
mod topics;
mod write_record;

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
use self::throughput_history::ThroughputHistory;
use super::{ErrorResponse, Problem};
use crate::cluster::ClusterState;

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

/// The largest error body that is turned into a page. An error may quote a whole URL, with each byte escaped.
const MAX_REASON_BYTES: usize = 1024 * 1024;

struct Console {
    cluster: Arc<ClusterState>,
    history: Mutex<ThroughputHistory>,
}

type ConsoleState = State<Arc<Console>>;
type PageResult = Result<Page, ErrorResponse>;

/// Returns the routes of the pages. They show the cluster's data, so they must be behind the access check.
pub(super) fn pages(cluster: Arc<ClusterState>) -> Router<Arc<ClusterState>> {
    Router::new()
        .route(PATH, get(overview::page))
        .route("/console/topics", get(topics::page))
        .route("/console/topics/{topic}", get(topic::page))
        .route("/console/topics/{topic}/configs", get(configs::page))
        .route("/console/topics/{topic}/records", get(records::page))
        .route("/console/topics/{topic}/records/{partition}/{offset}", get(record::page))
        .route("/console/groups", get(groups::page))
        // The group id goes in the query, because it may be empty or `..`, which a path cannot hold.
        .route("/console/group", get(group::page))
        .route("/console/faults", get(faults::page))
        .route("/console/subjects", get(subjects::page))
        .route("/console/subject", get(subject::page))
        .route("/console/difference", get(difference::page))
        .route("/console/schema", get(schema::page))
        .with_state(Arc::new(Console { cluster, history: Mutex::default() }))
}

/// Adds the assets and redirects that a browser needs before it has the token. They reveal nothing about the cluster.
pub(super) fn add_public_routes(guarded: Router, has_token: bool) -> Router {
    let with_assets = ASSETS.into_iter().fold(guarded, |router, (path, media_type, text)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, media_type)], text)))
    });
    let to_overview = || get(async || Redirect::temporary(PATH));
    let router = with_assets.route("/", to_overview()).route("/console/", to_overview());
    router.layer(middleware::from_fn_with_state(has_token, render_errors))
}

/// The middleware that adds the security headers to the console's responses, and turns its error responses into pages.
async fn render_errors(State(has_token): State<bool>, request: Request, next: Next) -> Response {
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
    (head, HEADERS, if wants_token { Page::sign_in() } else { Page::error(status, &reason) }).into_response()
}
