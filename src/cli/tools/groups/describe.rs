//! `--describe`: the tables of offsets, of members and of the state.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;

use super::description::{self, Group, Member, Partitions};
use super::{Flags, Report, cell};
use crate::cli::command_error::CommandResult;
use crate::cli::command_output::{joined, note};
use crate::cli::tools::java_compat;
use crate::cli::tools::table::{row, widest};
use crate::client::{IsolationLevel, LATEST_TIMESTAMP, NetworkClient, Positions, Result, leaders, require};
use crate::coordinator::group::GroupState;
use crate::wire::{Offset, TopicPartition};

/// A group in the JSON output, which has the data of all three tables at once.
#[derive(Serialize)]
struct DescribedGroup<'a> {
    #[serde(flatten)]
    group: &'a Group,
    offsets: Vec<PartitionLag<'a>>,
}

/// A group's committed offset and lag in one partition.
#[derive(Serialize)]
struct PartitionLag<'a> {
    topic: String,
    partition: i32,
    leader_epoch: Option<i32>,
    offset: Option<Offset>,
    log_end_offset: Option<Offset>,
    lag: Option<i64>,
    member: Option<&'a str>,
    #[serde(skip)]
    owner: Option<&'a Member>,
}

pub(super) fn describe(flags: &Flags, client: &mut NetworkClient, report: &mut Report) -> CommandResult<()> {
    require(flags.state.as_deref().is_none_or(str::is_empty), "with --describe, --state takes no value")?;
    let ids = flags.group_ids(client)?;
    let describe = |id: &String| client.with_retries(|client| description::describe(client, id));
    let groups: Vec<Group> = ids.iter().map(describe).collect::<Result<_>>()?;
    let mut described = Vec::new();
    let mut text = String::new();
    for group in &groups {
        let id = &group.id;
        match GroupState::from_name(&group.state) {
            Some(GroupState::Dead) => {
                report.failure(format_args!("Consumer group '{id}' does not exist."))?;
                continue;
            }
            Some(GroupState::Stable) => {}
            Some(GroupState::Empty) => note(format_args!("Consumer group '{id}' has no active members.")),
            Some(
                GroupState::PreparingRebalance
                | GroupState::CompletingRebalance
                | GroupState::Assigning
                | GroupState::Reconciling
                | GroupState::NotReady,
            )
            | None => note(format_args!("Warning: Consumer group '{id}' is rebalancing.")),
        }
        if report.output.json {
            described.push(DescribedGroup { group, offsets: partition_lags(client, group)? });
        } else if flags.members {
            text += &members_table(group, flags.verbose);
        } else if flags.state.is_some() {
            text += &state_table(group, flags.verbose);
        } else {
            text += &offsets_table(id, &partition_lags(client, group)?, flags.verbose);
        }
    }
    report.output.report(&described, text)
}

/// Returns the rows of the offsets table. The member with the most partitions comes first, and unassigned partitions
/// last.
fn partition_lags<'a>(client: &mut NetworkClient, group: &'a Group) -> Result<Vec<PartitionLag<'a>>> {
    let listed = java_compat::sorted_by_partition(
        client.with_retries(|client| client.committed_offsets(&group.id))?,
        |(it, _)| it,
    );
    let committed = Positions::from_iter(listed.iter().cloned());
    let mut members = Vec::from_iter(&group.members);
    members.sort_by_key(|member| Reverse(member.assignment.0.len()));
    let owned = BTreeSet::from_iter(members.iter().flat_map(|member| &member.assignment.0));
    let unowned =
        Vec::from_iter(listed.iter().map(|(partition, _)| partition).filter(|partition| !owned.contains(partition)));
    let ends = client.with_retries(|client| {
        // Skip partitions without a leader, so that the lag of the others is still shown.
        let topics = BTreeSet::from_iter(owned.iter().chain(&unowned).map(|partition| &*partition.topic));
        let leaders = leaders(&client.topic_metadata(&Vec::from_iter(topics))?);
        let has_leader = |partition: &&TopicPartition| leaders.get(partition).is_some_and(Option::is_some);
        client.list_offsets(
            LATEST_TIMESTAMP,
            owned.iter().chain(&unowned).copied().filter(has_leader),
            IsolationLevel::ReadUncommitted,
        )
    })?;

    let assignments = members.iter().map(|member| (Some(*member), Vec::from_iter(&member.assignment.0)));
    let mut rows = Vec::new();
    for (owner, mut partitions) in assignments.chain([(None, unowned)]) {
        partitions.sort_by_key(|partition| partition.partition);
        rows.extend(java_compat::sorted_by_partition(partitions, |partition| partition).into_iter().map(|partition| {
            let position = committed.get(partition);
            let log_end_offset = ends.get(partition).copied();
            PartitionLag {
                topic: partition.topic.to_string(),
                partition: partition.partition,
                leader_epoch: position.and_then(|position| Some(position.leader_epoch?.0)),
                offset: position.map(|position| position.offset),
                log_end_offset,
                lag: position.zip(log_end_offset).map(|(position, end)| end.saturating_sub(position.offset)),
                member: owner.map(|member| member.id.as_str()),
                owner,
            }
        }));
    }
    Ok(rows)
}

fn offsets_table(group: &str, rows: &[PartitionLag], verbose: bool) -> String {
    let mut table = Table::new(rows);
    table.fitted("GROUP", 15, |_| group.to_owned());
    table.fitted("TOPIC", 15, |it| it.topic.clone());
    table.fixed("PARTITION", 10, |it| it.partition.to_string());
    if verbose {
        table.fixed("LEADER-EPOCH", 15, |it| cell(it.leader_epoch));
    }
    table.fixed("CURRENT-OFFSET", 15, |it| cell(it.offset));
    table.fixed("LOG-END-OFFSET", 15, |it| cell(it.log_end_offset));
    table.fixed("LAG", 15, |it| cell(it.lag));
    table.fitted("CONSUMER-ID", 15, |it| cell(it.member));
    table.fitted("HOST", 15, |it| cell(it.owner.map(|member| &member.host)));
    table.fixed("CLIENT-ID", 0, |it| cell(it.owner.map(|member| &member.client_id)));
    if rows.is_empty() { String::new() } else { table.text() }
}

fn members_table(group: &Group, verbose: bool) -> String {
    let mut table = Table::new(&group.members);
    table.fitted("GROUP", 15, |_| group.id.clone());
    table.fitted("CONSUMER-ID", 15, |it| it.id.clone());
    if group.members.iter().any(|member| member.instance_id.is_some()) {
        table.fitted("GROUP-INSTANCE-ID", 17, |it| it.instance_id.clone().unwrap_or_default());
    }
    table.fitted("HOST", 15, |it| it.host.clone());
    table.fitted("CLIENT-ID", 15, |it| it.client_id.clone());
    // Kafka's line ends with the space that separates the verbose columns, even without them.
    table.fixed("#PARTITIONS", if verbose { 15 } else { 16 }, |it| it.assignment.0.len().to_string());
    if verbose {
        table.fixed("CURRENT-EPOCH", 15, |it| cell(it.epoch));
        table.fitted("CURRENT-ASSIGNMENT", 20, |it| assignment(&it.assignment));
        table.fixed("TARGET-EPOCH", 15, |_| cell(group.target_epoch));
        table.fitted("TARGET-ASSIGNMENT", 20, |it| assignment(&it.target_assignment));
        let has = |upgraded| group.members.iter().any(|member| member.upgraded == Some(upgraded));
        if has(true) && has(false) {
            table.fixed("UPGRADED", 0, |it| cell(it.upgraded));
        }
    }
    table.text()
}

fn state_table(group: &Group, verbose: bool) -> String {
    let mut table = Table::new(std::slice::from_ref(group));
    table.fitted("GROUP", 15, |it| it.id.clone());
    table.fitted("COORDINATOR (ID)", 25, |Group { coordinator: it, .. }| {
        format!("{}:{}  ({})", it.host, it.port, it.id)
    });
    table.fixed("ASSIGNMENT-STRATEGY", 20, |it| cell(it.assignor.as_ref()));
    table.fixed("STATE", 20, |it| it.state.clone());
    if verbose {
        table.fixed("GROUP-EPOCH", 15, |it| cell(it.epoch));
        table.fixed("TARGET-ASSIGNMENT-EPOCH", 25, |it| cell(it.target_epoch));
    }
    table.fixed("#MEMBERS", 0, |it| it.members.len().to_string());
    table.text()
}

fn assignment(partitions: &Partitions) -> String {
    let topics = partitions.by_topic().into_iter().map(|(topic, numbers)| format!("{topic}:{}", joined(numbers, ",")));
    cell(Some(joined(BTreeSet::from_iter(topics), ";")).filter(|text| !text.is_empty()))
}

/// A table that is built column by column. Its first line holds the headings.
struct Table<'a, T> {
    items: &'a [T],
    widths: Vec<usize>,
    lines: Vec<Vec<String>>,
}

impl<'a, T> Table<'a, T> {
    fn new(items: &'a [T]) -> Self {
        Self { items, widths: Vec::new(), lines: vec![Vec::new(); items.len() + 1] }
    }

    /// Adds a column that is as wide as its widest cell, and at least `min_width`.
    fn fitted(&mut self, heading: &str, min_width: usize, cell: impl Fn(&T) -> String) {
        self.fixed(heading, widest(min_width, self.items.iter().map(&cell)), cell);
    }

    fn fixed(&mut self, heading: &str, width: usize, cell: impl Fn(&T) -> String) {
        self.widths.push(width);
        let cells = std::iter::once(heading.to_owned()).chain(self.items.iter().map(cell));
        self.lines.iter_mut().zip(cells).for_each(|(line, cell)| line.push(cell));
    }

    fn text(&self) -> String {
        std::iter::once("\n".to_owned()).chain(self.lines.iter().map(|line| row(&self.widths, line))).collect()
    }
}
