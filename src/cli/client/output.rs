//! Standard output, warnings and progress. Nothing from a cluster or a record reaches a terminal unescaped.

use std::fmt::{Display, Write as _};
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::{Error, Result};
use crate::cli::tell;
use crate::config::printable;

pub(super) struct Output {
    pub json: bool,
    pub is_terminal: bool,
    writer: BufWriter<Stdout>,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, is_terminal: io::stdout().is_terminal(), writer: BufWriter::with_capacity(1 << 16, io::stdout()) }
    }

    /// Prints a result in the form that was asked for. `text` brings its own line ends.
    pub fn report(&mut self, json: &impl Serialize, text: impl AsRef<str>) -> Result<()> {
        if self.json { self.json_line(json) } else { self.write(text.as_ref().as_bytes()) }
    }

    /// Prints a line that Kafka's tool prints beside its result. It stays out of JSON.
    pub fn remark(&mut self, text: impl Display) -> Result<()> {
        if !self.json {
            return self.line(text);
        }
        warn(text.to_string().trim());
        Ok(())
    }

    pub fn json_line(&mut self, value: &impl Serialize) -> Result<()> {
        self.line(serde_json::to_string(value).map_err(Error::invalid)?)
    }

    pub fn line(&mut self, text: impl Display) -> Result<()> {
        self.write(format!("{text}\n").as_bytes())
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match self.is_terminal {
            true => self.writer.write_all(harmless(bytes).as_bytes()),
            false => self.writer.write_all(bytes),
        };
        written.map_err(unwritable)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.writer.flush().map_err(unwritable)
    }
}

fn unwritable(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Error::OutputClosed,
        _ => Error::Invalid(format!("cannot write to standard output: {error}")),
    }
}

/// Escapes control characters as JSON does, so that JSON stays valid, and shows bytes that are not UTF-8.
fn harmless(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() && !matches!(character, '\n' | '\t') {
                let _ = write!(text, "\\u{:04x}", u32::from(character));
            } else {
                text.push(character);
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

pub(super) fn warn(message: impl Display) {
    note(format_args!("ottla: {message}"));
}

/// A line on standard error, without the program's name.
pub(super) fn note(message: impl Display) {
    tell(&(printable(&message.to_string()) + "\n"));
}

/// A line of a table. Each cell is padded to its width and never cut, and widths count as Java's strings do.
pub(super) fn row(widths: &[usize], cells: &[impl AsRef<str>]) -> String {
    let pad = |(cell, width): (&str, &usize)| format!("{cell}{}", " ".repeat(width.saturating_sub(length(cell))));
    cells.iter().map(AsRef::as_ref).zip(widths).map(pad).collect::<Vec<_>>().join(" ") + "\n"
}

/// The width of a column that holds `cells`.
pub(super) fn widest<T: AsRef<str>>(least: usize, cells: impl IntoIterator<Item = T>) -> usize {
    cells.into_iter().map(|cell| length(cell.as_ref())).fold(least, usize::max)
}

fn length(cell: &str) -> usize {
    cell.encode_utf16().count()
}

pub(super) fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Progress on standard error, if that is a terminal: a bar if `total` is known. `count` is a template of `indicatif`.
pub(super) fn progress(total: Option<u64>, count: &str) -> ProgressBar {
    let template = match total {
        Some(_) => format!("{{wide_bar}} {count}, {{eta}} left"),
        None => format!("{{spinner}} {count}"),
    };
    let style = ProgressStyle::with_template(&template).expect("the templates are constants");
    total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style).with_finish(ProgressFinish::AndClear)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_no_control_character_but_tab_and_newline() {
        let shown = harmless(b"\x1b[2J\r\x07\x7f\xc2\x9b\x9b\tZo\xc3\xab\n");
        assert_eq!(shown, "\\u001b[2J\\u000d\\u0007\\u007f\\u009b\\x9b\tZoë\n");
    }
}
