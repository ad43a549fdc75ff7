//! The page that compares two versions of a subject: the lines that differ, and whether each reads the other's data.

use std::fmt::Write;
use std::time::Duration;

use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;
use similar::{Change, ChangeTag, TextDiff};

use super::components::{Tone, badge, card, heading};
use super::content::indent_json;
use super::format::{clip, count, encoded, number, subject_url};
use super::layout::{Page, Section};
use super::schema::TRAIL;
use super::text::{escape_content, escape_name};
use super::{ConsoleState, PageResult};
use crate::http::schemas;
use crate::registry::schema::{Comparison, SchemaType};
use crate::registry::{Deleted, Registry, Schema, SubjectVersion, VersionSpec};
use crate::task::block_in_place;

/// How many equal lines are shown on each side of a change.
const CONTEXT_LINES: usize = 8;
const MAX_LINES: usize = 2000;
const LINE_LENGTH: usize = 1000;
const MAX_MESSAGES: usize = 10;
/// After this time the difference is still correct, but may not be the smallest.
const SEARCH_TIME: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
pub(super) struct DifferenceParams {
    subject: String,
    from: i32,
    to: i32,
}

pub(super) fn url(subject: &str, from: i32, to: i32) -> String {
    format!("/console/difference?subject={}&from={from}&to={to}", encoded(subject))
}

pub(super) async fn page(State(console): ConsoleState, Query(params): Query<DifferenceParams>) -> PageResult {
    let registry = schemas::registry(&console.cluster).await?;
    let DifferenceParams { subject, from, to } = &params;
    let version = |number| registry.version(subject, VersionSpec::Number(number), Deleted::Included);
    let (old, new) = (version(*from)?, version(*to)?);
    let title = format!("Version {from} to {to}");
    let (label, link) = (escape_name(subject), subject_url(subject));
    let content = block_in_place(|| {
        html! {
            (heading(&[TRAIL[0], (&label, &link)], &title, html! {}, form(&params)))
            (card("verdicts", "Compatibility", html! {}, html! {
                ul .verdicts { (verdict(&registry, &new, &old, true)) (verdict(&registry, &old, &new, false)) }
            }))
            (lines(&comparable_text(&old.schema), &comparable_text(&new.schema)))
        }
    });
    Ok(Page::new(Section::Schemas, &format!("{subject}: {title}"), content).live_if(false))
}

fn form(params: &DifferenceParams) -> Markup {
    html! {
        form #compared .actions role="search" {
            input type="hidden" name="subject" value=(params.subject);
            input type="number" name="from" min="1" max=(i32::MAX) value=(params.from) required aria-label="From version";
            span .muted { "to" }
            input type="number" name="to" min="1" max=(i32::MAX) value=(params.to) required aria-label="To version";
            button .button { "Compare" }
        }
    }
}

fn verdict(registry: &Registry, reader: &SubjectVersion, writer: &SubjectVersion, reader_is_new: bool) -> Markup {
    let messages = match (registry.parse(&reader.schema), registry.parse(&writer.schema)) {
        (Ok(reader), Ok(writer)) => reader.incompatibilities(&writer, Comparison { reader_is_new, lenient: false }),
        (Err(error), _) | (_, Err(error)) => vec![error.to_string()],
    };
    let (tone, verb) = if messages.is_empty() { (Tone::Good, "can") } else { (Tone::Warning, "cannot") };
    html! {
        li {
            (badge(tone, if reader_is_new { "Backward" } else { "Forward" }))
            " Version " (reader.version) " " (verb) " read the data of version " (writer.version) "."
            @for message in messages.iter().take(MAX_MESSAGES) { code { (escape_content(&clip(message, LINE_LENGTH))) } }
            @if messages.len() > MAX_MESSAGES { code { "and " (messages.len() - MAX_MESSAGES) " more" } }
        }
    }
}

/// Returns the schema in lines, followed by its references.
fn comparable_text(schema: &Schema) -> String {
    let content = &schema.content;
    let mut text = match content.schema_type {
        SchemaType::Protobuf => content.text.trim_end().to_owned(),
        SchemaType::Avro | SchemaType::Json => indent_json(&content.text),
    };
    text.push('\n');
    for reference in &content.references {
        let _ = writeln!(text, "// {} is version {} of {}", reference.name, reference.version, reference.subject);
    }
    text
}

fn lines(old: &str, new: &str) -> Markup {
    let difference = TextDiff::configure().timeout(SEARCH_TIME).diff_lines(old, new);
    let total = |tag| difference.iter_all_changes().filter(|change| change.tag() == tag).count();
    let (added, removed) = (total(ChangeTag::Insert), total(ChangeTag::Delete));
    let mut room = MAX_LINES;
    let mut groups = Vec::new();
    for group in difference.grouped_ops(CONTEXT_LINES) {
        let changes: Vec<_> =
            group.iter().flat_map(|operation| difference.iter_changes(operation)).take(room).collect();
        room -= changes.len();
        groups.extend((!changes.is_empty()).then_some(changes));
    }
    let beside = html! {
        @if room == 0 { (badge(Tone::Warning, format!("Cut short at {}", count(MAX_LINES, "line")))) }
        span .muted { (count(added, "line")) " added, " (number(removed)) " removed" }
    };
    let content = html! {
        @if groups.is_empty() {
            p .calm { "The two have the same text and references." }
        } @else {
            table .difference { @for group in &groups { tbody { @for change in group { (line(change)) } } } }
        }
    };
    card("difference", "Difference", beside, content)
}

fn line(change: &Change<&str>) -> Markup {
    let (tone, sign) = match change.tag() {
        ChangeTag::Equal => (Tone::Plain, ""),
        ChangeTag::Delete => (Tone::Bad, "−"),
        ChangeTag::Insert => (Tone::Good, "+"),
    };
    html! {
        tr .(tone) {
            @for index in [change.old_index(), change.new_index()] { td .number { @if let Some(index) = index { (index + 1) } } }
            td { (sign) }
            td { (escape_content(&clip(change.value().trim_end_matches('\n'), LINE_LENGTH))) }
        }
    }
}
