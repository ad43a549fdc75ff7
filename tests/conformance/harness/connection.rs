//! One client connection, which sends requests and reads their responses in order.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Buf;
use kafka_protocol::ResponseError;

use super::codec::{Codec, read_varint};
use super::layout::Api;
use super::socket_queues;
use super::value::Value;
use super::version::Version;

/// The timeout for a response that is expected. Only a failing scenario waits this long. Kafka retries for half a minute or
/// more before it describes the share offsets of a partition that does not exist.
pub const RESPONSE_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Connection {
    stream: TcpStream,
    client_id: Value,
    last_correlation_id: i32,
    unanswered: VecDeque<Sent>,
    written_bytes: usize,
}

pub struct Sent {
    pub api: Api,
    pub version: Version,
    correlation_id: i32,
    group_id: Option<Value>,
    /// How many bytes had been written to the connection by the end of this request.
    end_position: usize,
}

pub enum Reply {
    Response(Sent, Value),
    /// A response to raw bytes, which cannot be decoded because no request is known.
    Frame(Vec<u8>),
    Closed,
    NotYet,
}

impl Connection {
    pub fn open(address: &str, client_id: Value) -> Result<Self> {
        let stream = TcpStream::connect(address).with_context(|| format!("connecting to {address}"))?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, client_id, last_correlation_id: 0, unanswered: VecDeque::new(), written_bytes: 0 })
    }

    pub fn call(&mut self, api: &str, version: i16, body: &Value) -> Result<Value> {
        self.send(Api::named(api)?, Version::exactly(version), body, &[])?;
        let Reply::Response(_, answer) = self.receive(RESPONSE_TIMEOUT)? else { anyhow::bail!("{api} got no answer") };
        Ok(answer)
    }

    /// Sends a request, and returns whether a response is expected. For a version that does not exist, the body is
    /// encoded in the nearest one.
    pub fn send(&mut self, api: Api, version: Version, body: &Value, trailing: &[u8]) -> Result<bool> {
        self.last_correlation_id += 1;
        let mut frame = [api.key, version.sent].map(i16::to_be_bytes).concat();
        frame.extend(self.last_correlation_id.to_be_bytes());
        match &self.client_id {
            Value::Bytes(id) => frame.extend([&(id.len() as i16).to_be_bytes(), &id[..]].concat()),
            _ => frame.extend((-1i16).to_be_bytes()),
        }
        let codec = codec(api, version.sent);
        frame.extend(codec.flexible.then_some(0));
        codec.write_struct(api.request, body, &mut frame)?;
        frame.extend(trailing);
        self.write(&[&(frame.len() as i32).to_be_bytes(), &frame[..]].concat())?;

        let answer_is_due = body.get("acks") != Some(&Value::Int(0));
        self.unanswered.extend(answer_is_due.then_some(Sent {
            api,
            version,
            correlation_id: self.last_correlation_id,
            group_id: body.get("group_id").cloned(),
            end_position: self.written_bytes,
        }));
        Ok(answer_is_due)
    }

    /// Writes raw bytes. If the broker has closed the connection, the next read reports that.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.written_bytes += bytes.len();
        match self.stream.write_all(bytes) {
            Err(error) if !is_closed(error.kind()) => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub fn receive(&mut self, wait: Duration) -> Result<Reply> {
        let frame = match self.read_frame(wait) {
            Ok(frame) => frame,
            Err(error) if is_closed(error.kind()) => return Ok(Reply::Closed),
            Err(error) if is_timeout(error.kind()) => return Ok(Reply::NotYet),
            Err(error) => return Err(error.into()),
        };
        let Some(sent) = self.unanswered.pop_front() else { return Ok(Reply::Frame(frame)) };
        let answer = decode(&sent, &frame).with_context(|| format!("a malformed answer: {}", frame.escape_ascii()))?;
        Ok(Reply::Response(sent, answer))
    }

    pub fn broker_address(&self) -> Result<String> {
        Ok(self.stream.peer_addr()?.to_string())
    }

    /// Returns the group that the oldest request without a response is about, if it names one.
    pub fn awaited_group(&self) -> Option<&Value> {
        self.unanswered.front()?.group_id.as_ref()
    }

    /// Waits until the broker has read the oldest request without a response from its socket, or all raw bytes if there is
    /// no such request. Later requests may stay unread, since Kafka reads one request at a time.
    ///
    /// Returns false if a response or a close comes first. Only Linux shows what is unread, so elsewhere it does not wait.
    pub fn wait_until_read(&self) -> Result<bool> {
        let later_bytes = self.unanswered.front().map_or(0, |oldest| self.written_bytes - oldest.end_position);
        let deadline = Instant::now() + RESPONSE_TIMEOUT;
        self.stream.set_read_timeout(Some(Duration::from_millis(10)))?;
        while self.stream.peek(&mut [0]).is_err_and(|error| is_timeout(error.kind())) {
            if !cfg!(target_os = "linux")
                || socket_queues::unread_bytes(&self.stream)?.is_some_and(|unread| unread <= later_bytes)
            {
                return Ok(true);
            }
            ensure!(Instant::now() < deadline, "the broker does not read the request");
        }
        Ok(false)
    }

    fn read_frame(&mut self, wait: Duration) -> std::io::Result<Vec<u8>> {
        self.stream.set_read_timeout(Some(wait))?;
        self.stream.peek(&mut [0])?;
        self.stream.set_read_timeout(Some(RESPONSE_TIMEOUT))?;
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut frame)?;
        Ok(frame)
    }
}

fn decode(&Sent { api, version, correlation_id, .. }: &Sent, mut frame: &[u8]) -> Result<Value> {
    let version = version.sent;
    ensure!(frame.try_get_i32()? == correlation_id, "its correlation id is not {correlation_id}");
    // The response to ApiVersions keeps the oldest header, so that every client can read it.
    if api.is_flexible(version) && api.name != "ApiVersions" {
        ensure!(read_varint(&mut frame)? == 0, "its header has tagged fields");
    }
    let refused =
        api.name == "ApiVersions" && frame.starts_with(&ResponseError::UnsupportedVersion.code().to_be_bytes());
    let answer = codec(api, if refused { 0 } else { version }).read_struct(api.response, &mut frame)?;
    ensure!(frame.is_empty(), "{} bytes are left over", frame.len());
    Ok(answer)
}

fn codec(api: Api, version: i16) -> Codec {
    let version = version.clamp(*api.request.versions.start(), *api.request.versions.end());
    Codec { version, flexible: api.is_flexible(version) }
}

fn is_timeout(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

fn is_closed(kind: ErrorKind) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(kind, UnexpectedEof | ConnectionReset | ConnectionAborted | BrokenPipe)
}
