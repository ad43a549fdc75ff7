//! A Kafka broker for local development and CI, as a library for tests.
//!
//! A [`Cluster`] starts in milliseconds on free ports, and answers any Kafka client as Apache Kafka
//! does. It runs on threads of its own and installs no global state, so it suits sync and async
//! tests alike, and each test can have one to itself.
//!
//! ```
//! use std::time::Duration;
//!
//! use rdkafka::ClientConfig;
//! use rdkafka::consumer::{BaseConsumer, Consumer};
//!
//! let kafka = ottla::Cluster::builder().topic("orders", 6).start()?;
//!
//! let consumer: BaseConsumer = ClientConfig::new().set("bootstrap.servers", kafka.bootstrap_servers()).create()?;
//! let metadata = consumer.fetch_metadata(Some("orders"), Duration::from_secs(30))?;
//! assert_eq!(metadata.topics()[0].partitions().len(), 6);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Choose brokers, topics, properties, security and where the data goes | [`Builder`] |
//! | Crash, stop and stall brokers, and move leaders | [`Cluster::crash_broker`] and the methods beside it |
//! | Fail, delay or cut off chosen requests | [`Fault`] |
//! | Wait without sleeping | [`Cluster::wait_for_topic`], [`Cluster::wait_until_caught_up`] |
//! | Start each test from the same data | [`Cluster::snapshot`], [`Cluster::reset`] |
//! | Learn what clients did wrong | [`Cluster::insights`] |
//!
//! The default features build the `ottla` program, which a test does not need: depend on the crate
//! with `default-features = false`. The feature `registry` adds the schema registry.
//! Logs go to whichever [`tracing`] subscriber the process has.
//!
//! Faults and findings implement serde's traits, in the form that the HTTP API has. No other crate is
//! part of this API: the `JsonSchema` that the program's features derive for them may change or go.

// Fuzzing takes only some of the helpers that it shares with the tests.
#![cfg_attr(fuzzing, allow(unused))]
// Some of the broker's queries serve only the program. The default build still reports code that nothing uses.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod api;
mod broker;
mod builder;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod client;
mod cluster;
mod config;
mod controller;
mod coordinator;
mod error;
mod event;
mod fault;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod handle;
mod host;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "registry")]
mod http_server;
mod java;
mod limit;
mod log;
mod observe;
mod quota;
#[cfg(feature = "http")]
mod records;
#[cfg(feature = "registry")]
mod registry;
mod release;
mod replica;
mod replica_manager;
mod security;
mod server;
mod services;
#[cfg(all(test, feature = "cli"))]
mod surface;
mod task;
mod wire;

pub use builder::Builder;
pub use error::Error;
pub use fault::{AddedFault, Fault};
pub use handle::{Broker, BrokerState, Cluster};
pub use observe::{Finding, FindingKind, Severity};
