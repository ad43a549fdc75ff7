//! What a handler knows besides its request: the client's connection, the broker, and the request's header.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use kafka_protocol::protocol::{Encodable, StrBytes};
use parking_lot::Mutex;

use super::Resource;
use super::authorization::Denials;
use super::convert::text;
use super::throttle::RequestThrottle;
use crate::broker::share_partitions::ShareConnection;
use crate::broker::{Broker, ConnectionHandle};
use crate::controller::{BrokerRegistration, MetadataImage, MetadataTransaction};
use crate::event::{ConnectionInfo, NonIdempotentBatch};
use crate::limit::Reservation;
use crate::quota::Throttle;
use crate::release::KafkaVersion;
use crate::security::sasl::{AuthenticationStatus, SaslServerAuthenticator};
use crate::wire::{BrokerId, ErrorCode, KafkaError, ZeroCopyRanges};

/// The memory that one byte of a response takes, in its decoded and its encoded form together.
const MEMORY_PER_BYTE: usize = 4;

static NEXT_CONNECTION_ID: AtomicU64 = AtomicU64::new(0);

/// The state of one client connection.
pub(crate) struct ClientSession {
    /// Unique in this process.
    pub connection_id: u64,
    pub broker: Arc<Broker>,
    pub listener: Arc<str>,
    pub principal: Arc<str>,
    /// The SASL exchange. None unless the listener has SASL.
    pub sasl: Option<Box<Mutex<SaslServerAuthenticator>>>,
    pub client_address: SocketAddr,
    /// The broker's end of the connection.
    pub local_address: SocketAddr,
    pub connection: Arc<ConnectionHandle>,
    /// Set once the connection opens a share session.
    share_connection: OnceLock<ShareConnection>,
    is_java_client: AtomicBool,
    /// For how long the connection must be muted after the current request.
    mute_ms: AtomicU32,
}

/// The context of one request, like Kafka's `RequestContext`. It also collects what a handler yields besides its
/// response.
pub(super) struct RequestContext<'a> {
    pub broker: &'a Broker,
    pub session: &'a ClientSession,
    pub version: i16,
    pub client_id: &'a str,
    /// The file ranges that the response's record sets are sent from.
    pub attachments: ZeroCopyRanges,
    pub response_action: ResponseAction,
    /// The batches without a producer id that the request has appended, for its completion event.
    pub non_idempotent_batches: &'a mut Vec<NonIdempotentBatch>,
    pub denials: Denials,
    pub throttle: RequestThrottle,
    response_memory: Reservation<'a>,
}

/// What the pipeline does with a handler's response.
pub(super) enum ResponseAction {
    Send,
    /// The client expects no response.
    NoResponse,
    /// Close the connection without a response, and log this reason.
    Close(String),
}

/// A broker's address, as advertised to this connection's client.
pub(super) struct Node {
    pub id: kafka_protocol::messages::BrokerId,
    pub host: StrBytes,
    pub port: i32,
    pub rack: Option<StrBytes>,
}

impl ClientSession {
    pub fn new(
        broker: Arc<Broker>,
        listener: Arc<str>,
        client_address: SocketAddr,
        local_address: SocketAddr,
        connection: Arc<ConnectionHandle>,
    ) -> Self {
        Self {
            connection_id: NEXT_CONNECTION_ID.fetch_add(1, Relaxed),
            broker,
            listener,
            principal: "User:ANONYMOUS".into(),
            sasl: None,
            client_address,
            local_address,
            connection,
            share_connection: OnceLock::new(),
            is_java_client: AtomicBool::new(false),
            mute_ms: AtomicU32::new(0),
        }
    }

    pub(super) fn share_connection(&self) -> &ShareConnection {
        let new = || ShareConnection { broker: self.broker.clone(), connection: self.connection.clone() };
        self.share_connection.get_or_init(new)
    }

    /// Records the client software name from ApiVersions.
    pub(super) fn set_client_software(&self, name: &str) {
        self.is_java_client.store(name == "apache-kafka-java", Relaxed);
    }

    pub(super) fn is_java_client(&self) -> bool {
        self.is_java_client.load(Relaxed)
    }

    pub(super) fn mute(&self, throttle: Throttle) {
        self.mute_ms.store(throttle.time_ms as u32, Relaxed);
    }

    /// Returns for how long the last request's throttle mutes the connection, once.
    pub fn take_mute_time(&self) -> Option<Duration> {
        (self.mute_ms.load(Relaxed) > 0).then(|| Duration::from_millis(self.mute_ms.swap(0, Relaxed).into()))
    }

    /// Completes once the client has closed its connection, which it checks after each `interval`.
    pub async fn wait_for_disconnect(&self, interval: Duration) {
        loop {
            tokio::time::sleep(interval).await;
            if !self.connection.is_open() {
                return;
            }
        }
    }

    pub fn sasl_status(&self) -> Option<AuthenticationStatus> {
        self.sasl.as_ref().map(|sasl| sasl.lock().status())
    }

    /// Returns the host to advertise to this client when the listener has no advertised host.
    fn inferred_host(&self) -> String {
        let is_forwarded = self.broker.host.forwarders.contains(&self.client_address.ip().to_canonical());
        if is_forwarded { "localhost".to_owned() } else { self.local_address.ip().to_canonical().to_string() }
    }
}

impl ConnectionInfo for ClientSession {
    fn listener(&self) -> &Arc<str> {
        &self.listener
    }

    fn client_address(&self) -> SocketAddr {
        self.client_address
    }

    fn local_address(&self) -> SocketAddr {
        self.local_address
    }

    fn is_open(&self) -> bool {
        self.connection.is_open()
    }
}

impl<'a> RequestContext<'a> {
    pub fn new(
        session: &'a ClientSession,
        version: i16,
        client_id: &'a str,
        non_idempotent_batches: &'a mut Vec<NonIdempotentBatch>,
    ) -> Self {
        Self {
            broker: &session.broker,
            session,
            version,
            client_id,
            attachments: ZeroCopyRanges::default(),
            response_action: ResponseAction::Send,
            non_idempotent_batches,
            denials: Denials::default(),
            throttle: RequestThrottle::default(),
            response_memory: session.broker.services.limits.working_memory.new_reservation(),
        }
    }

    /// Returns the release of Kafka to answer as.
    pub fn kafka_version(&self) -> KafkaVersion {
        self.broker.services.kafka_version
    }

    /// Returns the error for the items on a resource, if the authorizer or a fault has failed them. The handler must
    /// have declared the resource in its required ACLs.
    pub fn authorize(&self, resource: Resource<'_>) -> Result<(), ErrorCode> {
        self.denials.check(resource, None)
    }

    /// The same for one partition of a topic.
    pub fn authorize_partition(&self, topic: &str, index: i32) -> Result<(), ErrorCode> {
        self.denials.check(Resource::Topic(topic), Some(index))
    }

    /// Reserves memory for a part of the response. Call this when a small request can produce a large response.
    pub fn reserve_response_memory(&self, part: &impl Encodable) -> Result<(), KafkaError> {
        self.reserve_response_bytes(part.compute_size(self.version).unwrap_or(0))
    }

    /// Reserves memory for a part of the response that takes `size` bytes on the wire.
    pub fn reserve_response_bytes(&self, size: usize) -> Result<(), KafkaError> {
        if self.response_memory.try_reserve(self.response_memory.bytes() + size * MEMORY_PER_BYTE) {
            return Ok(());
        }
        let property = self.response_memory.pool().property;
        let message = format!("The response would be too large. Ask for less at a time, or raise {property}.");
        tracing::warn!("refused a request from {:?}: {message}", self.client_id);
        Err(KafkaError::new(ErrorCode::PolicyViolation, message))
    }

    /// Runs a controller operation and commits its records. With `validate_only`, it returns the result and commits
    /// nothing.
    pub fn change_metadata<T>(
        &self,
        validate_only: bool,
        operation: impl FnOnce(&mut MetadataTransaction<'_>) -> T,
    ) -> Result<T, KafkaError> {
        self.broker.metadata.change(|transaction| {
            let outcome = operation(transaction);
            if validate_only {
                transaction.records.clear();
            }
            outcome
        })
    }

    /// Records that a group member uses this connection, so that `ottla expire group` spares it while that is open.
    pub fn track_member(&self, member_id: &str) {
        self.broker.member_connections.track_member(&self.session.connection, member_id);
    }

    /// Returns the deadline for a timeout that the request gives. A negative timeout counts as 0.
    pub fn deadline(&self, timeout_ms: i32) -> Instant {
        self.broker.host.now().instant + Duration::from_millis(timeout_ms.max(0) as u64)
    }

    /// Returns a broker's advertised address, or None if the broker is down or lacks this connection's listener.
    pub fn live_node(&self, image: &MetadataImage, id: BrokerId) -> Option<Node> {
        self.node(image, &image.brokers.get(&id).filter(|broker| !broker.fenced)?.registration)
    }

    /// Returns a broker's advertised address, or None if the broker lacks this connection's listener.
    pub fn node(&self, image: &MetadataImage, broker: &BrokerRegistration) -> Option<Node> {
        let endpoint = image.endpoint(broker, &self.session.listener)?;
        let host = endpoint.host.unwrap_or_else(|| self.session.inferred_host());
        Some(Node {
            id: broker.id.0.into(),
            host: host.into(),
            port: endpoint.port.into(),
            rack: broker.rack.as_deref().map(text),
        })
    }
}
