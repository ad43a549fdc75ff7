//! A schema registry with the REST API and the topic format of Confluent's.
//!
//! | Module | Job |
//! |---|---|
//! | [`records`] | Keys and values that name a schema, to and from JSON |
//! | `api` | The REST API: access, faults, routes and JSON |
//! | `lookup`, `registration`, `deletion`, `settings` | The operations of a [`Registry`], with Confluent's rules |
//! | `compatibility` | Which versions a level compares a new schema with, and in which direction |
//! | `parser` | Resolves references, and caches parsed schemas |
//! | `store` | Keeps the [`RegistryState`](state::RegistryState) in step with the topic, and orders the writes |
//! | `state`, `record` | The subjects, versions and settings, and the records that they are replayed from |
//! | `topic` | The interface to the topic, which is in this process or in another Kafka |
//! | [`schema`] | Avro, Protobuf and JSON Schema |
//!
//! The state changes only by replaying the topic. So a write that fails, times out or is cancelled cannot leave the
//! two in disagreement, and restart, failover, restore and reset need no code of their own.

mod api;
mod compatibility;
mod config;
mod content;
mod deletion;
mod error;
mod lookup;
mod parser;
mod record;
pub(crate) mod records;
mod registration;
pub(crate) mod schema;
mod settings;
mod state;
mod store;
mod subject;
mod topic;

use tokio::sync::Semaphore;

#[cfg(any(test, fuzzing))]
pub(crate) use self::api::respond_without_socket;
pub(crate) use self::api::{Logins, RegistryServer, ServerOptions};
pub(crate) use self::config::CompatibilityLevel;
pub(crate) use self::content::{Schema, SchemaContent};
pub(crate) use self::error::RegistryError;
pub(crate) use self::lookup::VersionSpec;
use self::parser::SchemaCache;
pub(crate) use self::state::{Deleted, SubjectVersion};
use self::store::{Change, Store};
pub(crate) use self::subject::SubjectFilter;
pub(crate) use self::topic::{BoxFuture, Freshness, SchemaTopic, TopicError, TopicPage, TopicPosition, TopicRecord};
use crate::config::{BrokerConfig, broker_keys};
use crate::task::block_in_place;

/// How many requests may parse, compare or list schemas at once. Each takes a thread.
const MAX_BLOCKING_REQUESTS: usize = 4;

/// The subjects and schemas of one registry. Call [`Self::refresh`] before a series of look-ups.
pub(crate) struct Registry {
    config: RegistryConfig,
    store: Store,
    parsed: SchemaCache,
    blocking_requests: Semaphore,
}

/// What a registry is started with.
pub(crate) struct RegistryConfig {
    /// The level where none is set.
    pub compatibility_level: CompatibilityLevel,
    /// Whether modes can be changed.
    pub mode_mutability: bool,
    /// The limit on versions in all subjects, soft-deleted ones included.
    pub max_versions: usize,
    /// The limit on the estimated size of the state.
    pub max_bytes: usize,
}

impl Registry {
    /// Reads nothing yet: the topic is replayed at the first request.
    pub fn new(topic: Box<dyn SchemaTopic>, config: RegistryConfig) -> Self {
        Self {
            store: Store::new(topic, config.max_bytes),
            config,
            parsed: SchemaCache::default(),
            blocking_requests: Semaphore::new(MAX_BLOCKING_REQUESTS),
        }
    }

    /// Replays what is new in the topic. Once the topic has been read to its end, this succeeds even while it is
    /// offline, and look-ups are answered from memory.
    pub async fn refresh(&self) -> Result<(), RegistryError> {
        self.store.refresh().await
    }

    /// Runs work whose time depends on the size or number of schemas, without holding up the runtime's other tasks.
    async fn run_blocking<T>(&self, work: impl FnOnce() -> T) -> T {
        let _permit = self.blocking_requests.acquire().await;
        block_in_place(work)
    }

    /// Calls `decide` on a state that has every earlier write, and stores the change that it returns.
    async fn write<T>(&self, decide: impl Fn() -> Result<Change<T>, RegistryError>) -> Result<T, RegistryError> {
        self.store.write(|| self.run_blocking(&decide)).await
    }

    /// Fails if `versions` more versions and `bytes` more bytes would exceed a limit.
    fn check_room_for(&self, versions: usize, bytes: usize) -> Result<(), RegistryError> {
        let RegistryConfig { max_versions, max_bytes, .. } = self.config;
        let state = self.store.state();
        let (limit, property) = if versions > 0 && state.version_count() + versions > max_versions {
            (format!("{max_versions} versions"), broker_keys::OTTLA_MAX_REGISTRY_VERSIONS.name)
        } else if bytes > 0 && state.bytes() + bytes > max_bytes {
            (format!("{max_bytes} bytes"), broker_keys::OTTLA_MAX_REGISTRY_BYTES.name)
        } else {
            return Ok(());
        };
        Err(RegistryError::not_permitted(format!(
            "The registry holds at most {limit}: delete some subjects permanently, or raise {property}"
        )))
    }
}

impl RegistryConfig {
    pub fn with_limits_of(config: &BrokerConfig) -> Self {
        Self {
            compatibility_level: CompatibilityLevel::Backward,
            mode_mutability: true,
            max_versions: config.get(broker_keys::OTTLA_MAX_REGISTRY_VERSIONS),
            max_bytes: config.get(broker_keys::OTTLA_MAX_REGISTRY_BYTES),
        }
    }
}

impl Default for RegistryConfig {
    fn default() -> Self {
        Self::with_limits_of(&BrokerConfig::from_static(&Default::default()))
    }
}
