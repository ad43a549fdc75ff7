//! Findings: what the brokers see their clients do, and Kafka would not tell them.

#![allow(dead_code)]

mod finding;
mod history;
mod recent;

use std::sync::Arc;

pub use finding::{Finding, FindingKind, Severity};
use history::History;
pub(crate) use history::Rebalance;
use parking_lot::Mutex;
use recent::Recent;

use crate::group::Event;
use crate::host::Now;

/// As long as a topic's name can be. Other names may have 32,767 bytes.
const MAX_NAME_BYTES: usize = 255;

#[derive(Default)]
pub(crate) struct Insights {
    histories: Mutex<Recent<Arc<str>, History>>,
}

impl Insights {
    pub fn group_event(&self, event: &Event, now: Now) {
        let mut histories = self.histories.lock();
        histories.get_or_insert_mut(clipped(&event.group_id).into(), History::default).note(&event.happening, now);
    }

    pub fn rebalances(&self, group: &str) -> Vec<Rebalance> {
        self.histories.lock().peek(clipped(group)).map_or_else(Vec::new, |history| history.rebalances.clone().into())
    }
}

fn clipped(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}
