//! The `sticky` assignor, which gives the same result as Kafka's `StickyTaskAssignor`.
//!
//! An active task goes to the member that runs it now, else to one that has its state, else to the process with the
//! fewest tasks per member. The first two stop at an even share. The standbys of stateful tasks follow in the same way,
//! and no process gets a task twice.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{TaskId, TaskOffsets, TaskRole, Tasks};
use crate::java::{PriorityQueue, hash_map_order};

pub(crate) const ASSIGNOR_NAME: &str = "sticky";

/// What the assignor knows about a member.
pub(super) struct MemberSpec<'a> {
    pub process_id: &'a str,
    pub assigned: &'a Tasks,
    pub task_offsets: Option<&'a TaskOffsets>,
}

/// Returns the target assignment of each member. `members` must be in the order of a `HashMap` of their ids. `tasks`
/// and its subset `stateful` must be sorted.
pub(super) fn assign(
    members: &[MemberSpec<'_>],
    tasks: &[TaskId],
    stateful: &[TaskId],
    num_standby_replicas: usize,
) -> Vec<Tasks> {
    let total = tasks.len().saturating_add(stateful.len().saturating_mul(num_standby_replicas));
    let mut assignor = StickyAssignor::new(members, tasks.len(), total);
    let previous = PreviousOwners::new(members);
    assignor.assign_active(tasks, &previous);
    assignor.assign_standby(stateful, num_standby_replicas, &previous);
    assignor.targets
}

/// Members and processes are indexes.
struct StickyAssignor {
    targets: Vec<Tasks>,
    process_of: Vec<usize>,
    processes: Vec<Process>,
    active_quota: Quota,
    total_quota: Quota,
}

#[derive(Default)]
struct Process {
    members: Vec<usize>,
    tasks: BTreeSet<TaskId>,
    /// The members by their number of tasks. It is dropped when one of them gets a task by name.
    members_by_load: Option<PriorityQueue<usize, usize>>,
}

/// An even share of the tasks, among the members that have not reached it yet.
struct Quota {
    tasks: usize,
    members: usize,
}

/// The members that have each task's state.
struct PreviousOwners<'a> {
    active: BTreeMap<&'a TaskId, usize>,
    /// First the standbys, then the members that only report state. Within each, those with more state come first.
    others: BTreeMap<&'a TaskId, Vec<usize>>,
}

impl StickyAssignor {
    fn new(members: &[MemberSpec<'_>], active_tasks: usize, total_tasks: usize) -> Self {
        let process_ids = hash_map_order::computed_keys(members.iter().map(|member| member.process_id), members.len());
        let indexes: BTreeMap<_, _> = process_ids.into_iter().zip(0_usize..).collect();
        let process_of: Vec<_> = members.iter().map(|member| indexes[member.process_id]).collect();
        let mut processes = Vec::from_iter(indexes.iter().map(|_| Process::default()));
        process_of.iter().enumerate().for_each(|(member, &process)| processes[process].members.push(member));
        Self {
            targets: vec![Tasks::default(); members.len()],
            process_of,
            processes,
            active_quota: Quota { tasks: active_tasks, members: members.len() },
            total_quota: Quota { tasks: total_tasks, members: members.len() },
        }
    }

    fn assign_active(&mut self, tasks: &[TaskId], previous: &PreviousOwners<'_>) {
        let mut unassigned = Vec::from_iter(tasks);
        // Going by partition spreads the tasks that a member gives up over its subtopologies.
        unassigned.sort_by_key(|task| task.partition);
        unassigned.retain(|task| !self.try_keep(previous.active.get(task).copied(), task, TaskRole::Active));
        unassigned.retain(|task| !self.try_keep(self.least_loaded(previous.others_of(task)), task, TaskRole::Active));
        unassigned.sort();
        let mut queue = self.processes_by_load();
        for task in unassigned {
            self.add_to_least_loaded(&mut queue, task, TaskRole::Active);
        }
    }

    fn assign_standby(&mut self, tasks: &[TaskId], replicas: usize, previous: &PreviousOwners<'_>) {
        let mut by_partition = Vec::from_iter(tasks);
        by_partition.sort_by_key(|task| task.partition);
        let mut unassigned = BTreeMap::new();
        for task in by_partition.into_iter().rev() {
            let kept = (0..replicas).take_while(|_| self.try_keep_standby(task, previous)).count();
            unassigned.insert(task, replicas - kept);
        }
        let mut queue = self.processes_by_load();
        for (task, replicas) in unassigned.into_iter().rev() {
            for _ in 0..replicas {
                if !self.add_to_least_loaded(&mut queue, task, TaskRole::Standby) {
                    break;
                }
            }
        }
    }

    fn try_keep_standby(&mut self, task: &TaskId, previous: &PreviousOwners<'_>) -> bool {
        let lacks_task = |member: &usize| !self.processes[self.process_of[*member]].tasks.contains(task);
        let active = previous.active.get(task).copied().filter(lacks_task);
        let other = self.least_loaded(previous.others_of(task).filter(lacks_task));
        self.try_keep(active, task, TaskRole::Standby) || self.try_keep(other, task, TaskRole::Standby)
    }

    /// Gives a task to a member that has its state, unless that member has its share. Returns whether it did.
    fn try_keep(&mut self, member: Option<usize>, task: &TaskId, role: TaskRole) -> bool {
        let quota = if role == TaskRole::Active { &self.active_quota } else { &self.total_quota };
        let Some(member) = member.filter(|&member| self.targets[member].len() < quota.per_member()) else {
            return false;
        };
        self.processes[self.process_of[member]].members_by_load = None;
        self.add(member, task, role);
        true
    }

    /// Gives a task to the least loaded member of the least loaded process that lacks it. Returns false if all have it.
    fn add_to_least_loaded(&mut self, queue: &mut PriorityQueue<f64, usize>, task: &TaskId, role: TaskRole) -> bool {
        let mut polled = Vec::new();
        let found = std::iter::from_fn(|| queue.poll())
            .inspect(|&process| polled.push(process))
            .find(|&process| !self.processes[process].tasks.contains(task));
        if let Some(process) = found {
            let Process { members, members_by_load, .. } = &mut self.processes[process];
            let by_load = || members.iter().map(|&member| (self.targets[member].len(), member)).collect();
            let members_by_load = members_by_load.get_or_insert_with(by_load);
            if let Some(member) = members_by_load.poll() {
                members_by_load.add(self.targets[member].len() + 1, member);
                self.add(member, task, role);
            }
        }
        polled.into_iter().rev().for_each(|process| queue.add(self.processes[process].load(), process));
        found.is_some()
    }

    fn add(&mut self, member: usize, task: &TaskId, role: TaskRole) {
        self.processes[self.process_of[member]].tasks.insert(task.clone());
        self.targets[member].insert(task.in_role(role));
        let count = self.targets[member].len();
        if role == TaskRole::Active {
            self.active_quota.update(count);
        }
        self.total_quota.update(count);
    }

    /// Returns the first candidate, unless a later one and its process are both less loaded.
    fn least_loaded(&self, candidates: impl Iterator<Item = usize>) -> Option<usize> {
        let process_load = |member: usize| self.processes[self.process_of[member]].load();
        candidates.reduce(|best, member| {
            let is_less_loaded =
                process_load(member) < process_load(best) && self.targets[member].len() < self.targets[best].len();
            if is_less_loaded { member } else { best }
        })
    }

    fn processes_by_load(&self) -> PriorityQueue<f64, usize> {
        self.processes.iter().map(Process::load).zip(0..).collect()
    }
}

impl Process {
    fn load(&self) -> f64 {
        self.tasks.len() as f64 / self.members.len() as f64
    }
}

impl Quota {
    fn per_member(&self) -> usize {
        if self.members == 0 { 0 } else { self.tasks.div_ceil(self.members) }
    }

    /// Takes a member out of the calculation if its `count` of tasks has just reached the share.
    fn update(&mut self, count: usize) {
        if count == self.per_member() {
            self.members -= 1;
            self.tasks -= count;
        }
    }
}

impl<'a> PreviousOwners<'a> {
    fn new(members: &[MemberSpec<'a>]) -> Self {
        let mut active = BTreeMap::new();
        let mut ranked = Vec::new();
        for (index, member) in members.iter().enumerate() {
            active.extend(member.assigned.ids(TaskRole::Active).map(|task| (task, index)));
            let standbys: BTreeSet<_> = member.assigned.ids(TaskRole::Standby).collect();
            for task in &standbys | &member.task_offsets.into_iter().flat_map(TaskOffsets::keys).collect() {
                let offset = member.task_offsets.and_then(|offsets| offsets.get(task)).copied().unwrap_or(0);
                ranked.push((task, !standbys.contains(task), Reverse(offset), index));
            }
        }
        ranked.sort();
        let mut others = BTreeMap::<_, Vec<_>>::new();
        ranked.into_iter().for_each(|(task, _, _, index)| others.entry(task).or_default().push(index));
        Self { active, others }
    }

    fn others_of(&self, task: &TaskId) -> impl Iterator<Item = usize> {
        self.others.get(task).cloned().into_iter().flatten()
    }
}
