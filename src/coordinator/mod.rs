//! The group coordinator, the transaction coordinator and the share coordinator.
//!
//! Each keeps its state in an internal topic, and has one shard for each partition of that topic that the broker leads.
//! A shard is a state machine without I/O: [`group`], [`transaction`] and [`share`] implement the trait in [`shard`]. One
//! `runtime` drives all three: it loads a shard, appends the records that the shard emits, and holds responses until they are
//! committed.

pub(crate) mod group;
mod metadata_view;
mod runtime;
pub(crate) mod shard;
pub(crate) mod share;
pub(crate) mod transaction;

pub(crate) use self::runtime::{CoordinatorRuntime, coordinator_error, partition_for};
