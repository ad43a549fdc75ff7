//! Renders one record in full, either on its own page or in an expanded row of a list.

use axum::extract::{Path, State};
use maud::{Markup, html};

use super::components::{Tone, badge, heading};
use super::content::Content;
use super::decoding::Decoding;
use super::format::{number, size, time, topic_url};
use super::layout::{Page, Section};
use super::list_view::ListView;
use super::text::{escape_name, sentence};
use super::{ConsoleState, PageResult, schema};
use crate::cluster::search::FoundRecord;
use crate::http::RecordPath;
use crate::registry::records::{Decoded, Part};
use crate::replica::TxnOutcome;

pub(super) const LINE_LENGTH: usize = 160;
/// How much of a record is shown in a list, and on its own page.
pub(super) const IN_LIST: DisplayLimits = DisplayLimits { bytes: 2000, headers: 20, header_length: LINE_LENGTH };
const ON_OWN_PAGE: DisplayLimits = DisplayLimits { bytes: 64_000, headers: 200, header_length: 2000 };

#[derive(Clone, Copy)]
pub(super) struct DisplayLimits {
    bytes: usize,
    headers: usize,
    header_length: usize,
}

pub(super) async fn page(State(console): ConsoleState, Path(path): Path<RecordPath>, view: ListView) -> PageResult {
    let RecordPath { topic, partition, offset } = &path;
    let (decoding, decoder) = Decoding::choose(&console.cluster, topic, &view).await;
    let found = console.cluster.query.record(topic, *partition, *offset, decoder).await?;
    let title = format!("Partition {partition}, offset {offset}");
    let records = format!("{}/records", topic_url(topic));
    let context = html! {
        (decoding.switch(&view))
        a .button href={ (records) "?partition=" (partition) "&from=offset&offset=" (offset) } { "Browse from here" }
    };
    let trail = [("Topics", "/console/topics"), (topic, &records)];
    let content = html! {
        (heading(&trail, &title, transaction_badge(found.transaction), context))
        (decoding.notice())
        section #record .card { (body(topic, &found, ON_OWN_PAGE)) }
    };
    Ok(Page::new(Section::Topics, &format!("{topic}: {title}"), content).live_if(false))
}

pub(super) fn transaction_badge(transaction: Option<TxnOutcome>) -> Markup {
    match transaction {
        None => html! {},
        Some(TxnOutcome::Committed) => badge(Tone::Good, "Committed"),
        Some(TxnOutcome::Aborted) => badge(Tone::Bad, "Aborted"),
        Some(TxnOutcome::Open) => badge(Tone::Warning, "Open transaction"),
    }
}

/// Returns a key or a value as its data if it was decoded, and otherwise as its bytes.
pub(super) fn content_of(found: &FoundRecord, part: Part) -> Content<'_> {
    found.decoded.json(part).map_or_else(|| Content::of(part.of(&found.record.as_record())), Content::Json)
}

pub(super) fn body(topic: &str, found: &FoundRecord, limits: DisplayLimits) -> Markup {
    let record = found.record.as_record();
    let partition = found.partition;
    let route = format!("/v1/topics/{topic}/partitions/{partition}/records/{}", record.offset);
    let file = format!("{topic}-{partition}-{}", record.offset);
    let headers = record.headers().count();
    let is_decoded = Part::BOTH.into_iter().any(|part| found.decoded.json(part).is_some());
    html! {
        .contents {
            @for (title, part) in [("Key", Part::Key), ("Value", Part::Value)] {
                @let (name, content) = (part.name(), content_of(found, part));
                header {
                    h3 { (title) }
                    @if let Some(bytes) = part.of(&record) {
                        @if let Some(Decoded::Data { schema, .. }) = found.decoded.part(part) {
                            span .muted {
                                (schema::link(schema, &part.subject(topic)))
                                @if let Some(message) = &schema.message { ", " (escape_name(message)) }
                                ", " (size(bytes.len() as f64))
                            }
                        } @else {
                            span .muted { (content.kind()) ", " (size(bytes.len() as f64)) }
                        }
                        @if found.decoded.json(part).map_or(bytes.len(), str::len) > limits.bytes {
                            (badge(Tone::Warning, format!("Cut short at {}", size(limits.bytes as f64))))
                        }
                        a href={ (route) "/" (name) } download={ (file) "." (name) } { "Download the " (name) }
                    }
                }
                @if let Some(Decoded::Failed(reason)) = found.decoded.part(part) {
                    p .notice.warning.sentence { "Shown as bytes, since " (sentence(reason)) }
                }
                pre .(name) { code { (content.full(limits.bytes)) } }
            }
            @if headers > 0 {
                header {
                    h3 { "Headers" }
                    @if headers > limits.headers {
                        (badge(Tone::Warning, format!("{} of {}", limits.headers, number(headers))))
                    }
                }
                dl .headers {
                    @for (name, value) in record.headers().take(limits.headers) {
                        dt { code { (Content::of(Some(name)).line(LINE_LENGTH)) } }
                        dd { code { (Content::of(value).line(limits.header_length)) } }
                    }
                }
            }
            footer {
                span .muted { "Timestamp " (record.timestamp) " · " (time(record.timestamp)) " UTC" }
                a href={ (topic_url(topic)) "/records/" (partition) "/" (record.offset) } { "Link to this record" }
                a href={ (route) @if is_decoded { "?decode=true" } } download={ (file) ".json" } { "Download it all as JSON" }
            }
        }
    }
}
