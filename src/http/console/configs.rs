//! A topic's configs, with those that were set on it first.

use axum::extract::{Path, State};
use maud::{Markup, html};
use serde_json::json;

use super::format::clip;
use super::forms::{Call, field, opener};
use super::layout::{Page, Section};
use super::parts::{Tone, badge, empty, table};
use super::text::visible;
use super::topic::{self, Tab};
use super::view::View;
use super::{Answer, Shared};
use crate::http::topics::{Config, Setter};

const VALUE_LENGTH: usize = 500;

pub(super) async fn page(State(console): Shared, Path(name): Path<String>, view: View) -> Answer {
    let census = console.nodes.census().await;
    let entries = console.nodes.topic_configs(&name)?.into_iter();
    let mut configs: Vec<_> = entries.filter(|entry| view.admits(&entry.name)).map(Config::from).collect();
    configs.sort_by_key(|config| config.source);
    let request = format!("POST /v1/topics/{name}/configs");
    let rows = html! { @for config in &configs { (row(config, &request)) } };
    let lines = html! {
        textarea name="configs" data-as="map" rows="4" required placeholder="retention.ms=3600000" spellcheck="false" {}
    };
    let save = Call { request, label: "Save", done: "Saved" };
    let content = html! {
        (topic::header(census.topic(&name)?, Tab::Configs, opener("configure", "Set configs")))
        section #configs .card {
            (view.toolbar("Filter configs", &[]))
            @if configs.is_empty() {
                (empty("No config matches", html! { p { "Try a shorter filter." } }))
            } @else {
                (table(&["Config", "Value", "Set by", ""], rows))
            }
        }
        (save.dialog("configure", "Set configs", None, field("One on each line", lines)))
    };
    Ok(Page::new(Section::Topics, &format!("Configs of {name}"), content))
}

fn row(Config { name, value, source }: &Config, request: &str) -> Markup {
    let value = value.as_deref().unwrap_or_default();
    let reset = Call { request: request.to_owned(), label: "Reset", done: &format!("{name} has its default again") };
    html! {
        tr id={ "config-" (name) } data-row {
            th { code { (name) } }
            td .wrap { @if value.is_empty() { span .muted { "–" } } @else { code { (visible(&clip(value, VALUE_LENGTH))) } } }
            td {
                @match source {
                    Setter::Topic => (badge(Tone::Note, "This topic")),
                    Setter::Broker => (badge(Tone::Plain, "The broker")),
                    Setter::Default => span .muted { "Default" },
                }
            }
            td {
                .actions {
                    @if *source == Setter::Topic {
                        (reset.button("button small", Some(json!({"configs": {name: null}}))))
                    }
                    button .button.small data-open="configure" data-fill={ (name) "=" (value) }
                        aria-label={ "Edit " (name) } { "Edit" }
                }
            }
        }
    }
}
