//! A Kafka broker for local development and CI.

mod api;
mod broker;
mod cluster;
mod config;
mod controller;
mod group;
mod host;
mod log;
mod machine;
mod partition;
mod server;
mod wire;
