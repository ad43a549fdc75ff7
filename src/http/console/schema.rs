//! The page of one schema id, to which a record links, and the parts that all pages of the registry share.

use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;
use uuid::Uuid;

use super::components::{Tone, badge, card, heading, table};
use super::content::Content;
use super::format::{encoded, size, subject_url, version_url};
use super::layout::{Page, Section};
use super::list_view::ListView;
use super::text::escape_name;
use super::{ConsoleState, PageResult};
use crate::cluster::ControlError;
use crate::http::{ErrorResponse, schemas};
use crate::registry::records::SchemaChoice;
use crate::registry::schema::SchemaType;
use crate::registry::{Deleted, RegistryError, Schema, SubjectVersion};

pub(super) const TRAIL: [(&str, &str); 1] = [("Schemas", "/console/subjects")];
/// How much of a schema's text is shown.
const MAX_SHOWN_BYTES: usize = 128_000;

#[derive(Deserialize)]
pub(super) struct SchemaParams {
    id: Option<i32>,
    guid: Option<Uuid>,
    /// Names the context of the id.
    subject: Option<String>,
}

pub(super) async fn page(
    State(console): ConsoleState,
    Query(params): Query<SchemaParams>,
    view: ListView,
) -> PageResult {
    let registry = schemas::registry(&console.cluster).await?;
    let schema = match (params.id, params.guid) {
        (Some(id), None) => registry.schema_by_id(id, params.subject.as_deref())?,
        (None, Some(guid)) => registry.schema_by_guid(guid)?,
        _ => return Err(ControlError::Invalid("give one of id and guid".to_owned()).into()),
    };
    let versions = registry.versions_of_id(schema.id, Some(&format!(":{}:", schema.context)), Deleted::Included)?;
    let (shown, pager) = view.paged(&versions);
    let title = format!("Schema {}", schema.id);
    let content = html! {
        (heading(&TRAIL, &title, html! {}, html! {}))
        #schema .split.versions {
            (text_card(type_name(schema.content.schema_type), html! {}, &schema))
            .stack {
                (card("versions", "Registered as", html! {}, html! { (version_table(shown.iter().cloned())) (pager) }))
                (references(&schema))
            }
        }
    };
    Ok(Page::new(Section::Schemas, &title, content))
}

/// Links to the schema that a record was decoded with.
pub(super) fn link(schema: &SchemaChoice, subject: &str) -> Markup {
    let kind = type_name(schema.schema_type.unwrap_or_default());
    html! {
        @if let Some(id) = schema.id {
            a href={ "/console/schema?id=" (id) "&subject=" (encoded(subject)) } { (kind) ", id " (id) }
        }
        @if let Some(guid) = schema.guid { a href={ "/console/schema?guid=" (guid) } { (kind) ", by its GUID" } }
    }
}

pub(super) fn subject_link(subject: &str) -> Markup {
    html! { a .name href=(subject_url(subject)) { (escape_name(subject)) } }
}

pub(super) fn type_name(schema_type: SchemaType) -> &'static str {
    match schema_type {
        SchemaType::Avro => "Avro",
        SchemaType::Protobuf => "Protobuf",
        SchemaType::Json => "JSON Schema",
    }
}

pub(super) fn deleted_badge(is_deleted: bool) -> Markup {
    html! { @if is_deleted { (badge(Tone::Plain, "Deleted")) } }
}

pub(super) fn text_card(title: &str, badges: Markup, schema: &Schema) -> Markup {
    let text = &*schema.content.text;
    let content =
        if schema.content.schema_type == SchemaType::Protobuf { Content::Text(text) } else { Content::Json(text) };
    let beside = html! {
        (badges)
        @if text.len() > MAX_SHOWN_BYTES { (badge(Tone::Warning, format!("Cut short at {}", size(MAX_SHOWN_BYTES as f64)))) }
        span .muted.grow.number { "id " (schema.id) " · " (schema.guid) }
    };
    card("text", title, beside, html! { pre .schema { code { (content.full(MAX_SHOWN_BYTES)) } } })
}

/// Lists the versions that a schema refers to, or nothing if there are none.
pub(super) fn references(schema: &Schema) -> Markup {
    let rows = html! {
        @for reference in &schema.content.references {
            @let subject = schema.subject_of(reference);
            tr data-row {
                th { span .name { (escape_name(&reference.name)) } }
                td { a .name href=(version_url(&subject, reference.version)) { (escape_name(&subject)) } }
                td .number { (reference.version) }
            }
        }
    };
    html! {
        @if !schema.content.references.is_empty() {
            (card("references", "References", html! {}, table(&["Name", "Subject", "#Version"], rows)))
        }
    }
}

pub(super) fn version_table(versions: impl Iterator<Item = SubjectVersion>) -> Markup {
    let rows = html! {
        @for SubjectVersion { subject, version, deleted, .. } in versions {
            tr data-row {
                th { a .name href=(version_url(&subject, version)) { (escape_name(&subject)) } " " (deleted_badge(deleted)) }
                td .number { (version) }
            }
        }
    };
    table(&["Subject", "#Version"], rows)
}

impl From<RegistryError> for ErrorResponse {
    fn from(error: RegistryError) -> Self {
        let reason = error.to_string();
        if error.is_not_found() { ControlError::Unknown(reason) } else { ControlError::Failed(anyhow::anyhow!(reason)) }
            .into()
    }
}
