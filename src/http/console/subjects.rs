//! The list of the schema registry's subjects.

use std::sync::Arc;

use axum::extract::State;
use maud::{Markup, html};

use super::components::{empty, heading, table};
use super::format::number;
use super::layout::{Page, Section};
use super::list_view::ListView;
use super::schema::{subject_link, type_name};
use super::{ConsoleState, PageResult};
use crate::http::schemas;
use crate::registry::{Deleted, Registry, SubjectFilter, VersionSpec};

pub(super) async fn page(State(console): ConsoleState, view: ListView) -> PageResult {
    if console.cluster.registry.is_none() {
        return Ok(Page::new(Section::Schemas, "Schemas", no_registry()));
    }
    let registry = schemas::registry(&console.cluster).await?;
    let deleted = if view.show == "deleted" { Deleted::Only } else { Deleted::Hidden };
    let mut subjects = registry.subjects(&SubjectFilter::all(), deleted);
    subjects.retain(|subject| view.matches_filter(subject));
    let (shown, pager) = view.paged(&subjects);
    let content = html! {
        (heading(&[], "Schemas", html! { span .tally { (number(subjects.len())) } }, html! {}))
        section #subjects .card {
            (view.toolbar("Filter subjects", &[("", "Live"), ("deleted", "Deleted")]))
            @if !subjects.is_empty() {
                (list(&registry, shown, deleted))
                (pager)
            } @else if view.is_filtered() {
                (empty("No subject matches", html! { p { "Try a shorter filter." } }))
            } @else if deleted == Deleted::Only {
                (empty("No deleted subjects", html! { p { "One is listed here until it is deleted permanently." } }))
            } @else {
                (empty("No subjects yet", html! { p { "A serializer registers its schema with its first record." } }))
            }
        }
    };
    Ok(Page::new(Section::Schemas, "Schemas", content))
}

fn no_registry() -> Markup {
    html! {
        (heading(&[], "Schemas", html! {}, html! {}))
        section #subjects .card {
            (empty("No schema registry", html! {
                p { "Start Ottla with " code { "--registry" } " to keep schemas, and to read their records as JSON." }
            }))
        }
    }
}

fn list(registry: &Registry, subjects: &[Arc<str>], deleted: Deleted) -> Markup {
    let row = |subject: &str| {
        let versions = registry.versions(subject, deleted).ok()?;
        let latest = registry.version(subject, VersionSpec::Number(*versions.last()?), Deleted::Included).ok()?;
        Some(html! {
            tr id={ "subject-" (subject) } data-row {
                th { (subject_link(subject)) }
                td { (type_name(latest.schema.content.schema_type)) }
                td { (registry.compatibility_level(subject)) }
                td .number { (number(versions.len())) }
                td .number { (latest.version) }
                td .number { (latest.schema.id) }
            }
        })
    };
    let rows = html! { @for row in subjects.iter().filter_map(|subject| row(subject)) { (row) } };
    table(&["Subject", "Type", "Compatibility", "#Versions", "#Latest", "#Its id"], rows)
}
