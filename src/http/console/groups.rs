//! The list of groups.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::State;
use maud::{Markup, html};

use super::components::{Tone, badge, bar, empty, group_link, heading, number_or_dash, table, topic_link};
use super::format::number;
use super::layout::{Page, Section};
use super::list_view::ListView;
use super::{ConsoleState, PageResult};
use crate::cluster::ReplicaStats;
use crate::coordinator::group::{GroupOverview, GroupState};

const MAX_TOPICS: usize = 3;

pub(super) async fn page(State(console): ConsoleState, view: ListView) -> PageResult {
    console.cluster.lifecycle.check_serving()?;
    let groups = console.cluster.query.groups().await;
    let stats = console.cluster.query.replica_stats().await;
    let groups: Vec<_> = groups.into_iter().filter(|(id, _)| view.matches_filter(id)).collect();
    let (shown, pager) = view.paged(&groups);
    let content = html! {
        (heading(&[], "Groups", html! { span .tally { (number(groups.len())) } }, html! {}))
        @if stats.has_offline_coordinators() {
            p #partial .notice.warning { "Some coordinators are down, and their groups are not listed." }
        }
        section #groups .card {
            (view.toolbar("Filter groups", &[]))
            @if !groups.is_empty() {
                (list(&stats, shown))
                (pager)
            } @else if view.is_filtered() {
                (empty("No group matches", html! { p { "Try a shorter filter." } }))
            } @else {
                (empty("No groups yet", html! {
                    p { "A group shows here once a consumer with a " code { "group.id" } " joins or commits." }
                }))
            }
        }
    };
    Ok(Page::new(Section::Groups, "Groups", content))
}

/// Returns the group's total lag over the partitions where it is known, or `None` if it is known for none.
pub(super) fn lag(stats: &ReplicaStats, group: &GroupOverview) -> Option<i64> {
    let lags = group.committed_offsets.keys().filter_map(|name| stats.lag(group, name));
    lags.map(|lag| lag.max(0)).reduce(i64::saturating_add)
}

pub(super) fn state(group: &GroupOverview) -> Markup {
    let tone = match group.state {
        GroupState::Stable => Tone::Good,
        GroupState::Empty | GroupState::Dead => Tone::Plain,
        GroupState::PreparingRebalance
        | GroupState::CompletingRebalance
        | GroupState::Assigning
        | GroupState::Reconciling
        | GroupState::NotReady => Tone::Warning,
    };
    badge(tone, group.state.name())
}

pub(super) fn topics(group: &GroupOverview) -> BTreeSet<&str> {
    group.committed_offsets.keys().map(|name| &*name.topic).collect()
}

pub(super) fn topic_links(group: &GroupOverview) -> Markup {
    let topics = topics(group);
    html! {
        span .names {
            @for topic in topics.iter().take(MAX_TOPICS) { (topic_link(topic)) }
            @if topics.len() > MAX_TOPICS { span .muted { "and " (number(topics.len() - MAX_TOPICS)) " more" } }
        }
    }
}

/// Counts the members of a stable group that have no partition. Returns 0 for a group that reads no topic, as in
/// Connect, and for share groups and Streams groups.
pub(super) fn idle_members(group: &GroupOverview) -> usize {
    let counts =
        group.is_rebalance_complete && !group.committed_offsets.is_empty() && group.group_type.divides_partitions();
    group.members.iter().filter(|member| counts && member.partitions.is_empty()).count()
}

fn list(stats: &ReplicaStats, groups: &[(Arc<str>, GroupOverview)]) -> Markup {
    let lags: Vec<_> = groups.iter().map(|(_, group)| lag(stats, group)).collect();
    let worst = lags.iter().flatten().max().copied().unwrap_or_default();
    let rows = html! {
        @for ((id, group), lag) in groups.iter().zip(lags) {
            tr data-row {
                th { (group_link(id)) }
                td { (state(group)) }
                td { (group.group_type.name()) }
                td { (topic_links(group)) }
                td .number {
                    @match idle_members(group) {
                        0 => {}
                        idle => { (badge(Tone::Warning, format!("{idle} idle"))) " " }
                    }
                    (number(group.members.len()))
                }
                td .number { (number_or_dash(lag)) }
                td .gauge { (bar(Tone::Warning, lag.unwrap_or_default() as f64, worst as f64)) }
            }
        }
    };
    table(&["Group", "State", "Protocol", "Topics", "#Members", "#Lag", ""], rows)
}
