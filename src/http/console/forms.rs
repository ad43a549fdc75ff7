//! Forms that call the API. The script turns their fields into JSON: see `bodyOf` there.

use maud::{Markup, html};

/// A call of the API, as in `POST /v1/topics`.
pub(super) struct Call<'a> {
    pub request: String,
    /// On its button.
    pub label: &'a str,
    /// Said when it has succeeded.
    pub done: &'a str,
}

impl Call<'_> {
    /// A button that makes the call at once, with a body of JSON.
    pub fn button(&self, class: &str, body: Option<serde_json::Value>) -> Markup {
        html! {
            form data-api=(self.request) data-done=(self.done) data-body=[body.map(|body| body.to_string())] {
                button class=(class) { (self.label) }
            }
        }
    }

    /// A dialog that asks for `fields` first. It may go on to another page.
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

/// The button that opens a page's main dialog.
pub(super) fn opener(dialog: &str, label: &str) -> Markup {
    html! { button .button.primary data-open=(dialog) data-key="n" { (label) } }
}

pub(super) fn field(label: &str, control: Markup) -> Markup {
    html! { label .field { span { (label) } (control) } }
}

/// A list whose choice decides which of the form's [`when`] parts count.
pub(super) fn choice(label: &str, name: &str, options: &[(&str, &str)]) -> Markup {
    field(
        label,
        html! { select data-choice=(name) { @for (value, text) in options { option value=(value) { (text) } } } },
    )
}

/// `condition` is as in `action=delay`.
pub(super) fn when(condition: &str, fields: Markup) -> Markup {
    html! { fieldset data-when=(condition) hidden disabled { (fields) } }
}

/// A field that the user does not see, with its value in JSON.
pub(super) fn constant(name: &str, json: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(json) data-as="json"; }
}
