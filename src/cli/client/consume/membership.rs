//! Being a member of a group, under either protocol.
//!
//! A thread of its own sends the heartbeats, so that a slow reader of the output does not cost the member its place.
//! That thread only learns that a rebalance is due. The consumer carries it out, after it has committed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use kafka_protocol::messages::MetadataResponse;
use parking_lot::Mutex;
use uuid::Uuid;

use super::classic::Classic;
use super::modern::Modern;
use crate::cli::client::error::{Error, Result};
use crate::cli::client::net::{Committer, Positions, Session, Settings};
use crate::cli::client::properties::Properties;
use crate::wire::TopicPartition;

/// How often the heartbeat thread looks whether it has anything to do.
const TICK: Duration = Duration::from_millis(50);

/// The topics subscribed to, each with its id and its number of partitions.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Topics(pub BTreeMap<Arc<str>, (Uuid, usize)>);

impl Topics {
    pub fn new(metadata: &MetadataResponse) -> Self {
        let entries = metadata
            .topics
            .iter()
            .filter_map(|it| Some((it.name.as_ref()?.as_str().into(), (it.topic_id, it.partitions.len()))));
        Self(entries.collect())
    }
}

pub(super) trait Protocol: Send {
    /// Sends a heartbeat if one is due.
    fn heartbeat(&mut self, session: &mut Session) -> Result<()>;
    fn is_unsettled(&self, topics: &Topics) -> bool;
    /// One attempt, of up to about `wait`, to learn the member's partitions. It has stopped reading its old ones.
    fn settle(&mut self, session: &mut Session, topics: &Topics, wait: Duration) -> Result<BTreeSet<TopicPartition>>;
    fn committer(&self) -> Committer;
    fn leave(&mut self, session: &mut Session) -> Result<()>;
}

pub(super) fn protocol(group: String, properties: &mut Properties) -> Result<Box<dyn Protocol>> {
    let member = Committer {
        instance_id: properties.take::<String>("group.instance.id")?.map(Into::into),
        ..Committer::outsider(&group)
    };
    let rebalance_timeout = properties.milliseconds("max.poll.interval.ms", 300_000)?;
    match properties.take::<String>("group.protocol")?.map(|name| name.to_ascii_lowercase()).as_deref() {
        None | Some("classic") => Ok(Box::new(Classic::take(member, rebalance_timeout, properties)?)),
        Some("consumer") => Ok(Box::new(Modern::take(member, rebalance_timeout, properties)?)),
        Some(other) => Err(Error::Invalid(format!("group.protocol is classic or consumer, not {other:?}"))),
    }
}

pub(super) struct Membership {
    state: Arc<Mutex<State>>,
    /// Dropping it ends the heartbeats.
    _alive: Sender<()>,
}

struct State {
    protocol: Box<dyn Protocol>,
    /// What ended the heartbeats for good.
    failure: Option<Error>,
}

impl Membership {
    pub fn start(protocol: Box<dyn Protocol>, settings: Settings) -> Self {
        let state = Arc::new(Mutex::new(State { protocol, failure: None }));
        let ((alive, ended), shared) = (mpsc::channel(), state.clone());
        thread::spawn(move || {
            let mut session = Session::new(settings);
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let outcome = shared.lock().protocol.heartbeat(&mut session);
                match outcome {
                    Ok(()) => {}
                    Err(error) if error.is_passing() => session.back_off(),
                    Err(error) => return shared.lock().failure = Some(error),
                }
            }
        });
        Self { state, _alive: alive }
    }

    pub fn group(&self) -> String {
        self.state.lock().protocol.committer().group
    }

    pub fn is_unsettled(&self, topics: &Topics) -> Result<bool> {
        let mut state = self.state.lock();
        state.failure.take().map_or_else(|| Ok(state.protocol.is_unsettled(topics)), Err)
    }

    pub fn settle(&self, session: &mut Session, topics: &Topics, wait: Duration) -> Result<BTreeSet<TopicPartition>> {
        self.state.lock().protocol.settle(session, topics, wait)
    }

    /// The lock is held throughout, so that no heartbeat changes the member's epoch meanwhile.
    pub fn commit(&self, session: &mut Session, positions: &Positions) -> Result<()> {
        let state = self.state.lock();
        let committer = state.protocol.committer();
        // With no generation the broker would take this for an outsider's commit, and might accept it.
        if committer.generation <= 0 && !positions.is_empty() {
            return Err(Error::invalid("the group has dropped this member"));
        }
        session.commit(&committer, positions)
    }

    /// If the coordinator does not hear of it, the member's session runs out instead.
    pub fn leave(self, session: &mut Session) {
        let _ = self.state.lock().protocol.leave(session);
    }
}
