//! A group's last rebalances.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::group::{Cause, Happening};
use crate::host::Now;

const MAX_REBALANCES: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rebalance {
    /// In milliseconds since the Unix epoch.
    pub started_ms: i64,
    /// As in `member "a" joined`.
    pub cause: String,
    /// The member that caused it, if one did.
    pub member_id: Option<Arc<str>>,
    /// None while it is under way.
    pub end: Option<RebalanceEnd>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RebalanceEnd {
    pub took: Duration,
    /// Under the consumer protocol, the group's epoch.
    pub generation: i32,
    pub members: usize,
}

#[derive(Default)]
pub(super) struct History {
    /// Oldest first.
    pub rebalances: VecDeque<Rebalance>,
    /// Under the consumer protocol, the last member's going ends a rebalance that nothing has announced.
    last_departure: Option<Cause>,
}

impl History {
    pub fn note(&mut self, happening: &Happening, now: Now) {
        match *happening {
            Happening::MemberLeft { ref member_id, departure } => {
                self.last_departure = Some(Cause::Gone(member_id.clone(), departure));
            }
            Happening::RebalanceStarted(ref cause) => self.start(cause, now),
            Happening::RebalanceEnded { generation, members } => self.end(generation, members, now),
            _ => {}
        }
    }

    fn start(&mut self, cause: &Cause, now: Now) {
        if self.rebalances.len() == MAX_REBALANCES {
            self.rebalances.pop_front();
        }
        let (cause, member_id) = (cause.to_string(), cause.member_id().cloned());
        self.rebalances.push_back(Rebalance { started_ms: now.wall_ms, cause, member_id, end: None });
        self.last_departure = None;
    }

    /// A rebalance that another overtook ends with that one.
    fn end(&mut self, generation: i32, members: usize, now: Now) {
        let is_under_way = self.rebalances.back().is_some_and(|last| last.end.is_none());
        if let Some(cause) = self.last_departure.take().filter(|_| !is_under_way) {
            self.start(&cause, now);
        }
        for open in self.rebalances.iter_mut().rev().take_while(|rebalance| rebalance.end.is_none()) {
            let took = Duration::from_millis(now.wall_ms.saturating_sub(open.started_ms).max(0) as u64);
            open.end = Some(RebalanceEnd { took, generation, members });
        }
    }
}
