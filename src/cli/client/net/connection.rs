//! One connection to one broker, and the versions that both ends speak.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request, VersionRange};

use super::security::Stream;
use super::{Settings, text};
use crate::cli::client::error::{Error, Result, check};
use crate::config::Address;
use crate::wire::decode;

/// A dead address must not use up the time that the other addresses need.
const SETUP_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Connection {
    pub address: Address,
    pub versions: Vec<ApiVersion>,
    /// For its time-outs. The bytes go through `stream`.
    socket: TcpStream,
    stream: Box<dyn Stream>,
    setup_timeout: Duration,
    /// When its SASL session is about to end.
    usable_until: Option<Instant>,
    /// The header of the last request. One request is under way at a time.
    header: RequestHeader,
}

impl Connection {
    pub fn open(address: &Address, settings: &Settings) -> Result<Self> {
        let setup_timeout = settings.request_timeout.min(SETUP_TIMEOUT);
        let (socket, twin) = dial(address, setup_timeout)
            .and_then(|socket| prepare(socket, settings))
            .map_err(|error| Error::Unavailable(format!("cannot connect to {address}: {error}")))?;
        let mut connection = Self {
            address: address.clone(),
            // Every broker understands version 0, and it tells all that is needed.
            versions: vec![ApiVersion::default().with_api_key(ApiVersionsRequest::KEY)],
            socket,
            stream: settings.security.wrap(twin, address)?,
            setup_timeout,
            usable_until: None,
            header: RequestHeader::default().with_client_id(Some(text(&settings.client_id))),
        };
        let response = connection.call(&ApiVersionsRequest::default())?;
        check(response.error_code)?;
        connection.versions = response.api_keys;
        if let Some(credentials) = &settings.security.credentials {
            connection.usable_until = credentials.authenticate(&mut connection)?;
        }
        Ok(connection)
    }

    /// A new connection is simpler than authenticating again on this one.
    pub fn is_usable(&self) -> bool {
        self.usable_until.is_none_or(|end| Instant::now() < end)
    }

    /// For the requests that set a connection up.
    pub fn call<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        self.send(request)?;
        self.receive::<R>(self.setup_timeout)
    }

    pub fn send<R: Request>(&mut self, request: &R) -> Result<()> {
        let key = ApiKey::try_from(R::KEY).expect("each request has a key");
        let version = self.version::<R>(key).ok_or(Error::Unsupported(key))?;
        self.header.request_api_key = R::KEY;
        self.header.request_api_version = version;
        self.header.correlation_id = self.header.correlation_id.wrapping_add(1);

        let mut frame = vec![0; 4];
        self.header.encode(&mut frame, R::header_version(version)).map_err(Error::invalid)?;
        // This fails where the request sets a field that so old a version lacks.
        request.encode(&mut frame, version).map_err(|_| Error::Unsupported(key))?;
        let length = i32::try_from(frame.len() - 4).map_err(|_| Error::invalid("the request is over 2 GB"))?;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        self.stream.write_all(&frame).and_then(|()| self.stream.flush()).map_err(|error| self.broken(error))
    }

    pub fn receive<R: Request>(&mut self, timeout: Duration) -> Result<R::Response> {
        let mut frame = self.read_frame(timeout).map_err(|error| self.broken(error))?;
        let version = self.header.request_api_version;
        decode::<ResponseHeader>(&mut frame, R::Response::header_version(version))
            .and_then(|_| decode(&mut frame, version))
            .map_err(|error| Error::Invalid(format!("cannot read the answer of {}: {error}", self.address)))
    }

    fn version<R: Request>(&self, key: ApiKey) -> Option<i16> {
        let theirs = self.versions.iter().find(|api| api.api_key == R::KEY)?;
        let theirs = VersionRange { min: theirs.min_version, max: theirs.max_version.min(ceiling(key)) };
        Some(R::VERSIONS.intersect(&theirs)).filter(|common| !common.is_empty()).map(|common| common.max)
    }

    /// Memory grows with the bytes that arrive, and not with the length that they declare.
    fn read_frame(&mut self, timeout: Duration) -> io::Result<Bytes> {
        self.socket.set_read_timeout(Some(timeout))?;
        let mut frame = vec![0; 8];
        self.stream.read_exact(&mut frame)?;
        let mut start = &frame[..];
        let (length, correlation_id) = (start.get_u32(), start.get_i32());
        if correlation_id != self.header.correlation_id || length < 4 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let rest = u64::from(length) - 4;
        if (&mut self.stream).take(rest).read_to_end(&mut frame)? as u64 != rest {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Bytes::from(frame).slice(4..))
    }

    fn broken(&self, error: io::Error) -> Error {
        let address = &self.address;
        if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
            return Error::Invalid(format!("TLS with {address} failed: {error}"));
        }
        Error::Unavailable(match error.kind() {
            io::ErrorKind::InvalidData => {
                return Error::Invalid(format!(
                    "{address} does not speak Kafka's protocol: check the port and security.protocol"
                ));
            }
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => format!("{address} did not answer in time"),
            io::ErrorKind::UnexpectedEof => format!("{address} closed the connection: check security.protocol"),
            _ => format!("lost the connection to {address}: {error}"),
        })
    }
}

/// The last version in which a request has the shape that the commands give it: topics by name, and one group at a
/// time. Later versions add nothing that they use.
fn ceiling(key: ApiKey) -> i16 {
    match key {
        ApiKey::Produce | ApiKey::Fetch => 12,
        ApiKey::OffsetFetch => 7,
        ApiKey::DeleteTopics => 5,
        ApiKey::FindCoordinator => 3,
        _ => i16::MAX,
    }
}

/// Tries each address of a name in turn.
pub(super) fn dial(address: &Address, timeout: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for candidate in (address.host.as_str(), address.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, timeout));
    }
    outcome
}

fn prepare(socket: TcpStream, settings: &Settings) -> io::Result<(TcpStream, TcpStream)> {
    socket.set_nodelay(true)?;
    // The first write reads too, for a TLS handshake.
    socket.set_read_timeout(Some(settings.request_timeout.min(SETUP_TIMEOUT)))?;
    socket.set_write_timeout(Some(settings.request_timeout))?;
    if let Some(size) = settings.send_buffer {
        socket2::SockRef::from(&socket).set_send_buffer_size(size)?;
    }
    Ok((socket.try_clone()?, socket))
}
