//! Tasks, which a Streams group assigns where a consumer group assigns partitions.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use crate::coordinator::group::Assignment;

/// The work of one subtopology on the same partition of each of its source topics. It displays as `0_2`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TaskId {
    pub subtopology_id: Arc<str>,
    pub partition: i32,
}

/// What a member does with a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TaskRole {
    /// It processes the task's records.
    #[default]
    Active,
    /// It keeps a copy of the task's state.
    Standby,
    /// It builds up the task's state in order to take over. Kafka 4.4 has the fields for this, but never assigns it.
    Warmup,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Task {
    pub role: TaskRole,
    pub id: TaskId,
}

/// A set of tasks in all roles. Kafka's `TasksTuple`.
pub(crate) type Tasks = Assignment<Task>;

/// Subtopology ids, each with some of its partitions, as requests and records list the tasks of one role.
pub(crate) type TaskList = Vec<(Arc<str>, Vec<i32>)>;

/// For each task of which a member has state, the sum of its offsets in the task's changelogs.
pub(crate) type TaskOffsets = BTreeMap<TaskId, i64>;

impl TaskId {
    pub(super) fn new(subtopology_id: &Arc<str>, partition: i32) -> Self {
        Self { subtopology_id: subtopology_id.clone(), partition }
    }

    pub(super) fn in_role(&self, role: TaskRole) -> Task {
        Task { role, id: self.clone() }
    }
}

impl TaskRole {
    /// In the order in which requests and records have them.
    pub const ALL: [Self; 3] = [Self::Active, Self::Standby, Self::Warmup];
}

impl Tasks {
    pub(super) fn from_lists<'a>(lists: impl IntoIterator<Item = (TaskRole, &'a TaskList)>) -> Self {
        let mut tasks = Self::default();
        for (role, list) in lists {
            for (id, partitions) in list {
                tasks.extend(partitions.iter().map(|&partition| Task { role, id: TaskId::new(id, partition) }));
            }
        }
        tasks
    }

    pub fn ids(&self, role: TaskRole) -> impl Iterator<Item = &TaskId> {
        self.iter().filter(move |task| task.role == role).map(|task| &task.id)
    }

    /// Lists the tasks of one role, sorted by subtopology and partition.
    pub fn list(&self, role: TaskRole) -> TaskList {
        let ids = Vec::from_iter(self.ids(role));
        let runs = ids.chunk_by(|left, right| left.subtopology_id == right.subtopology_id);
        runs.map(|run| (run[0].subtopology_id.clone(), run.iter().map(|id| id.partition).collect())).collect()
    }

    /// Whether the set has at least one task of a subtopology in this role, and all of `partitions`.
    pub(super) fn covers_tasks(&self, role: TaskRole, subtopology_id: &Arc<str>, partitions: &[i32]) -> bool {
        let task = |partition| Task { role, id: TaskId::new(subtopology_id, partition) };
        self.range(task(i32::MIN)..=task(i32::MAX)).next().is_some()
            && partitions.iter().all(|&partition| self.contains(&task(partition)))
    }
}

impl Display for TaskId {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}_{}", self.subtopology_id, self.partition)
    }
}
