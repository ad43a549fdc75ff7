//! The settings that every kind of client has.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use super::security::SecurityConfig;
use crate::api::COMMAND_CLIENT_ID;
use crate::client::{ClientProperties, Result, require};
use crate::config::Address;

/// Kafka's `CommonClientConfigs`.
#[derive(Clone)]
pub(crate) struct CommonClientConfig {
    pub(super) bootstrap: Vec<Address>,
    pub(super) client_id: String,
    pub(super) security: SecurityConfig,
    pub(super) send_buffer: Option<usize>,
    pub(super) hooks: ApplicationHooks,
    pub request_timeout: Duration,
    /// `default.api.timeout.ms`: how long an operation is retried for.
    pub api_timeout: Duration,
    pub retry_backoff: Duration,
}

/// What the client leaves to the application that runs it: showing warnings, and defaults from the environment.
#[derive(Clone, Copy)]
pub(crate) struct ApplicationHooks {
    /// Reports a problem that the client carries on after.
    pub warn: fn(&dyn Display),
    /// Returns a PEM file of CA certificates, for TLS without a configured truststore.
    pub default_ca_file: fn() -> Option<PathBuf>,
    /// Returns the JVM options that may name a JAAS file, for SASL without `sasl.jaas.config`.
    pub java_options: fn() -> Result<String>,
    /// Appended to the error when the only bootstrap server is `127.0.0.1:9092`, and it cannot be reached.
    pub default_address_hint: &'static str,
}

impl CommonClientConfig {
    /// Removes the common properties from `properties`, and parses them.
    pub fn from_properties(
        bootstrap: Vec<Address>,
        properties: &mut ClientProperties,
        hooks: ApplicationHooks,
    ) -> Result<Self> {
        let api_timeout = properties.take_millis("default.api.timeout.ms", 60_000)?;
        let request_timeout = properties.take_millis("request.timeout.ms", 30_000)?.min(api_timeout);
        require(!request_timeout.is_zero(), "a time-out must be at least 1 ms")?;
        Ok(Self {
            bootstrap,
            client_id: properties.take_raw("client.id").unwrap_or_else(|| COMMAND_CLIENT_ID.to_owned()),
            security: SecurityConfig::from_properties(properties, &hooks)?,
            send_buffer: properties.take::<i32>("send.buffer.bytes")?.and_then(|size| size.try_into().ok()),
            hooks,
            request_timeout,
            api_timeout,
            retry_backoff: properties.take_millis("retry.backoff.ms", 100)?,
        })
    }
}
