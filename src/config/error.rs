//! A mistake in the settings, in words that are safe to print.

use std::fmt::Display;

use crate::wire::KafkaError;

/// Why the settings cannot be used, and what to do about it, in one line.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(String);

impl ConfigError {
    /// Messages quote what users wrote, so control characters are escaped here, once for all.
    pub fn new(message: impl AsRef<str>) -> Self {
        Self(printable(message.as_ref()))
    }

    /// Says where the mistake is.
    pub fn within(self, place: impl Display) -> Self {
        Self::new(format!("{place}: {self}"))
    }
}

impl From<KafkaError> for ConfigError {
    fn from(error: KafkaError) -> Self {
        Self::new(error.to_string())
    }
}

/// Escapes [hidden](is_hidden) characters, so that users' text cannot break a line, command a terminal or pass for
/// other text.
pub(crate) fn printable(text: &str) -> String {
    let escape =
        |character: char| if is_hidden(character) { character.escape_debug().to_string() } else { character.into() };
    text.chars().map(escape).collect()
}

/// Control characters, those that reorder or break the text around them, and spaces without width. The joiners, which
/// emoji and several scripts need, are not among them.
pub(crate) fn is_hidden(character: char) -> bool {
    let reorders =
        matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || reorders || matches!(character, '\u{200b}' | '\u{2060}' | '\u{feff}')
}
