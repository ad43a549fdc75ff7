//! Text that a client chose, or that quotes some, on screen. No character of it is hidden, or moves another.

use std::sync::LazyLock;

use maud::{Markup, html};
use regex::Regex;

use super::format::clip;
use crate::config::{is_hidden, printable};

/// Longer names are cut short.
const NAME_LENGTH: usize = 250;
const SENTENCE_LENGTH: usize = 2000;

/// A name in quotes, whose backticks are its own; or code in backticks; or other text. `sentence` in the script agrees.
static PHRASE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|`([^`]+)`|[^"`]+|."#).unwrap());

/// A name. A browser would hide a control character, such as the `\r` from a file with CRLF.
pub(super) fn legible(name: &str) -> String {
    printable(&clip(name, NAME_LENGTH))
}

/// A message that was worded for a terminal, where backticks mark code.
pub(super) fn sentence(message: &str) -> Markup {
    let message = printable(&clip(message, SENTENCE_LENGTH));
    html! {
        @for phrase in PHRASE.captures_iter(&message) {
            @if let Some(quoted) = phrase.get(1) { code { (quoted.as_str()) } } @else { (&phrase[0]) }
        }
    }
}

/// Part of a record. It keeps its lines, and an escape has a colour that tells it from the same letters as text.
pub(super) fn visible(text: &str) -> Markup {
    let needs_escape = |character: char| is_hidden(character) && !character.is_ascii_whitespace();
    html! {
        @for run in text.split_inclusive(needs_escape) {
            @let plain = run.trim_end_matches(needs_escape);
            (plain)
            @if plain.len() < run.len() { span .hex { (printable(&run[plain.len()..])) } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backticks_mark_code_except_in_a_name_or_alone() {
        assert_eq!(sentence(r#"run `a "<b>"`"#).0, "run <code>a &quot;&lt;b&gt;&quot;</code>");
        assert_eq!(sentence(r#"no "`a\"`" or ` "#).0, r"no &quot;`a\&quot;`&quot; or ` ");
    }

    #[test]
    fn a_record_keeps_its_lines_and_its_scripts_and_shows_what_is_hidden() {
        let ordinary = "a\tb\r\nשלום 👩\u{200d}💻";
        assert_eq!(visible(ordinary).0, ordinary);
        assert_eq!(
            visible("\u{feff}a\u{202e}").0,
            r#"<span class="hex">\u{feff}</span>a<span class="hex">\u{202e}</span>"#
        );
    }
}
