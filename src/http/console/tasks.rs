//! The card of a Streams group's page that shows each member's active and standby tasks.

use maud::{Markup, html};

use super::components::{card, empty, table};
use super::format::{count, number};
use super::text::escape_name;
use crate::coordinator::group::GroupOverview;
use crate::coordinator::group::streams::TaskId;

const MAX_MEMBERS: usize = 100;
const MAX_TASKS_PER_CELL: usize = 50;

pub(super) fn tasks_card(group: &GroupOverview) -> Markup {
    let mut members =
        Vec::from_iter(group.members.iter().filter_map(|member| Some((member.tasks.as_ref()?, &member.client_id))));
    members.sort_by_key(|(tasks, client_id)| (&tasks.process_id, *client_id));
    let rows = html! {
        @for (tasks, client_id) in members.iter().take(MAX_MEMBERS) {
            tr {
                th { span .name { (escape_name(client_id)) } }
                td { span .name { (escape_name(&tasks.process_id)) } }
                td { (task_names(&tasks.active)) }
                td { (task_names(&tasks.standby)) }
            }
        }
        @if members.len() > MAX_MEMBERS {
            tr { td .muted colspan="4" { "and " (count(members.len() - MAX_MEMBERS, "more member")) } }
        }
    };
    let content = html! {
        @if let Some(reason) = &group.not_ready_reason {
            (empty("The topology is not ready", html! { p { (reason) } }))
        } @else if members.is_empty() {
            (empty("No tasks", html! { p { "No instance of the application is running." } }))
        } @else {
            (table(&["Thread", "Process", "Active", "Standby"], rows))
        }
    };
    card("tasks", "Tasks", html! { span .muted { "Each is a subtopology and a partition" } }, content)
}

fn task_names(tasks: &[TaskId]) -> Markup {
    html! {
        span .names {
            @for task in tasks.iter().take(MAX_TASKS_PER_CELL) { span .name { (escape_name(&task.to_string())) } }
            @if tasks.is_empty() { "–" }
            @if tasks.len() > MAX_TASKS_PER_CELL {
                span .muted { "and " (number(tasks.len() - MAX_TASKS_PER_CELL)) " more" }
            }
        }
    }
}
