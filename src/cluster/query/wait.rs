//! Waiting for a condition, so that tests need not sleep. The condition is checked again only when the cluster changes.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{ClusterQuery, share_progress};
use crate::cluster::error::ControlError;
use crate::coordinator::group::{GroupOverview, GroupState, GroupType};
use crate::fault::HumanDuration;
use crate::task::block_in_place;
use crate::wire::{Offset, TopicId};

/// The minimum time between checks, so that a waiter does not use a whole core while the cluster is busy.
const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(1);

/// How long a wait that is out of time still gives a share group's start offsets to be stored.
const MIN_STORE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) enum WaitCondition {
    /// At least one broker is up, and the cluster is healthy.
    Ready,
    /// The topic exists, and a `read_committed` consumer can read at least this many records.
    Topic { name: String, records: u64 },
    /// The group is stable with exactly this many members, and each has received its assignment. A share group has
    /// also fetched from each partition, and the wait stores where it started.
    Members { group: String, count: usize },
    /// The group has committed offsets up to the end of every partition that it reads.
    CaughtUp { group: String },
}

/// For each partition and log start offset: the number of records counted so far, and the offset to continue from.
type RecordCounts = BTreeMap<(TopicId, i32, Offset), (u64, Offset)>;

/// One wait in progress.
pub(super) struct Waiter<'a> {
    query: &'a ClusterQuery,
    /// Kept between checks, so that each record is read once.
    counted: RecordCounts,
}

impl<'a> Waiter<'a> {
    pub fn new(query: &'a ClusterQuery) -> Self {
        Self { query, counted: RecordCounts::new() }
    }

    /// Waits until `condition` holds. After a timeout, the error describes what the last check saw.
    pub async fn wait(mut self, condition: &WaitCondition, timeout: HumanDuration) -> Result<(), ControlError> {
        let deadline = Instant::now() + timeout.capped();
        let query = self.query;
        let watch = query.services.change_notifier.watch();
        loop {
            let changed = watch.next();
            let Err(seen) = self.check(condition, deadline).await else { return Ok(()) };
            if Instant::now() >= deadline || tokio::time::timeout_at(deadline, changed).await.is_err() {
                return Err(ControlError::TimedOut(format!("timed out after {timeout}: {seen}")));
            }
            tokio::time::sleep(MIN_CHECK_INTERVAL).await;
        }
    }

    /// Succeeds if the condition holds now, or else describes the current state.
    async fn check(&mut self, condition: &WaitCondition, deadline: Instant) -> Result<(), String> {
        match condition {
            WaitCondition::Ready if !self.query.lifecycle.is_serving() => Err("every broker is down".to_owned()),
            WaitCondition::Ready => self.query.lifecycle.check_health().map_err(|error| error.to_string()),
            WaitCondition::Topic { name, records } => self.check_records(name, *records).await,
            WaitCondition::Members { group, count } => match self.query.group(group).await {
                Err(ControlError::Unknown(_)) if *count == 0 => Ok(()),
                Err(error) => Err(error.to_string()),
                Ok(found) => {
                    check_members(group, &found, *count)?;
                    self.store_start_offsets(group, &found, deadline).await
                }
            },
            WaitCondition::CaughtUp { group } => self.check_caught_up(group).await,
        }
    }

    /// Kafka stores a share group's start offset only with its first acknowledgement. Until then, a leader that loads the
    /// share partition again starts at the end again, and skips what was written after the wait.
    async fn store_start_offsets(&self, id: &str, group: &GroupOverview, deadline: Instant) -> Result<(), String> {
        if group.group_type != GroupType::Share || group.members.is_empty() {
            return Ok(());
        }
        let (brokers, image) = (self.query.live_brokers().await, self.query.metadata.image());
        for name in group.committed_offsets.keys() {
            let store = share_progress::store_start_offset(name, id, &brokers, &image);
            tokio::time::timeout_at(deadline.max(Instant::now() + MIN_STORE_TIMEOUT), store).await.map_err(
                |_| format!("the start offset of the share group {id:?} for {name} is still being stored"),
            )??;
        }
        Ok(())
    }

    async fn check_records(&mut self, name: &str, wanted: u64) -> Result<(), String> {
        let found = self.query.metadata.image().topic(name).map(|topic| (topic.id, topic.partitions.len() as i32));
        let (id, partitions) = found.ok_or_else(|| ControlError::no_topic(name).to_string())?;
        let mut total = 0;
        let mut offline = None;
        for index in 0..partitions {
            let Some(partition) = self.query.leader_replica(name, index).await else {
                offline.get_or_insert(index);
                continue;
            };
            let (count, next) = self.counted.entry((id, index, partition.log_start_offset())).or_default();
            if total + *count < wanted
                && *next < partition.last_stable_offset()
                && let Ok((more, end)) = block_in_place(|| partition.count_records(*next, wanted - total - *count))
            {
                *count += more;
                *next = end;
            }
            total += *count;
        }
        if total >= wanted {
            return Ok(());
        }
        let unread = offline.map(|index| format!(", and {name}-{index} has no leader")).unwrap_or_default();
        Err(format!("the topic {name:?} has {total} of {wanted} records{unread}"))
    }

    /// Checks that no record follows any committed offset. Comparing offsets would not work: a transaction marker takes
    /// an offset that consumers never commit.
    async fn check_caught_up(&self, id: &str) -> Result<(), String> {
        let group = self.query.group(id).await.map_err(|error| error.to_string())?;
        if group.state == GroupState::NotReady {
            return Err(format!("the group {id:?} is {}{}", group.state.name(), not_ready_suffix(&group)));
        }
        if group.committed_offsets.is_empty() {
            return Err(format!("the group {id:?} reads no partition"));
        }
        for (name, committed) in &group.committed_offsets {
            let partition = self
                .query
                .leader_replica(&name.topic, name.partition)
                .await
                .ok_or_else(|| format!("{name} has no leader"))?;
            if partition.has_unstable_records() {
                return Err(format!("an open transaction holds back records of {name}"));
            }
            let from = committed.unwrap_or(0);
            let end = partition.last_stable_offset();
            if from < end
                && partition.count_records(from, 1).map_err(|error| format!("cannot read {name}: {error}"))?.0 > 0
            {
                if group.group_type == GroupType::Share {
                    let position =
                        committed.map_or("not started".to_owned(), |offset| format!("not finished offset {offset} of"));
                    return Err(format!("the share group {id:?} has {position} {name}, which ends at {end}"));
                }
                let committed = committed.map_or("nothing".to_owned(), |offset| offset.to_string());
                return Err(format!("the group {id:?} has committed {committed} for {name}, which ends at {end}"));
            }
        }
        Ok(())
    }
}

fn check_members(id: &str, group: &GroupOverview, wanted: usize) -> Result<(), String> {
    let clients: Vec<_> = group.members.iter().map(|member| &member.client_id).collect();
    if group.is_rebalance_complete && clients.len() == wanted {
        // A share group's first fetch fixes where it starts, so it would skip a record that was written before that.
        let must_have_started = group.group_type == GroupType::Share && wanted > 0;
        return match group.committed_offsets.iter().find(|(_, offset)| must_have_started && offset.is_none()) {
            Some((name, _)) => Err(format!("no member of the share group {id:?} has fetched from {name} yet")),
            None => Ok(()),
        };
    }
    let state = if group.state == GroupState::Stable && !group.is_rebalance_complete {
        "still handing out assignments"
    } else {
        group.state.name()
    };
    let reason = not_ready_suffix(group);
    Err(format!("the group {id:?} is {state} with {} of {wanted} members {clients:?}{reason}", clients.len()))
}

fn not_ready_suffix(group: &GroupOverview) -> String {
    group.not_ready_reason.as_ref().map(|it| format!(": {}", it.escape_debug())).unwrap_or_default()
}
