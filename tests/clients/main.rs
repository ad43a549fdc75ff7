//! Ottla as its users meet it: through librdkafka, raw sockets and a container.
//!
//! The tests that use [`support::TestCluster`] describe Kafka, and `compat/run rdkafka --kafka` runs them against it.

#![cfg(feature = "cli")]

mod advertised;
mod crashes;
mod delivery;
mod embedding;
mod failover;
mod frames;
mod groups;
mod image;
mod records;
mod support;
mod transactions;
