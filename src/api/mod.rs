//! Kafka's APIs: one table, one dispatch, and a file for each API.
//!
//! A handler converts the request, calls the domain and converts the result. Kafka's rules live below.

mod access;
mod acls;
mod cluster;
mod configs;
mod context;
mod convert;
mod groups;
mod handler;
mod records;
mod replicas;
mod table;
#[cfg(test)]
mod tests;
mod topics;
mod transactions;

use access::{Needs, Operation, Resource};
use context::Context;
pub(crate) use context::Session;
pub(crate) use handler::dispatch;
use handler::{Handler, Row};
