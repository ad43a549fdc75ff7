//! End-to-end tests of Ottla through librdkafka, raw sockets and a container.
//!
//! The tests that use [`support::TestCluster`] must pass on Apache Kafka too, and `compat/run rdkafka --kafka` runs
//! them against it.

#![cfg(feature = "cli")]

mod advertised;
mod chaos;
mod connections;
mod controls;
mod crashed_brokers;
mod crashes;
mod delivery;
mod embedding;
mod failover;
mod faults;
mod findings;
mod frames;
mod groups;
mod held_requests;
mod image;
mod limits;
mod pauses;
mod process;
mod quotas;
mod recipe;
mod records;
mod reset_consumers;
mod resets;
mod security;
mod share_chaos;
mod share_delivery;
mod support;
mod transactions;
