//! One client connection. It handles one request at a time, so responses to pipelined requests are in order.
//!
//! If the listener has TLS or SASL, those come first and share one deadline. Frames are limited to
//! `sasl.server.max.receive.size` until SASL has succeeded.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::connection_counts::ConnectionSlot;
use super::error::ConnectionError;
use super::frame_reader::FrameReader;
use super::limits::{ConnectionLimits, ConnectionPermit};
use super::socket::{Socket, Transport};
use super::tls;
use crate::api::{self, ClientSession, Outcome};
use crate::broker::{Broker, ConnectionHandle};
use crate::config::broker_keys;
use crate::event::CloseReason;
use crate::security::ListenerSecurity;
use crate::security::sasl::{AuthenticationStatus, SaslServerAuthenticator};
use crate::security::tls::ServerTls;
use crate::wire::ResponseFrame;

/// How long an unauthenticated client may hold a connection. Java's client gives up no later than this.
const AUTHENTICATION_TIMEOUT: Duration = Duration::from_secs(30);
const AUTHENTICATION_TIMED_OUT: &str = "the client did not authenticate in time";
/// How often a muted connection checks whether its client is still there.
const DISCONNECT_CHECK_INTERVAL: Duration = Duration::from_secs(1);

struct Connection<'a> {
    session: ClientSession,
    limits: &'a ConnectionLimits,
    slot: &'a ConnectionSlot,
    reader: FrameReader<'a>,
    max_frame: usize,
    max_idle: Duration,
}

/// A drop guard that tells the evictions when a connection ends. It runs while the socket is still open, and also when
/// a crash cancels the connection's task.
struct CloseNotifier {
    broker: Arc<Broker>,
    connection: Arc<ConnectionHandle>,
}

impl Drop for CloseNotifier {
    fn drop(&mut self) {
        let Self { broker, connection } = self;
        broker.reset.evictions.on_connection_closing(
            connection,
            broker.tasks.is_cancelled(),
            broker.host.now().instant,
        );
    }
}

pub(super) async fn serve(
    mut socket: Socket,
    session: ClientSession,
    security: Arc<ListenerSecurity>,
    limits: Arc<ConnectionLimits>,
    permit: ConnectionPermit,
) {
    let client = session.client_address;
    let _close_notifier = CloseNotifier { broker: session.broker.clone(), connection: session.connection.clone() };
    let Err(error) = Connection::new(session, &limits, &permit.slot).run(&mut socket, &security).await else { return };
    match error {
        // Clients drop their connections all the time.
        ConnectionError::Io(_) | ConnectionError::Request(CloseReason::ClientDisconnected(_)) => {
            tracing::debug!("lost the connection from {client}: {error}");
        }
        ConnectionError::Request(CloseReason::Fault(..)) => {
            tracing::info!("closing the connection from {client}: {error}");
        }
        ConnectionError::Request(_) | ConnectionError::Rejected(_) => {
            tracing::warn!("closing the connection from {client} to {}: {error}", security.label);
        }
    }
}

impl<'a> Connection<'a> {
    fn new(session: ClientSession, limits: &'a ConnectionLimits, slot: &'a ConnectionSlot) -> Self {
        let config = session.broker.config();
        let max_idle = config.get(broker_keys::CONNECTIONS_MAX_IDLE_MS).unwrap_or(Duration::MAX);
        let max_frame = config.get(broker_keys::SOCKET_REQUEST_MAX_BYTES);
        Self {
            reader: FrameReader::new(limits.requests.new_reservation(), &limits.buffers, max_frame, max_idle),
            session,
            limits,
            slot,
            max_frame,
            max_idle,
        }
    }

    async fn run(&mut self, socket: &mut Socket, security: &ListenerSecurity) -> Result<(), ConnectionError> {
        socket.stream().set_nodelay(true)?;
        let deadline = Instant::now() + AUTHENTICATION_TIMEOUT.min(self.max_idle);
        if let Some(sasl_config) = &security.sasl {
            self.session.sasl = Some(Box::new(SaslServerAuthenticator::new(sasl_config.clone()).into()));
            self.reader.set_max_frame(sasl_config.max_receive_size, broker_keys::SASL_SERVER_MAX_RECEIVE_SIZE.name);
        }
        match &security.tls {
            // Boxed, or the task of every plaintext connection would have room for TLS too.
            Some(tls) => Box::pin(self.serve_over_tls(socket, tls, deadline)).await,
            None => self.serve_requests(socket, deadline).await,
        }
    }

    async fn serve_over_tls(
        &mut self,
        socket: &mut Socket,
        tls: &ServerTls,
        deadline: Instant,
    ) -> Result<(), ConnectionError> {
        let mut stream = match timeout_at(deadline, tls::accept(socket, tls, &mut self.session))
            .await
            .context(AUTHENTICATION_TIMED_OUT)?
        {
            Ok(stream) => stream,
            Err(error) => {
                // The delay also lets the client read the TLS alert, before the close resets its connection.
                self.delay_failed_authentication().await;
                return Err(error);
            }
        };
        let outcome = self.serve_requests(&mut stream, deadline).await;
        // Send TLS close_notify without waiting.
        drop(timeout(Duration::ZERO, stream.shutdown()).await);
        outcome
    }

    async fn serve_requests(
        &mut self,
        transport: &mut impl Transport,
        deadline: Instant,
    ) -> Result<(), ConnectionError> {
        if self.session.sasl.is_some() {
            let is_connected = timeout_at(deadline, Box::pin(self.authenticate(transport)))
                .await
                .context(AUTHENTICATION_TIMED_OUT)??;
            if !is_connected {
                return Ok(());
            }
        }
        while self.serve_request(transport).await? {}
        Ok(())
    }

    /// Serves requests until SASL succeeds. Returns false if the client disconnects first.
    async fn authenticate(&mut self, transport: &mut impl Transport) -> Result<bool, ConnectionError> {
        while self.serve_request(transport).await? {
            if let Some(AuthenticationStatus::Authenticated(principal)) = self.session.sasl_status() {
                self.session.principal = principal;
                self.reader.set_max_frame(self.max_frame, broker_keys::SOCKET_REQUEST_MAX_BYTES.name);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reads one request, runs it through the pipeline and carries out the outcome. Returns false once the client has
    /// disconnected.
    async fn serve_request(&mut self, transport: &mut impl Transport) -> Result<bool, ConnectionError> {
        let Some(request) = self.reader.next_frame(transport).await? else { return Ok(false) };
        self.slot.mark_active();
        let response = match self.reader.hold_for(pin!(api::dispatch(&self.session, request))).await? {
            Outcome::Send(response) => Some(response),
            Outcome::NoResponse => None,
            Outcome::Close(reason) => return Err(reason.into()),
        };
        let sasl_status = self.session.sasl_status();
        if let Some(AuthenticationStatus::Failed(_)) = sasl_status {
            self.delay_failed_authentication().await;
        }
        let sent = self.respond(transport, response).await;
        if let Some(AuthenticationStatus::Failed(reason)) = sasl_status {
            return Err(anyhow!(reason).into());
        }
        match self.session.take_mute_time() {
            Some(time) if matches!(sent, Ok(true)) => Box::pin(self.mute(time)).await,
            _ => sent,
        }
    }

    /// Reads nothing while the client is throttled, unless it leaves. Returns false if the connection has thereby been
    /// idle for too long.
    async fn mute(&self, time: Duration) -> Result<bool, ConnectionError> {
        let muted = timeout(time.min(self.max_idle), self.session.wait_for_disconnect(DISCONNECT_CHECK_INTERVAL));
        let has_left = self.reader.hold_for(pin!(muted)).await?.is_ok();
        Ok(has_left || time <= self.max_idle)
    }

    /// Sends the response, if there is one. Returns false if the client has disconnected. That is too common to be an
    /// error, which would capture a backtrace under `RUST_BACKTRACE`.
    async fn respond(
        &self,
        transport: &mut impl Transport,
        response: Option<ResponseFrame>,
    ) -> Result<bool, ConnectionError> {
        let Some(response) = response else { return Ok(true) };
        let sending = pin!(timeout(self.max_idle, transport.send(&response)));
        let sent = self.limits.send_response(response.bytes.capacity(), sending).await?;
        let sent = sent.context("the client does not read its response")?;
        Ok(sent
            .inspect_err(|error| tracing::debug!("lost the connection from {}: {error}", self.session.client_address))
            .is_ok())
    }

    /// Delays a failed login by `connection.failed.authentication.delay.ms`, as Kafka does to slow down guessing.
    async fn delay_failed_authentication(&self) {
        let delay = self.session.broker.config().get(broker_keys::CONNECTION_FAILED_AUTHENTICATION_DELAY_MS);
        sleep(delay).await;
    }
}
