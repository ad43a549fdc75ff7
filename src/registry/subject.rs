//! The names of subjects and contexts. `:.team:orders` is the subject `orders` in the context `.team`.
//!
//! A name is stored in its normal form, which has no prefix in the default context. A *scope* is what a config or a
//! mode is set on: a subject, a context such as `:.team:`, or the default context, which is the empty name.

use super::RegistryError;

pub(super) const DEFAULT_CONTEXT: &str = ".";
/// The scope whose settings apply to every context that has none of its own.
pub(super) const GLOBAL_SCOPE: &str = ":.__GLOBAL:";
const ANY_CONTEXT: &str = ":*:";
const MAX_NAME_BYTES: usize = 1024;

/// Selects subjects by context and by the start of their names.
pub(crate) struct SubjectFilter {
    /// `None` for every context.
    context: Option<String>,
    prefix: String,
}

impl SubjectFilter {
    pub fn all() -> Self {
        Self::with_prefix(ANY_CONTEXT)
    }

    /// Reads a `subjectPrefix`, which may start with a context or with `:*:`.
    pub(super) fn with_prefix(text: &str) -> Self {
        match text.strip_prefix(ANY_CONTEXT) {
            Some(prefix) => Self { context: None, prefix: prefix.to_owned() },
            None => Self { context: Some(context_of(text).to_owned()), prefix: split(text).1.to_owned() },
        }
    }

    /// Returns the text that every matching name starts with.
    pub(super) fn common_prefix(&self) -> String {
        self.context.as_ref().map(|context| qualify(context, &self.prefix)).unwrap_or_default()
    }

    pub(super) fn matches(&self, subject: &str) -> bool {
        let (context, name) = split(subject);
        self.context.as_ref().is_none_or(|wanted| wanted == context) && name.starts_with(&self.prefix)
    }
}

/// Splits a name into its context and the rest.
pub(super) fn split(subject: &str) -> (&str, &str) {
    match subject.strip_prefix(':').filter(|rest| rest.starts_with('.')) {
        Some(rest) => rest.split_once(':').unwrap_or((rest, "")),
        None => (DEFAULT_CONTEXT, subject),
    }
}

pub(super) fn context_of(subject: &str) -> &str {
    split(subject).0
}

pub(super) fn qualify(context: &str, name: &str) -> String {
    if context == DEFAULT_CONTEXT { name.to_owned() } else { format!(":{context}:{name}") }
}

pub(super) fn normalize(subject: &str) -> String {
    let (context, name) = split(subject);
    qualify(context, name)
}

/// Returns the normal form of a name that is written inside `context`, as in a reference or an alias.
pub(super) fn resolve(context: &str, subject: &str) -> String {
    if has_context(subject) { normalize(subject) } else { qualify(context, subject) }
}

pub(super) fn has_context(subject: &str) -> bool {
    subject.starts_with(":.") || subject.starts_with(ANY_CONTEXT)
}

/// Whether a scope is a whole context.
pub(super) fn is_context(scope: &str) -> bool {
    split(scope).1.is_empty()
}

/// Checks the name of a subject that is to get a version.
pub(super) fn check_subject(subject: &str) -> Result<(), RegistryError> {
    check_scope(subject)?;
    if is_context(subject) {
        return Err(RegistryError::invalid_subject(subject, "it names only a context"));
    }
    if subject.starts_with(GLOBAL_SCOPE) {
        return Err(RegistryError::invalid_subject(subject, "its context is reserved"));
    }
    Ok(())
}

/// Checks the name of a scope that is to get a config or a mode.
pub(super) fn check_scope(scope: &str) -> Result<(), RegistryError> {
    if scope.len() > MAX_NAME_BYTES {
        let start = &scope[..scope.floor_char_boundary(64)];
        return Err(RegistryError::invalid_subject(start, &format!("it is longer than {MAX_NAME_BYTES} bytes")));
    }
    let reason = if scope.chars().any(char::is_control) {
        "it has a control character"
    } else if matches!(split(scope).1, "__GLOBAL" | "__EMPTY") || scope.starts_with(ANY_CONTEXT) {
        "the name is reserved"
    } else if normalize(scope) != scope {
        "it names two contexts"
    } else {
        return Ok(());
    };
    Err(RegistryError::invalid_subject(scope, reason))
}
