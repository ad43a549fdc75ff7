//! Forms that call the HTTP API. `bodyOf` in `console.js` turns their fields into JSON.

use maud::{Markup, html};

use crate::controller::TopicImage;

/// A topic with more partitions gets a number field instead of a drop-down list.
const MAX_LISTED_PARTITIONS: usize = 64;

/// A call to the HTTP API that a button or a dialog makes.
pub(super) struct ApiCall<'a> {
    /// The method and path, as in `POST /v1/topics`.
    pub request: String,
    /// The text on the button.
    pub label: &'a str,
    /// The message to show once the call has succeeded.
    pub done: &'a str,
}

impl ApiCall<'_> {
    /// Renders a button that makes the call at once, with an optional JSON body.
    pub fn button(&self, class: &str, body: Option<serde_json::Value>) -> Markup {
        html! {
            form data-api=(self.request) data-done=(self.done) data-body=[body.map(|body| body.to_string())] {
                button class=(class) { (self.label) }
            }
        }
    }

    /// Renders a dialog that asks for `fields` and then makes the call. On success it navigates to `then`, if given.
    pub fn dialog(&self, id: &str, title: &str, then: Option<&str>, fields: Markup) -> Markup {
        let destroys = self.request.starts_with("DELETE");
        html! {
            dialog id=(id) aria-label=(title) {
                form data-api=(self.request) data-done=(self.done) data-then=[then] autocomplete="off" {
                    h2 { (title) }
                    (fields)
                    p .error.sentence role="alert" {}
                    footer {
                        button .button type="button" data-close { "Cancel" }
                        button .button.primary[!destroys].destructive[destroys] { (self.label) }
                    }
                }
            }
        }
    }
}

/// Renders the button that opens a page's main dialog.
pub(super) fn dialog_button(dialog: &str, label: &str) -> Markup {
    html! { button .button.primary data-open=(dialog) data-key="n" { (label) } }
}

pub(super) fn field(label: &str, control: Markup) -> Markup {
    html! { label .field { span { (label) } (control) } }
}

/// Renders a drop-down list whose value decides which of the form's [`when`] sections are shown and sent.
pub(super) fn choice(label: &str, name: &str, options: &[(&str, &str)]) -> Markup {
    field(
        label,
        html! { select data-choice=(name) { @for (value, text) in options { option value=(value) { (text) } } } },
    )
}

/// Renders fields that apply only while a [`choice`] has some value. `condition` has the form `action=delay`.
pub(super) fn when(condition: &str, fields: Markup) -> Markup {
    html! { fieldset data-when=(condition) hidden disabled { (fields) } }
}

/// Renders a hidden field with a constant JSON value.
pub(super) fn constant(name: &str, json: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(json) data-as="json"; }
}

pub(super) fn partition_field(topic: &TopicImage, name: &str, blank: &str, chosen: Option<i32>) -> Markup {
    html! {
        @if topic.partitions.len() > MAX_LISTED_PARTITIONS {
            input type="number" name=(name) min="0" max=(topic.partitions.len() - 1) value=[chosen]
                placeholder=(blank) aria-label="Partition";
        } @else {
            select name=(name) data-as="number" aria-label="Partition" {
                option value="" { (blank) }
                @for (index, _) in topic.indexed_partitions() {
                    option value=(index) selected[chosen == Some(index)] { "Partition " (index) }
                }
            }
        }
    }
}
