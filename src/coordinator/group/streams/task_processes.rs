//! Which processes hold each task, like `currentActiveTaskToProcessId` and its siblings in Kafka's `StreamsGroup`.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{StreamsGroupMember, Task};

/// The tasks that are assigned or pending revocation, each with the process of its member. A clone shares the entries
/// until one of the two changes.
///
/// As in Kafka, an entry does not count its members. If a change of process id gives two members of a process the same
/// standby, the first to give it up releases it.
#[derive(Clone, Default)]
pub(super) struct TaskProcesses(Arc<BTreeSet<(Task, Arc<str>)>>);

impl TaskProcesses {
    pub fn add(&mut self, member: &StreamsGroupMember) {
        entries(member).for_each(|entry| _ = Arc::make_mut(&mut self.0).insert(entry));
    }

    pub fn remove(&mut self, member: &StreamsGroupMember) {
        entries(member).for_each(|entry| _ = Arc::make_mut(&mut self.0).remove(&entry));
    }

    pub fn is_held(&self, task: &Task) -> bool {
        self.0.range((task.clone(), Arc::default())..).next().is_some_and(|(held, _)| held == task)
    }

    pub fn is_held_by(&self, task: &Task, process_id: &Arc<str>) -> bool {
        self.0.contains(&(task.clone(), process_id.clone()))
    }
}

fn entries(member: &StreamsGroupMember) -> impl Iterator<Item = (Task, Arc<str>)> {
    let held = member.current.assigned.iter().chain(member.current.pending_revocation.iter());
    held.map(|task| (task.clone(), member.metadata.process_id.clone()))
}
