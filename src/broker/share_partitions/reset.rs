//! The share consumers that were running when the cluster was reset.
//!
//! A reset deletes their groups, and they rejoin only at their next heartbeat. With `share.auto.offset.reset=latest` they
//! would skip what is written meanwhile. So while they stay connected, their groups start where each log ended at the reset.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::broker::{Broker, ConnectionHandle};

/// By group id and topic, the connections of the sessions that fetched it.
type Consumers = BTreeMap<(Arc<str>, Arc<str>), Vec<Weak<ConnectionHandle>>>;

#[derive(Default)]
pub(crate) struct ShareConsumersAtReset(Mutex<Consumers>);

impl ShareConsumersAtReset {
    /// Notes the open share sessions. A reset calls this before it deletes the topics.
    pub fn record(&self, brokers: &[Arc<Broker>]) {
        let mut consumers = std::mem::take(&mut *self.0.lock());
        for broker in brokers {
            broker.share_partitions.for_each_session(|group_id, session| {
                for topic in session.partitions().into_iter().filter_map(|partition| partition.topic) {
                    let connections = consumers.entry((group_id.clone(), topic)).or_default();
                    if !connections.iter().any(|known| known.ptr_eq(&session.connection)) {
                        connections.push(session.connection.clone());
                    }
                }
            });
        }
        // A consumer that has not rejoined since an earlier reset fetches nothing, so it is kept until it disconnects.
        consumers.retain(|_, connections| {
            connections.retain(|connection| connection.strong_count() > 0);
            !connections.is_empty()
        });
        *self.0.lock() = consumers;
    }

    pub(super) fn was_consuming(&self, group_id: &Arc<str>, topic: &Arc<str>) -> bool {
        let connections = self.0.lock().get(&(group_id.clone(), topic.clone())).cloned().unwrap_or_default();
        connections.iter().filter_map(Weak::upgrade).any(|connection| connection.is_open())
    }
}
