//! The page of a topic's records: browsing, searching and the live tail.

use axum::extract::{Path, Query, State};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use maud::{Markup, html};
use serde::Deserialize;

use super::components::empty;
use super::decoding::Decoding;
use super::format::{count, number, time};
use super::forms::{dialog_button, partition_field, when};
use super::layout::{Page, Section};
use super::list_view::{ListView, unless_blank};
use super::record::{IN_LIST, LINE_LENGTH, body, content_of, transaction_badge};
use super::topic::{self, Tab};
use super::write_record::write_dialog;
use super::{ConsoleState, PageResult};
use crate::cluster::search::{FoundRecord, Search, SearchPage, SearchStart};
use crate::cluster::{ControlError, OffsetSpec};
use crate::controller::{self, TopicImage};
use crate::registry::records::Part;
use crate::replica::TxnOutcome;

const ROWS: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RecordsParams {
    #[serde(deserialize_with = "unless_blank")]
    partition: Option<i32>,
    from: StartFrom,
    #[serde(deserialize_with = "unless_blank")]
    offset: Option<i64>,
    /// In UTC.
    #[serde(deserialize_with = "unless_blank")]
    time: Option<DateTime>,
    contains: String,
    cursor: Option<String>,
    tail: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StartFrom {
    #[default]
    Newest,
    Oldest,
    Offset,
    Time,
}

pub(super) async fn page(
    State(console): ConsoleState,
    Path(name): Path<String>,
    Query(params): Query<RecordsParams>,
    view: ListView,
) -> PageResult {
    let (decoding, decoder) = Decoding::choose(&console.cluster, &name, &view).await;
    let found = console.cluster.query.search(&name, &params.search()?, decoder).await?;
    let stats = console.cluster.query.replica_stats().await;
    let topic = stats.topic(&name)?;
    let is_writable = !controller::is_internal(&name);
    let content = html! {
        (topic::header(topic, Tab::Records, html! { @if is_writable { (dialog_button("write", "Write a record")) } }))
        @if let Some(first) = found.offline.first() {
            p #partial .notice.warning {
                "This leaves out " (count(found.offline.len(), "partition"))
                " without a leader, starting with partition " (first) "."
            }
        }
        (decoding.notice())
        section #records .card {
            .toolbar { (query_form(topic, &params, &view)) (decoding.switch(&view)) (tail_switch(&params, &view)) }
            @if found.records.is_empty() { (empty_state(&params, &found)) } @else { (list(&name, &found.records)) }
            (pager_links(&params, &found, &view))
        }
        @if is_writable { (write_dialog(topic, console.cluster.registry.as_deref())) }
    };
    Ok(Page::new(Section::Topics, &format!("Records of {name}"), content).live_if(params.tail))
}

impl RecordsParams {
    fn search(&self) -> Result<Search, ControlError> {
        let backwards = self.is_backwards();
        let spec = match (self.from, self.offset, self.time) {
            _ if backwards => OffsetSpec::Latest,
            (StartFrom::Offset, Some(offset), _) => OffsetSpec::Offset(offset),
            (StartFrom::Time, _, Some(time)) => {
                let time =
                    Offset::UTC.to_timestamp(time).map_err(|error| ControlError::Invalid(format!("time: {error}")))?;
                OffsetSpec::Timestamp(time.as_millisecond().max(0))
            }
            _ => OffsetSpec::Earliest,
        };
        let from = match self.cursor.as_ref().filter(|_| !self.tail) {
            Some(cursor) => SearchStart::Cursor(cursor.parse()?),
            None => SearchStart::At(spec),
        };
        let contains = Some(self.contains.clone()).filter(|text| !text.is_empty());
        Ok(Search { partition: self.partition, from, backwards, contains, limit: ROWS })
    }

    fn is_backwards(&self) -> bool {
        self.tail || self.from == StartFrom::Newest
    }
}

fn query_form(topic: &TopicImage, params: &RecordsParams, view: &ListView) -> Markup {
    let starts = [
        (StartFrom::Newest, "", "Newest first"),
        (StartFrom::Oldest, "oldest", "Oldest first"),
        (StartFrom::Offset, "offset", "From an offset"),
        (StartFrom::Time, "time", "From a time (UTC)"),
    ];
    let hint = "Search keys, values and headers";
    html! {
        form #query role="search" autocomplete="off" {
            input type="search" name="contains" value=(params.contains) placeholder=(hint)
                aria-label=(hint) data-key="/";
            (partition_field(topic, "partition", "All partitions", params.partition))
            @if params.tail {
                input type="hidden" name="tail" value="true";
            } @else {
                select name="from" data-choice="from" aria-label="Start" {
                    @for (start, value, label) in starts {
                        option value=(value) selected[start == params.from] { (label) }
                    }
                }
                (when("from=offset", html! {
                    input type="number" name="offset" min="0" value=[params.offset] required
                        aria-label="Offset" placeholder="Offset";
                }))
                (when("from=time", html! {
                    input type="datetime-local" name="time" step="1" value=[params.time] required
                        aria-label="Time in UTC";
                }))
            }
            input type="hidden" name="show" value=(view.show);
            button .button { "Show" }
        }
    }
}

fn tail_switch(params: &RecordsParams, view: &ListView) -> Markup {
    let toggled =
        [("tail", if params.tail { "" } else { "true" }), ("from", ""), ("offset", ""), ("time", ""), ("cursor", "")];
    html! {
        a #tail .button.tailing[params.tail] href=(view.with(&toggled)) data-key="l" {
            i .dot {} @if params.tail { "Stop the tail" } @else { "Live tail" }
        }
    }
}

fn empty_state(params: &RecordsParams, found: &SearchPage) -> Markup {
    let (title, advice) = match params.contains.is_empty() {
        _ if params.tail => ("Waiting for records", "They show here as they are written."),
        _ if found.remaining > 0 => ("Nothing so far", "Each step looks through a part of the topic."),
        false => ("No record matches", "Keys, values and headers were searched, in any letter case."),
        true if params.cursor.is_none() && matches!(params.from, StartFrom::Newest | StartFrom::Oldest) => {
            ("No records yet", "Write one here, or produce from your application.")
        }
        true => ("No records from here on", "Start from an earlier offset or time."),
    };
    empty(title, html! { p { (advice) } })
}

fn pager_links(params: &RecordsParams, found: &SearchPage, view: &ListView) -> Markup {
    let label = match params.is_backwards() {
        _ if !params.contains.is_empty() => "Search further",
        true => "Older",
        false => "Newer",
    };
    html! {
        @if found.scanned + found.remaining > 0 || params.cursor.is_some() {
            nav .pager aria-label="Pages" {
                span .muted {
                    (count(found.records.len(), "record"))
                    @if !params.contains.is_empty() { " found in " (count(found.scanned, "offset")) }
                    @if found.remaining > 0 {
                        ", with " (number(found.remaining)) " to go"
                    } @else {
                        ", and that is all"
                    }
                }
                @if params.cursor.is_some() {
                    a .button href=(view.with(&[("cursor", "")])) data-key="[" { "Back to the start" }
                }
                @if found.remaining > 0 {
                    a .button href=(view.with(&[("cursor", &found.next.to_string()), ("tail", "")])) data-key="]" {
                        (label)
                    }
                }
            }
        }
    }
}

fn list(topic: &str, records: &[FoundRecord]) -> Markup {
    html! {
        .scroll { .records {
            .columns aria-hidden="true" {
                span .number { "Partition" } span .number { "Offset" }
                span { "Time (UTC)" } span { "Key" } span { "Value" }
            }
            @for found in records {
                @let record = found.record.as_record();
                details .record.aborted[found.transaction == Some(TxnOutcome::Aborted)]
                    id={ "record-" (found.partition) "-" (record.offset) } data-row {
                    summary .columns {
                        span .number { (found.partition) }
                        span .number { (record.offset) }
                        span .muted { (time(record.timestamp)) }
                        code .key { (content_of(found, Part::Key).line(LINE_LENGTH)) }
                        span .last {
                            code .value { (content_of(found, Part::Value).line(LINE_LENGTH)) }
                            (transaction_badge(found.transaction.filter(|fate| *fate != TxnOutcome::Committed)))
                        }
                    }
                    (body(topic, found, IN_LIST))
                }
            }
        } }
    }
}
