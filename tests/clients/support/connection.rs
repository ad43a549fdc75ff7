//! A raw connection, for requests that no client library would send.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

use super::TIMEOUT;

pub struct Connection(TcpStream);

impl Connection {
    pub fn to(address: &str) -> Self {
        Self::try_to(address).unwrap()
    }

    pub fn try_to(address: &str) -> io::Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        Ok(Self(socket))
    }

    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        self.try_call(version, request).unwrap()
    }

    pub fn try_call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        self.0.write_all(&framed(version, request))?;
        let mut response = self.try_receive_frame()?;
        ResponseHeader::decode(&mut response, R::Response::header_version(version)).unwrap();
        Ok(R::Response::decode(&mut response, version).unwrap())
    }

    pub fn send_request<R: Request>(&mut self, version: i16, request: &R) {
        self.send(&framed(version, request));
    }

    pub fn is_served(&mut self) -> bool {
        self.call(
            3,
            &ApiVersionsRequest::default()
                .with_client_software_name("test".into())
                .with_client_software_version("1".into()),
        )
        .error_code
            == 0
    }

    pub fn is_closed(&self) -> bool {
        is_closed(&self.0)
    }

    /// Whether the broker neither responds nor closes the connection for a moment. A slow broker passes too.
    pub fn is_silent(&self) -> bool {
        self.0.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
        let peeked = self.0.peek(&mut [0]).map_err(|error| error.kind());
        self.0.set_read_timeout(Some(TIMEOUT)).unwrap();
        matches!(peeked, Err(ErrorKind::WouldBlock | ErrorKind::TimedOut))
    }

    /// Sends one more byte, and returns whether the broker has closed the connection.
    pub fn is_refusing(&mut self) -> bool {
        self.0.write_all(&[0]).is_err()
    }

    /// Sends the bytes with a size prefix.
    pub fn send_frame(&mut self, frame: &[u8]) {
        self.send(&[&(frame.len() as u32).to_be_bytes(), frame].concat());
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// Shuts down the sending side of the connection.
    #[cfg(target_os = "linux")]
    pub fn finish(&self) {
        self.0.shutdown(std::net::Shutdown::Write).unwrap();
    }

    pub fn receive_frame(&mut self) -> Bytes {
        self.try_receive_frame().unwrap()
    }

    fn try_receive_frame(&mut self) -> io::Result<Bytes> {
        let mut length = [0; 4];
        self.0.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut frame)?;
        Ok(frame.into())
    }
}

/// Encodes a request with its size prefix and its header.
pub fn framed<R: Request>(version: i16, request: &R) -> Vec<u8> {
    let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
    let mut frame = Vec::new();
    header.encode(&mut frame, R::header_version(version)).unwrap();
    request.encode(&mut frame, version).unwrap();
    [&(frame.len() as u32).to_be_bytes(), &frame[..]].concat()
}

/// Blocks until the peer sends data or closes the connection, and returns whether it closed it.
pub fn is_closed(socket: &TcpStream) -> bool {
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    matches!(socket.peek(&mut [0]).map_err(|error| error.kind()), Ok(0) | Err(ErrorKind::ConnectionReset))
}
