//! The page of one subject: one of its versions in full, and the list of all.

use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;

use super::components::{card, heading, stat, table, topic_link};
use super::format::{count, number, version_url};
use super::layout::{Page, Section};
use super::list_view::{ListView, unless_blank};
use super::schema::{self, TRAIL, deleted_badge, type_name};
use super::{ConsoleState, PageResult, difference};
use crate::http::schemas;
use crate::registry::{Deleted, Registry, SubjectVersion, VersionSpec};

const MAX_REFERRERS: usize = 50;

#[derive(Deserialize)]
pub(super) struct SubjectParams {
    name: String,
    /// The default is the latest.
    #[serde(default, deserialize_with = "unless_blank")]
    version: Option<i32>,
}

pub(super) async fn page(
    State(console): ConsoleState,
    Query(params): Query<SubjectParams>,
    view: ListView,
) -> PageResult {
    let registry = schemas::registry(&console.cluster).await?;
    let name = &params.name;
    let numbers = registry.versions(name, Deleted::Included)?;
    let live = registry.versions(name, Deleted::Hidden).unwrap_or_default();
    let chosen = params.version.or(live.last().or(numbers.last()).copied());
    let shown = registry.version(name, chosen.map_or(VersionSpec::Latest, VersionSpec::Number), Deleted::Included)?;
    let topic = name.strip_suffix("-value").or(name.strip_suffix("-key"));
    let topic = topic.filter(|topic| console.cluster.metadata.image().topic(topic).is_some());
    let content = html! {
        (heading(&TRAIL, name, deleted_badge(live.is_empty()), html! {}))
        dl #figures .stats {
            (stat("Type", type_name(shown.schema.content.schema_type), html! {
                @if let Some(topic) = topic { "for the topic " (topic_link(topic)) } @else { "no topic has its name" }
            }))
            (stat("Versions", number(live.len()), format!("{} deleted", number(numbers.len().saturating_sub(live.len())))))
            (stat("Compatibility", registry.compatibility_level(name).to_string().replace('_', " "), "for the next version"))
            (stat("Mode", registry.effective_mode(name).to_string().replace('_', " "), "of the subject"))
        }
        #subject .split.versions {
            (schema::text_card(&format!("Version {}", shown.version), deleted_badge(shown.deleted), &shown.schema))
            .stack {
                (versions(&registry, &shown, &numbers, &view))
                (schema::references(&shown.schema))
                (referrers(&registry, &shown))
            }
        }
    };
    Ok(Page::new(Section::Schemas, name, content))
}

/// Lists the versions, newest first, each with a link to what it changed.
fn versions(registry: &Registry, shown: &SubjectVersion, numbers: &[i32], view: &ListView) -> Markup {
    let subject = &shown.subject;
    let with_previous: Vec<_> = (0..numbers.len()).rev().map(|at| (numbers[at], numbers[..at].last())).collect();
    let (listed, pager) = view.paged(&with_previous);
    let rows = html! {
        @for (number, previous) in listed {
            @if let Ok(version) = registry.version(subject, VersionSpec::Number(*number), Deleted::Included) {
                tr id={ "version-" (number) } data-row aria-current=[(*number == shown.version).then_some("true")] {
                    th { a href=(version_url(subject, *number)) { "Version " (number) } " " (deleted_badge(version.deleted)) }
                    td .number { (version.schema.id) }
                    td .number {
                        @if let Some(previous) = previous {
                            a href=(difference::url(subject, **previous, *number)) { "Compare with " (previous) }
                        }
                    }
                }
            }
        }
    };
    card("versions", "Versions", html! {}, html! { (table(&["Version", "#Id", ""], rows)) (pager) })
}

/// Lists the live versions that refer to this one, or nothing if there are none.
fn referrers(registry: &Registry, version: &SubjectVersion) -> Markup {
    let ids = registry.referenced_by(version);
    let versions = ids.iter().flat_map(|id| registry.versions_of_id(*id, Some(&version.subject), Deleted::Hidden));
    html! {
        @if !ids.is_empty() {
            @let tally = html! { span .muted { (count(ids.len(), "schema")) } };
            (card("referrers", "Referred to by", tally, schema::version_table(versions.flatten().take(MAX_REFERRERS))))
        }
    }
}
