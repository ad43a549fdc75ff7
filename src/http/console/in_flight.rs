//! The card of a share group's page that shows the records that have been delivered and are not finished.

use std::collections::BTreeMap;
use std::time::Instant;

use maud::{Markup, html};

use super::components::{Tone, badge, card, table};
use super::format::{count, number, topic_url};
use super::text::escape_name;
use crate::broker::share_partitions::{InFlightRecords, RecordState};
use crate::coordinator::group::GroupOverview;
use crate::wire::TopicPartition;

const MAX_ROWS: usize = 100;

/// Lists the ranges with the most attempts first, since those are the ones that fail.
pub(super) fn in_flight_card(
    group: &GroupOverview,
    partitions: &BTreeMap<TopicPartition, Vec<InFlightRecords>>,
    now: Instant,
) -> Markup {
    let mut ranges = Vec::from_iter(partitions.iter().flat_map(|(name, all)| all.iter().map(move |it| (name, it))));
    ranges.sort_by_key(|(_, range)| -range.records.delivery_count);
    let total: i64 = ranges.iter().map(|(_, range)| range.records.count()).sum();
    let rows = html! {
        @for (name, range) in ranges.iter().take(MAX_ROWS) { (row(group, name, range, now)) }
        @if ranges.len() > MAX_ROWS {
            tr { td .muted colspan="6" { "and " (count(ranges.len() - MAX_ROWS, "more range")) ", with no more attempts" } }
        }
    };
    let content = table(&["Partition", "Offsets", "State", "Client", "#Attempts", "#Lock ends in"], rows);
    card("in-flight", "Records in flight", html! { span .muted { (count(total, "record")) } }, content)
}

fn row(group: &GroupOverview, name: &TopicPartition, range: &InFlightRecords, now: Instant) -> Markup {
    let InFlightRecords { records, lock } = range;
    let first = records.first_offset;
    let url = format!("{}/records?partition={}&from=offset&offset={first}", topic_url(&name.topic), name.partition);
    let state = match records.state {
        RecordState::Acquired => html! { "Acquired" },
        RecordState::Archiving => badge(Tone::Warning, "To the dead-letter topic"),
        _ => badge(Tone::Warning, "Waits for another attempt"),
    };
    // A holder need not be a member of the group, and is then shown by its member id.
    let holder = lock.as_ref().map(|(id, _)| {
        group.members.iter().find(|member| *member.id == **id).map_or(&**id, |member| &*member.client_id)
    });
    let seconds_left = lock.as_ref().map(|(_, deadline)| deadline.saturating_duration_since(now).as_secs());
    html! {
        tr {
            th { span .name { (name) } }
            td { a href=(url) { (number(first)) @if records.count() > 1 { " to " (number(records.last_offset)) } } }
            td { (state) }
            td { span .name { (holder.map_or("–".into(), escape_name)) } }
            td .number { (records.delivery_count) }
            td .number { (seconds_left.map_or("–".to_owned(), |seconds| format!("{seconds} s"))) }
        }
    }
}
