//! The handshake with itself that Kafka's `SslFactory` makes at start-up, for the listener between brokers.

use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConnection, Connection, ServerConnection};

use super::tls::{ServerTls, client_config};
use crate::config::Properties;

impl ServerTls {
    /// Connects a client that has this listener's stores, in memory. As in Kafka, it checks no host name.
    pub(super) fn connect_to_itself(&self, properties: &Properties) -> anyhow::Result<()> {
        let mut properties = properties.clone();
        properties.insert("ssl.endpoint.identification.algorithm".to_owned(), String::new());
        let name = ServerName::try_from("localhost")?;
        let mut sender = Connection::from(ClientConnection::new(Arc::new(client_config(&properties)?), name)?);
        let mut receiver = Connection::from(ServerConnection::new(self.config.clone())?);
        while sender.wants_write() {
            let mut flight = Vec::new();
            while sender.wants_write() {
                sender.write_tls(&mut flight)?;
            }
            let mut unread = flight.as_slice();
            while !unread.is_empty() && receiver.read_tls(&mut unread)? > 0 {
                receiver.process_new_packets()?;
            }
            std::mem::swap(&mut sender, &mut receiver);
        }
        Ok(())
    }
}
