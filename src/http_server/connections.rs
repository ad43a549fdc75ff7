//! Accepts an HTTP server's connections. Their number and buffer sizes are capped, since no memory pool covers them.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{ConnectInfo, Request};
use axum::response::Response;
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::HttpPeer;

/// Further connections wait until one closes.
const MAX_CONNECTIONS: usize = 2048;
/// This also limits the request line and headers, which can be large: a browser sends every cookie of `localhost`.
const MAX_BUFFER_BYTES: usize = 32 * 1024;
/// A connection is closed if it sends no request for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Handles each request that arrives at `listener` with `respond`.
pub(super) async fn serve<F, E>(mut listener: TcpListener, respond: impl Fn(Request) -> F + Clone + Send + 'static)
where
    F: Future<Output = Result<Response, E>> + Send + 'static,
    E: Error + Send + Sync + 'static,
{
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut http = http1::Builder::new();
    http.max_buf_size(MAX_BUFFER_BYTES).timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let (stream, remote) = Listener::accept(&mut listener).await;
        let peer = HttpPeer::of(&stream, remote.ip());
        let respond = respond.clone();
        let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            respond(request.map(Body::new))
        });
        let connection = http.serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!("lost the HTTP connection from {remote}: {error}");
            }
            drop(permit);
        });
    }
}
