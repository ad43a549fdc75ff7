//! `incompatible-schema`: the schema registry has refused a subject's new version.

use super::text::truncate_name;
use super::{Finding, FindingKind, FindingStore};
use crate::config::{check_topic_name, printable};

/// A reason can quote a whole schema.
const MAX_REASON_BYTES: usize = 500;

pub(super) fn report(store: &mut FindingStore, subject: &str, level: &str, earlier_version: i32, reason: &str) {
    let subject = truncate_name(subject);
    let reason = printable(&reason[..reason.floor_char_boundary(MAX_REASON_BYTES)]);
    let message = format!(
        "The registry refused a new schema for the subject {subject:?}, since it is not {level} compatible with version \
         {earlier_version}: {reason}."
    );
    let remedy =
        "Change the schema so that it meets the level, write to a new topic, or set another level for the subject.";
    let finding = Finding::new(FindingKind::IncompatibleSchema, message, remedy);
    // By default, serializers name a subject after its topic.
    let topic = subject.strip_suffix("-value").or_else(|| subject.strip_suffix("-key"));
    match topic.filter(|topic| check_topic_name(topic).is_ok()) {
        Some(topic) => store.report(subject, finding.with_topic(topic)),
        None => store.report(subject, finding),
    }
}
