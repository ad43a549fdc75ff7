//! Which group members still have a connection to this broker, and which have lost their group to a reset.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// A client is one member of a few groups. One that keeps changing its id is remembered by its recent ones.
const MAX_MEMBERS_PER_LINE: usize = 1024;
/// Past this, the orphans of earlier resets are forgotten.
const MAX_ORPHANS: usize = 10_000;

#[derive(Default)]
pub(crate) struct Attendance {
    lines: Mutex<Vec<Weak<Line>>>,
}

/// A connection, and the members that have spoken on it.
pub(crate) struct Line {
    /// Asks the socket, since a connection whose request is waiting does not notice that it was closed.
    is_open: Box<dyn Fn() -> bool + Send + Sync>,
    members: Mutex<BTreeSet<Box<str>>>,
    has_worked: AtomicBool,
}

/// The members whose groups a reset has deleted under them, which cannot happen on Kafka.
#[derive(Default)]
pub(crate) struct Orphans(Mutex<BTreeSet<Box<str>>>);

impl Line {
    pub fn new(is_open: impl Fn() -> bool + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { is_open: Box::new(is_open), members: Mutex::default(), has_worked: AtomicBool::new(false) })
    }

    /// True the first time only.
    pub fn begin_work(&self) -> bool {
        !self.has_worked.swap(true, Relaxed)
    }

    pub fn is_open(&self) -> bool {
        (self.is_open)()
    }
}

impl Attendance {
    /// Whether two members have spoken on one connection.
    pub(super) fn share_a_line(&self, one: &str, other: &str) -> bool {
        let lines: Vec<_> = self.lines.lock().iter().filter_map(Weak::upgrade).collect();
        lines.iter().any(|line| [one, other].iter().all(|member| line.members.lock().contains(*member)))
    }

    /// Member ids are unique across groups, being random.
    pub fn note(&self, line: &Arc<Line>, member_id: &str) {
        let mut members = line.members.lock();
        if members.contains(member_id) {
            return;
        }
        let is_first = members.is_empty();
        if members.len() >= MAX_MEMBERS_PER_LINE {
            members.clear();
        }
        members.insert(member_id.into());
        drop(members);
        if is_first {
            let mut lines = self.lines.lock();
            lines.retain(|other| other.strong_count() > 0);
            lines.push(Arc::downgrade(line));
        }
    }

    pub fn connected_members(&self) -> BTreeSet<Box<str>> {
        let lines: Vec<_> = self.lines.lock().iter().filter_map(Weak::upgrade).collect();
        lines.iter().filter(|line| line.is_open()).flat_map(|line| line.members.lock().clone()).collect()
    }
}

impl Orphans {
    pub fn add(&self, members: impl IntoIterator<Item = Box<str>>) {
        let mut orphans = self.0.lock();
        if orphans.len() > MAX_ORPHANS {
            orphans.clear();
        }
        orphans.extend(members);
    }

    pub fn contains(&self, member_id: &str) -> bool {
        self.0.lock().contains(member_id)
    }
}
