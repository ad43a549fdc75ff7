//! Runs a scenario on a cluster and records its responses. The harness knows neither which broker it is talking to, nor
//! what the responses should be.
//!
//! From the bottom up: [`value`] is the tree that represents requests and responses, [`layout`] and [`codec`] encode
//! it, [`syntax`] and [`expression`] parse it from a scenario, and [`session`] runs the steps. [`order`] and [`names`]
//! remove what may differ between two correct runs.

pub mod batch;
mod broker_threads;
pub mod codec;
mod compression;
pub mod connection;
mod declared;
pub mod expression;
pub mod kafka;
pub mod layout;
mod message_set;
pub mod names;
pub mod order;
pub mod response;
pub mod secured;
pub mod session;
mod socket_queues;
pub mod syntax;
pub mod target;
pub mod value;
mod version;
