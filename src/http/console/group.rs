//! The page of one group: which member owns which partition, the lag of each partition, and the causes of rebalances.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;

use super::components::{Tone, badge, bar, card, empty, heading, number_or_dash, stat, table, topic_link};
use super::format::{ago, compact, count, encoded, number, time, topic_url};
use super::forms::{ApiCall, choice, constant, field, when};
use super::layout::{Page, Section};
use super::list_view::ListView;
use super::text::{escape_name, sentence};
use super::{ConsoleState, PageResult, findings, groups, in_flight, tasks};
use crate::cluster::ReplicaStats;
use crate::coordinator::group::{GroupOverview, GroupType, MemberOverview};
use crate::observe::findings::Rebalance;
use crate::wire::TopicPartition;

/// Limits on the assignment diagram. The table below the diagram lists every partition.
const MAX_MEMBERS: usize = 100;
const MAX_TILES: usize = 600;
const MAX_TILES_PER_MEMBER: usize = 30;
/// A full bar stands for at least this much lag, so that a lag of a few records does not look like a problem.
const MIN_FULL_BAR_LAG: i64 = 100;

#[derive(Deserialize)]
pub(super) struct GroupParams {
    id: String,
}

/// A group, together with the replica stats needed to compute its lag.
struct GroupView<'a> {
    group: &'a GroupOverview,
    stats: &'a ReplicaStats,
    /// The greatest lag of any one partition.
    max_lag: i64,
}

pub(super) async fn page(
    State(console): ConsoleState,
    Query(GroupParams { id }): Query<GroupParams>,
    view: ListView,
) -> PageResult {
    let cluster = &console.cluster;
    let group = cluster.query.group(&id).await?;
    let found = cluster.findings.list().await;
    let stats = cluster.query.replica_stats().await;
    let rebalances = cluster.findings.rebalances(&id);
    let records_in_flight = cluster.query.records_in_flight(&id).await;
    let now = cluster.services.host.now();
    let now_ms = now.wall_ms;
    let max_lag = group.committed_offsets.keys().filter_map(|name| stats.lag(&group, name)).max();
    let group_view = GroupView { group: &group, stats: &stats, max_lag: max_lag.unwrap_or_default() };
    let reset =
        html! { button .button data-open="reset" disabled[group.committed_offsets.is_empty()] { "Reset offsets" } };
    let content = html! {
        (heading(&[("Groups", "/console/groups")], &id, groups::state(&group), reset))
        dl #figures .stats { (group_view.figures(rebalances.last(), now_ms)) }
        (findings::about(&found, now_ms, |finding| finding.group.as_ref() == Some(&id)))
        @if group.group_type == GroupType::Streams { (tasks::tasks_card(&group)) }
        (group_view.assignment_card())
        @if !records_in_flight.is_empty() { (in_flight::in_flight_card(&group, &records_in_flight, now.instant)) }
        #history .split {
            (group_view.offsets(&view))
            (card("rebalances", "Rebalances", html! {}, timeline(&rebalances, now_ms)))
        }
        (reset_dialog(&id, &group))
    };
    Ok(Page::new(Section::Groups, &id, content))
}

impl GroupView<'_> {
    fn lag(&self, name: &TopicPartition) -> Option<i64> {
        self.stats.lag(self.group, name)
    }

    fn is_share_group(&self) -> bool {
        self.group.group_type == GroupType::Share
    }

    fn figures(&self, last: Option<&Rebalance>, now_ms: i64) -> Markup {
        let group = self.group;
        let idle = groups::idle_members(self.group);
        let members = html! { @if idle > 0 { (badge(Tone::Warning, format!("{idle} idle"))) " " } (group.group_type.name()) " protocol" };
        let started = last.map_or("–".to_owned(), |it| ago(it.started_ms, now_ms));
        let generation = last.and_then(|it| it.end.as_ref()).map(|end| format!("generation {}", end.generation));
        let lag = if self.is_share_group() {
            "records that are not finished"
        } else {
            "records beyond the committed offsets"
        };
        html! {
            (stat("Members", number(group.members.len()), members))
            (stat("Partitions", number(group.committed_offsets.len()), groups::topic_links(group)))
            (stat("Lag", number_or_dash(groups::lag(self.stats, group)), lag))
            (stat("Last rebalance", started, generation.unwrap_or_default()))
        }
    }

    fn assignment_card(&self) -> Markup {
        let members = &self.group.members;
        let owned: BTreeSet<_> = members.iter().flat_map(|member| &member.partitions).collect();
        let unowned: Vec<_> =
            self.group.committed_offsets.keys().filter(|name| !owned.contains(name)).cloned().collect();
        let mut shown = Vec::from_iter(members);
        shown.sort_by_key(|member| (&member.client_id, &member.id));
        let max_tiles = MAX_TILES_PER_MEMBER.min(MAX_TILES / (members.len().min(MAX_MEMBERS) + 1));
        let content = html! {
            @if members.is_empty() && unowned.is_empty() {
                (empty("No members", html! { p { "The group has no consumers, and has committed nothing." } }))
            }
            ul .owners {
                @for member in shown.into_iter().take(MAX_MEMBERS) { (self.member(member, max_tiles)) }
                @if members.len() > MAX_MEMBERS {
                    li .muted { "and " (count(members.len() - MAX_MEMBERS, "more member")) }
                }
                @if !unowned.is_empty() {
                    li .unowned {
                        .owner { strong { "Nobody" } small { "No member reads these" } }
                        (self.tiles(&unowned, max_tiles))
                    }
                }
            }
        };
        card("assignment", "Who reads what", html! { span .muted { "Each tile is a partition" } }, content)
    }

    fn member(&self, member: &MemberOverview, max_tiles: usize) -> Markup {
        html! {
            li .member {
                .owner {
                    strong .name { (escape_name(&member.client_id)) }
                    small .name { (escape_name(&member.id)) }
                }
                @if !member.partitions.is_empty() {
                    (self.tiles(&member.partitions, max_tiles))
                } @else if groups::idle_members(self.group) > 0 {
                    p .idle { (badge(Tone::Warning, "Idle")) "It has no partition, so it gets no records." }
                } @else {
                    p .muted { "No partitions" }
                }
            }
        }
    }

    /// Renders a tile for each partition. If there are more than `max_tiles`, shows those with the most lag.
    fn tiles(&self, partitions: &[TopicPartition], max_tiles: usize) -> Markup {
        let mut shown: Vec<_> = partitions.iter().map(|name| (name, self.lag(name))).collect();
        shown.sort_by_key(|(_, lag)| std::cmp::Reverse(*lag));
        shown.truncate(max_tiles);
        shown.sort();
        html! {
            .holdings {
                @for run in shown.chunk_by(|left, right| left.0.topic == right.0.topic) {
                    .tiles {
                        (topic_link(&run[0].0.topic))
                        @for (name, lag) in run { (self.tile(name, *lag)) }
                    }
                }
                @if partitions.len() > max_tiles {
                    span .muted { "and " (number(partitions.len() - max_tiles)) " more, with no more lag" }
                }
            }
        }
    }

    fn tile(&self, name: &TopicPartition, lag: Option<i64>) -> Markup {
        let behind = lag.unwrap_or_default() as f64;
        html! {
            a .tile.lagging[behind > 0.0] href=(self.next_records(name)) title={ "The next records of " (name) } {
                b { (name.partition) }
                small {
                    @if lag.is_some() {
                        "lag " (compact(behind))
                    } @else if self.stats.leader_log_of(name).is_none() {
                        "offline"
                    } @else {
                        "no offset"
                    }
                }
                (bar(Tone::Warning, behind, self.max_lag.max(MIN_FULL_BAR_LAG) as f64))
            }
        }
    }

    fn next_records(&self, name: &TopicPartition) -> String {
        let committed = self.group.committed_offsets.get(name).copied().flatten().unwrap_or_default().max(0);
        format!("{}/records?partition={}&from=offset&offset={committed}", topic_url(&name.topic), name.partition)
    }

    fn offsets(&self, view: &ListView) -> Markup {
        let mut readers = BTreeMap::<_, Vec<_>>::new();
        for member in &self.group.members {
            member.partitions.iter().for_each(|name| readers.entry(name).or_default().push(&member.client_id));
        }
        let clients = |name| match readers.get(name).map_or(&[][..], Vec::as_slice) {
            [] => "–".to_owned(),
            [client] => escape_name(client).to_string(),
            several => count(several.len(), "member").to_string(),
        };
        let position = if self.is_share_group() { "#Start" } else { "#Committed" };
        let positions = Vec::from_iter(&self.group.committed_offsets);
        let (shown, pager) = view.paged(&positions);
        let rows = html! {
            @for (name, committed) in shown {
                tr data-row {
                    th { a .name href=(self.next_records(name)) { (name) } }
                    td { span .name { (clients(name)) } }
                    td .number { (number_or_dash(**committed)) }
                    td .number { (number_or_dash(self.stats.leader_log_of(name).map(|log| log.high_watermark))) }
                    td .number { (number_or_dash(self.lag(name))) }
                }
            }
        };
        let content = html! {
            @if positions.is_empty() {
                (empty("No offsets", html! { p { "The group reads no topic that exists." } }))
            } @else {
                (table(&["Partition", "Client", position, "#End", "#Lag"], rows)) (pager)
            }
        };
        card("offsets", "Offsets", html! {}, content)
    }
}

fn timeline(rebalances: &[Rebalance], now_ms: i64) -> Markup {
    html! {
        @if rebalances.is_empty() {
            (empty("None seen", html! { p { "Each shows here with its cause, until Ottla stops." } }))
        } @else {
            ol .timeline tabindex="0" aria-label="Rebalances, newest first" {
                @for rebalance in rebalances.iter().rev() {
                    li .underway[rebalance.end.is_none()] {
                        p .sentence { (sentence(&rebalance.cause)) }
                        p .muted {
                            span title={ (time(rebalance.started_ms)) " UTC" } { (ago(rebalance.started_ms, now_ms)) }
                            @match &rebalance.end {
                                Some(end) => {
                                    " · generation " (end.generation) " · " (count(end.members, "member"))
                                    " · took " (number(end.took.as_millis())) " ms"
                                }
                                None => " · under way",
                            }
                        }
                    }
                }
            }
        }
    }
}

fn reset_dialog(id: &str, group: &GroupOverview) -> Markup {
    let targets =
        [("earliest", "The earliest record"), ("latest", "The end"), ("offset", "An offset"), ("time", "A time (UTC)")];
    let fields = html! {
        p .muted { "As in Kafka, the group must have no members. Stop its consumers first." }
        .row {
            (field("Topic", html! {
                select name="topic" {
                    option value="" {
                        @if group.group_type == GroupType::Streams { "Its source topics" } @else { "All that it reads" }
                    }
                    @for topic in groups::topics(group) { option { (topic) } }
                }
            }))
            (field("Partition", html! { input type="number" name="partition" min="0" placeholder="All"; }))
        }
        .row {
            (choice("Move to", "to", &targets))
            (when("to=earliest", constant("to", r#""earliest""#)))
            (when("to=latest", constant("to", r#""latest""#)))
            (when("to=offset", field("Offset", html! { input type="number" name="offset" min="0" required; })))
            (when("to=time", field("Time", html! { input type="datetime-local" name="timestamp" step="1" required; })))
        }
    };
    let request = format!("POST /v1/groups/{}/offsets", encoded(id));
    ApiCall { request, label: "Reset", done: "The offsets were reset" }.dialog("reset", "Reset offsets", None, fields)
}
