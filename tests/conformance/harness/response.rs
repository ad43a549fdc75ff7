//! Normalizes a response into the form in which it is recorded and compared.

use super::codec::Codec;
use super::names::Names;
use super::value::Value;
use super::{batch, layout, order};
use crate::release::KafkaVersion;

/// Decodes record sets, removes other scenarios' items, and sorts unordered lists. Ids stay unchanged, so that later
/// steps can use them.
pub fn normalize(api: &str, release: KafkaVersion, response: &mut Value, names: &mut Names) {
    response.each_field(&mut |field, value| match value {
        Value::Bytes(bytes) if field == "records" => *value = batch::read_all(bytes),
        // The length of the metadata log depends on everything that the cluster has done.
        Value::Int(1..) if api == "DescribeQuorum" && matches!(field, "high_watermark" | "log_end_offset") => {
            *value = Value::word("some");
        }
        // Ottla's documentation is in its own words. Null and empty text are still compared.
        Value::Bytes(text) if field == "documentation" && !text.is_empty() => *value = Value::word("some"),
        Value::List(items) => items.retain(|item| !belongs_to_another_scenario(item, names)),
        _ => {}
    });
    hide_random_controller(response);
    names.learn(api, response);
    order::sort(api, release, response, names);
}

pub fn to_recorded_form(response: &Value, only: &[String], names: &mut Names) -> Value {
    let mut response = response.clone();
    if let Value::Struct(fields) = &mut response {
        fields.retain(|(name, value)| name != "throttle_time_ms" || *value != Value::Int(0));
    }
    response.each_field(&mut |field, value| {
        let embedded = match field {
            "metadata" | "member_metadata" => read_embedded("ConsumerProtocolSubscription", value),
            "assignment" | "member_assignment" => read_embedded("ConsumerProtocolAssignment", value),
            _ => None,
        };
        if let Some(message) = embedded {
            *value = message;
        }
    });
    if !only.is_empty() {
        response.keep_only(only);
    }
    names.rename(&mut response);
    response
}

/// Hides the controller id, because Kafka reports a random live broker as the controller.
fn hide_random_controller(response: &mut Value) {
    let brokers = response.get("brokers").map_or(&[][..], Value::items);
    let live: Vec<_> =
        brokers.iter().filter_map(|broker| broker.get("node_id").or(broker.get("broker_id")).cloned()).collect();
    if live.len() > 1 {
        response.each_field(&mut |field, value| {
            if field == "controller_id" && live.contains(value) {
                *value = Value::word("one_of_them");
            }
        });
    }
}

/// Whether a list item belongs to another scenario. On a shared Kafka, listings include the topics and groups of the
/// scenarios that run at the same time.
fn belongs_to_another_scenario(item: &Value, names: &Names) -> bool {
    let mut own_names =
        ["name", "group_id", "resource_name", "transactional_id"].iter().filter_map(|name| item.get(name));
    own_names.any(|name| matches!(name, Value::Bytes(name) if names.is_foreign(name)))
}

/// Decodes bytes that are exactly one message of the embedded consumer protocol, so that the trace shows its fields.
fn read_embedded(message: &str, value: &Value) -> Option<Value> {
    let Value::Bytes(bytes) = value else { return None };
    let (version, mut rest) = bytes.split_first_chunk().map(|(version, rest)| (i16::from_be_bytes(*version), rest))?;
    let layout = layout::message(message).ok().filter(|layout| layout.versions.contains(&version))?;
    let Ok(Value::Struct(mut fields)) = (Codec { version, flexible: false }).read_struct(layout, &mut rest) else {
        return None;
    };
    fields.insert(0, ("version".to_owned(), Value::Int(version.into())));
    rest.is_empty().then_some(Value::Struct(fields))
}
