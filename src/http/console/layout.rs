//! The layout around every page: the HTML head, the navigation and the list of keyboard shortcuts.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::PATH;
use super::components::empty;
use super::text::{escape_name, sentence};

const KEYS: [(&str, &str); 10] = [
    ("1 2 3 4 5", "Overview, topics, groups, faults, schemas"),
    ("/", "Filter or search"),
    ("j k", "Next and previous row"),
    ("Enter", "Open the row"),
    ("[ ]", "Previous and next page"),
    ("n", "New topic, record, config or fault"),
    ("l", "Live tail"),
    ("p", "Pause or resume live updates"),
    ("t", "Light or dark"),
    ("?", "This list"),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Overview,
    Topics,
    Groups,
    Faults,
    Schemas,
}

pub(super) struct Page {
    section: Option<Section>,
    title: String,
    /// Whether the script keeps refreshing the page.
    is_live: bool,
    content: Markup,
}

impl Page {
    pub fn new(section: Section, title: &str, content: Markup) -> Self {
        Self { section: Some(section), title: escape_name(title), is_live: true, content }
    }

    pub fn live_if(self, is_live: bool) -> Self {
        Self { is_live, ..self }
    }

    /// The page for an error response. It keeps refreshing if the cause may be temporary, so that a link to a topic
    /// that does not exist yet starts to work by itself.
    pub fn error(status: StatusCode, reason: &str) -> Self {
        let (title, is_live) = match status {
            StatusCode::NOT_FOUND => ("Not found", true),
            StatusCode::SERVICE_UNAVAILABLE => ("Unavailable", true),
            StatusCode::BAD_REQUEST => ("This request cannot be read", false),
            StatusCode::INTERNAL_SERVER_ERROR => ("That failed", true),
            _ => ("Refused", false),
        };
        let content = html! {
            section #refusal .card {
                (empty(title, html! {
                    p .sentence { (sentence(reason)) }
                    @if status == StatusCode::SERVICE_UNAVAILABLE {
                        a .button href="/console/faults" { "See the brokers" }
                    } @else {
                        a .button href=(PATH) { "Go to the overview" }
                    }
                }))
            }
        };
        Self { section: None, title: title.to_owned(), is_live, content }
    }

    /// The page that asks for the token. Its field has no name, so even without the script the token cannot end up in a
    /// URL.
    pub fn sign_in() -> Self {
        let content = html! {
            form #sign-in .card.sign-in {
                h1 { "This cluster needs its token" }
                p .muted {
                    "Open the console link of its start-up message, or enter the " code { "OTTLA_HTTP_TOKEN" }
                    " that it was started with. This tab keeps the token until you close it."
                }
                label .field { span { "Token" } input #token type="password" autocomplete="off" required autofocus; }
                p .error role="alert" {}
                button .button.primary { "Sign in" }
            }
        };
        Self { section: None, title: "Sign in".to_owned(), is_live: false, content }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Ottla" }
                    link rel="icon" href="/console/icon.svg";
                    link rel="stylesheet" href="/console/console.css";
                    script src="/console/console.js" {}
                }
                body {
                    a .skip href="#main" { "Skip to the content" }
                    (sidebar(self.section))
                    #offline .notice.bad role="alert" hidden {
                        "Ottla does not answer. This page is as it was last seen."
                    }
                    main #main data-live[self.is_live] { (self.content) }
                    #toast role="status" {}
                    (keys())
                }
            }
        }
        .into_response()
    }
}

fn sidebar(current: Option<Section>) -> Markup {
    let sections = [
        (Section::Overview, "Overview", PATH, "M2 8h3l2-5 2.5 10L11 8h3"),
        (Section::Topics, "Topics", "/console/topics", "M2.5 4h11M2.5 8h7M2.5 12h9"),
        (Section::Groups, "Groups", "/console/groups", "M8 2.5v4M3 13.5v-4a3 3 0 0 1 3-3h4a3 3 0 0 1 3 3v4M8 6.5v7"),
        (Section::Faults, "Faults", "/console/faults", "M9 1.5 3.5 9H8l-1 5.5L12.5 7H8z"),
        (
            Section::Schemas,
            "Schemas",
            "/console/subjects",
            "M6 2.5H4.5v4L3 8l1.5 1.5v4H6M10 2.5h1.5v4L13 8l-1.5 1.5v4H10",
        ),
    ];
    html! {
        aside .sidebar {
            a .brand href=(PATH) {
                img src="/console/icon.svg" alt="" width="28" height="28";
                strong { "Ottla" }
                small { (env!("CARGO_PKG_VERSION")) }
            }
            nav #sections aria-label="Sections" {
                @for (key, (section, name, path, icon)) in (1..).zip(sections) {
                    a href=(path) data-key=(key) aria-current=[(current == Some(section)).then_some("page")] {
                        svg .icon viewBox="0 0 16 16" aria-hidden="true" { path d=(icon) {} }
                        span { (name) }
                        kbd aria-hidden="true" { (key) }
                    }
                }
            }
            footer {
                button #pause data-key="p" aria-pressed="false" {
                    i .dot {} span { "Live" } kbd aria-hidden="true" { "p" }
                }
                button #theme data-key="t" { span { "Theme" } kbd aria-hidden="true" { "t" } }
                button data-open="keys" data-key="?" { span { "Keys" } kbd aria-hidden="true" { "?" } }
            }
        }
    }
}

fn keys() -> Markup {
    html! {
        dialog #keys aria-label="Keys" {
            form method="dialog" {
                h2 { "Keys" }
                dl .keys {
                    @for (keys, meaning) in KEYS {
                        dt { @for key in keys.split(' ') { kbd { (key) } } }
                        dd { (meaning) }
                    }
                }
                footer { button .button { "Close" } }
            }
        }
    }
}
