//! Serves Kafka's APIs, like Kafka's `KafkaApis`.
//!
//! Every request goes through [`pipeline`], which finds its API in [`table`] and calls that API's [`Handler`]. Each
//! handler has a file named after its API. It converts the request, calls the broker, a coordinator or the controller,
//! and converts the result. What depends on the wire format stays here: versions, duplicate entries and the order of
//! checks and results. The rules for logs, groups, transactions and metadata are in the modules below.

mod acls;
mod authentication;
mod authorization;
mod cluster;
mod configs;
mod context;
mod convert;
mod events;
mod evicted_members;
mod groups;
mod handler;
mod pipeline;
mod records;
mod replicas;
#[cfg(any(test, fuzzing))]
pub(crate) mod samples;
mod share_fetch;
mod share_state;
mod stale_reads;
mod table;
#[cfg(test)]
mod tests;
mod thread_time;
mod throttle;
mod throttle_time;
mod topics;
mod transactions;

use authorization::RequiredAcls;
pub(crate) use context::ClientSession;
use context::RequestContext;
use handler::{ApiEntry, Handler};
pub(crate) use pipeline::{COMMAND_CLIENT_ID, Outcome, dispatch};
pub(crate) use table::served_apis;

use crate::security::acl::{AclOperation, Resource};
