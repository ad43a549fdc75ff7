//! The registry's errors, with Confluent's codes. Clients' own tests match the messages too.

use std::fmt::Display;

use serde::Serialize;

use super::TopicError;
use super::compatibility::Incompatibility;

/// It serializes as the body of an error response.
#[derive(Debug, Serialize, thiserror::Error)]
#[error("{message}")]
pub(crate) struct RegistryError {
    /// An HTTP status, or a status followed by two more digits.
    #[serde(rename = "error_code")]
    pub code: u32,
    pub message: String,
    /// Why a new version was refused, if that is the error.
    #[serde(skip)]
    pub(super) incompatibility: Option<Box<Incompatibility>>,
}

impl RegistryError {
    pub(super) const INVALID_SCHEMA: u32 = 42201;

    pub(super) fn new(code: u32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), incompatibility: None }
    }

    pub fn status(&self) -> u16 {
        (if self.code > 999 { self.code / 100 } else { self.code }) as u16
    }

    pub fn is_not_found(&self) -> bool {
        self.status() == 404
    }

    pub(super) fn no_route() -> Self {
        Self::new(404, "HTTP 404 Not Found")
    }

    pub(super) fn subject_not_found(subject: &str) -> Self {
        Self::new(40401, format!("Subject '{subject}' not found."))
    }

    pub(super) fn version_not_found(version: impl Display) -> Self {
        Self::new(40402, format!("Version {version} not found."))
    }

    pub(super) fn id_not_found(id: impl Display) -> Self {
        Self::new(40403, format!("Schema {id} not found"))
    }

    pub(super) fn schema_not_found() -> Self {
        Self::new(40403, "Schema not found")
    }

    pub(super) fn subject_soft_deleted(subject: &str) -> Self {
        Self::new(40404, format!("Subject '{subject}' was soft deleted.Set permanent=true to delete permanently"))
    }

    pub(super) fn subject_not_soft_deleted(subject: &str) -> Self {
        Self::new(40405, format!("Subject '{subject}' was not deleted first before being permanently deleted"))
    }

    pub(super) fn version_soft_deleted(subject: &str, version: i32) -> Self {
        let remedy = "Set permanent=true to delete permanently";
        Self::new(40406, format!("Subject '{subject}' Version {version} was soft deleted.{remedy}"))
    }

    pub(super) fn version_not_soft_deleted(subject: &str, version: i32) -> Self {
        let problem = "was not deleted first before being permanently deleted";
        Self::new(40407, format!("Subject '{subject}' Version {version} {problem}"))
    }

    pub(super) fn no_subject_config(subject: &str) -> Self {
        Self::new(40408, format!("Subject '{subject}' does not have subject-level compatibility configured"))
    }

    pub(super) fn no_subject_mode(subject: &str) -> Self {
        Self::new(40409, format!("Subject '{subject}' does not have subject-level mode configured"))
    }

    pub(super) fn incompatible(subject: &str, incompatibility: Incompatibility) -> Self {
        let details = incompatibility.messages().join(", ");
        let message = format!(
            "Schema being registered is incompatible with an earlier schema for subject \"{subject}\", details: [{details}]"
        );
        Self { code: 409, message, incompatibility: Some(Box::new(incompatibility)) }
    }

    pub(super) fn invalid_schema(details: impl Display) -> Self {
        Self::new(Self::INVALID_SCHEMA, format!("Invalid schema, details: {details}"))
    }

    pub(super) fn empty_schema() -> Self {
        Self::new(Self::INVALID_SCHEMA, "Empty schema")
    }

    pub(super) fn invalid_version(text: &str) -> Self {
        let allowed = "Allowed values are between [1, 2^31-1] and the string \"latest\"";
        Self::new(42202, format!("The specified version '{text}' is not a valid version id. {allowed}"))
    }

    pub(super) fn invalid_compatibility_level() -> Self {
        let levels = "none, backward, forward, full, backward_transitive, forward_transitive, and full_transitive";
        Self::new(42203, format!("Invalid compatibility level. Valid values are {levels}"))
    }

    pub(super) fn invalid_mode() -> Self {
        Self::new(42204, "Invalid mode. Valid values are READWRITE, READONLY, READONLY_OVERRIDE and IMPORT.")
    }

    pub(super) fn not_permitted(message: impl Into<String>) -> Self {
        Self::new(42205, message)
    }

    pub(super) fn reference_exists(subject: &str, version: i32) -> Self {
        let key = format!("{{magic=1,keytype=SCHEMA,subject={subject},version={version}}}");
        Self::new(42206, format!("One or more references exist to the schema {key}."))
    }

    pub(super) fn invalid_subject(subject: &str, reason: &str) -> Self {
        Self::new(42208, format!("The specified subject '{}' is not valid: {reason}.", subject.escape_debug()))
    }

    pub(super) fn too_large(what: &str, limit: usize) -> Self {
        Self::new(42209, format!("The {what} is too large: the limit is {limit} bytes"))
    }

    pub(super) fn invalid_rule_set(message: impl Into<String>) -> Self {
        Self::new(42210, message)
    }

    pub(super) fn context_not_empty(context: &str) -> Self {
        Self::new(42211, format!("The specified context '{context}' is not empty."))
    }

    pub(super) fn store(details: impl Display) -> Self {
        Self::new(50001, format!("Error in the backend data store: {details}"))
    }

    pub(super) fn timed_out(details: impl Display) -> Self {
        Self::new(50002, format!("Operation timed out: {details}"))
    }
}

impl From<TopicError> for RegistryError {
    fn from(error: TopicError) -> Self {
        match error {
            TopicError::TimedOut(_) => Self::timed_out(error),
            TopicError::Unavailable(_) | TopicError::Replaced => Self::store(error),
        }
    }
}
