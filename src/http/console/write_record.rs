//! The form that writes a record, as text, as bytes or as data of a subject's schema.

use maud::{Markup, html};

use super::forms::{ApiCall, choice, constant, field, partition_field, when};
use crate::controller::TopicImage;
use crate::registry::records::Part;
use crate::registry::{Deleted, Registry, SubjectFilter, VersionSpec};

/// How many subjects the form suggests. Any other can be typed.
const MAX_SUGGESTED_SUBJECTS: usize = 200;
const AS_DATA: (&str, &str) = ("data", "JSON, as a schema");

pub(super) fn write_dialog(topic: &TopicImage, registry: Option<&Registry>) -> Markup {
    // Where the topic has a subject, its schema is the first choice.
    let formats = |part: Part, others: &[(&'static str, &'static str)]| {
        let mut formats = others.to_vec();
        match registry
            .map(|registry| registry.version(&part.subject(&topic.name), VersionSpec::Latest, Deleted::Hidden))
        {
            Some(Ok(_)) => formats.insert(0, AS_DATA),
            Some(Err(_)) => formats.push(AS_DATA),
            None => {}
        }
        formats
    };
    let value_formats = [("text", "Text or JSON"), ("base64", "Base64"), ("null", "Null, a tombstone")];
    let text_key = field("Key", html! { input name="records/0/key" placeholder="null" spellcheck="false"; });
    let fields = html! {
        .row {
            @if registry.is_some() {
                (choice("Key as", "key-format", &formats(Part::Key, &[("text", "Text")])))
            } @else {
                (text_key)
            }
            (field("Partition", partition_field(topic, "records/0/partition", "By its key", None)))
            (choice("Value as", "format", &formats(Part::Value, &value_formats)))
        }
        @if let Some(registry) = registry {
            (when("key-format=text", text_key))
            (when("key-format=data", data_fields(topic, Part::Key, "Key", 1)))
            (when("format=data", data_fields(topic, Part::Value, "Value", 7)))
            datalist #subjects {
                @for subject in registry.subjects(&SubjectFilter::all(), Deleted::Hidden).iter().take(MAX_SUGGESTED_SUBJECTS) {
                    option value=(subject) {}
                }
            }
        }
        (when("format=text", field("Value", html! {
            textarea name="records/0/value" data-as="text" rows="7" placeholder=(r#"{"id": 1}"#) spellcheck="false" {}
        })))
        (when("format=base64", field("Value", html! {
            textarea name="records/0/value_base64" data-as="word" rows="7" spellcheck="false" {}
        })))
        (when("format=null", constant("records/0/value", "null")))
        (field("Headers, one on each line", html! {
            textarea name="records/0/headers" data-as="pairs" rows="2" placeholder="trace-id=42" spellcheck="false" {}
        }))
    };
    let request = format!("POST /v1/topics/{}/records", topic.name);
    let call = ApiCall { request, label: "Write", done: "Written to partition {partition} at offset {offset}" };
    call.dialog("write", "Write a record", None, fields)
}

/// The JSON is sent as Base64, because the browser would round its large numbers if it parsed it.
fn data_fields(topic: &TopicImage, part: Part, label: &str, rows: u8) -> Markup {
    let path = |field: &str| format!("records/0/{}_{field}", part.name());
    html! {
        .row {
            (field(&format!("{label}'s subject"), html! {
                input name=(path("schema/subject")) value=(part.subject(&topic.name)) list="subjects" required
                    spellcheck="false";
            }))
            (field("Version", html! { input type="number" name=(path("schema/version")) min="1" placeholder="Latest"; }))
            (field("Protobuf message", html! {
                input name=(path("schema/message")) placeholder="The first" spellcheck="false";
            }))
        }
        (field(&format!("{label} as JSON"), html! {
            textarea name=(path("base64")) data-as="base64" rows=(rows) required spellcheck="false" {}
        }))
    }
}
