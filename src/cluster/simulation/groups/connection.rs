//! A client's connection to one broker, without a socket.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

use crate::api::{ClientSession, dispatch};
use crate::broker::{Broker, ConnectionHandle};
use crate::wire::ResponseFrame;

/// Dropping it closes the connection.
pub struct Connection {
    /// Unique to this connection.
    pub client_id: String,
    session: Arc<ClientSession>,
    is_open: Arc<AtomicBool>,
}

impl Connection {
    pub fn open(broker: Arc<Broker>, client_id: String) -> Self {
        let is_open = Arc::new(AtomicBool::new(true));
        let address = "127.0.0.1:1".parse().unwrap();
        let seen_open = is_open.clone();
        let line = ConnectionHandle::new(move || seen_open.load(Relaxed));
        Self {
            client_id,
            session: Arc::new(ClientSession::new(broker, "PLAINTEXT".into(), address, address, line)),
            is_open,
        }
    }

    pub fn is_to(&self, broker: &Broker) -> bool {
        std::ptr::eq(&*self.session.broker, broker)
    }

    /// Sends a request. It runs as one of the broker's tasks, even if nobody awaits the response. The response is
    /// `None` if the broker crashes.
    pub fn send<R: Request, F: FnOnce(&Broker) + Send + 'static>(
        &self,
        request: &R,
        version: i16,
        on_arrival: F,
    ) -> impl Future<Output = Option<R::Response>> + use<R, F> {
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        let header = header.with_client_id(Some(self.client_id.clone().into()));
        let mut frame = BytesMut::new();
        header.encode(&mut frame, R::header_version(version)).unwrap();
        request.encode(&mut frame, version).unwrap();
        let session = self.session.clone();
        let response = self.session.broker.call(|_| async move {
            on_arrival(&session.broker);
            dispatch(&session, frame.freeze()).await.into_result()
        });
        async move {
            let response = response.await.ok()?.ok()??;
            let mut response = with_file_ranges(response);
            let _size = response.get_i32();
            ResponseHeader::decode(&mut response, R::Response::header_version(version)).unwrap();
            Some(R::Response::decode(&mut response, version).unwrap())
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.is_open.store(false, Relaxed);
    }
}

/// Returns the bytes that a socket would carry.
fn with_file_ranges(frame: ResponseFrame) -> Bytes {
    let mut bytes = frame.bytes.to_vec();
    for (position, range) in frame.file_ranges.iter().rev() {
        bytes.splice(*position..*position, range.read().unwrap());
    }
    bytes.into()
}
