//! Reads `.proto` text. `protox-parse` parses it, and the spans that it reports give back what a descriptor loses.

use std::collections::HashMap;
use std::ops::Range;

use super::file::{File, Place, ProtoOption};
use super::reader::{self, Source};
use super::{Invalid, scanner};

/// The number of `uninterpreted_option` in each options message.
const UNINTERPRETED_OPTION: i32 = 999;

pub(super) fn read(text: &str) -> Result<File, Invalid> {
    let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(offset, _)| offset + 1)).collect();
    let mut source = Text { text, line_starts, spans: HashMap::new() };
    let masked = scanner::check_limits(text).and_then(|()| scanner::mask_for_parser(text));
    let masked = masked.map_err(|error| source.invalid(error.offset, error.cause))?;
    let mut descriptor = protox_parse::parse("", &masked).map_err(|error| {
        let (offset, mut cause) = (error.span().map_or(text.len(), |span| span.start), error.to_string());
        // The parser has this one message for a group's name and for an import's path.
        if cause == "invalid group name" && text.get(offset..).is_some_and(|rest| rest.starts_with(['"', '\''])) {
            cause = "an import must be a relative path, without '.' or '..'".into();
        }
        source.invalid(offset, cause)
    })?;
    for location in descriptor.source_code_info.take().unwrap_or_default().location {
        let offset = |line: i32, column: i32| source.line_starts[line as usize] + column as usize;
        let span = match location.span[..] {
            [line, start, end] => offset(line, start)..offset(line, end),
            [line, start, last_line, end] => offset(line, start)..offset(last_line, end),
            _ => continue,
        };
        source.spans.entry(location.path).or_default().push(span);
    }
    source.spans.values_mut().for_each(|spans| spans.sort_by_key(|span| span.start));
    reader::read(&descriptor, &source)
}

struct Text<'a> {
    text: &'a str,
    line_starts: Vec<usize>,
    /// The spans of each path of the descriptor, in order. The path of a list has one for each statement.
    spans: HashMap<Vec<i32>, Vec<Range<usize>>>,
}

impl Text<'_> {
    fn span(&self, path: &[i32]) -> Option<Range<usize>> {
        self.spans.get(path)?.first().cloned()
    }

    fn statement_span(&self, item: &[i32]) -> Option<Range<usize>> {
        let start = self.span(item)?.start;
        let statements = self.spans.get(item.split_last()?.1)?;
        statements[..statements.partition_point(|span| span.start <= start)].last().cloned()
    }

    fn place_of(&self, offset: usize) -> Place {
        let line = self.line_starts.partition_point(|start| *start <= offset);
        Place { line, column: offset - self.line_starts[line - 1] + 1 }
    }

    fn invalid(&self, offset: usize, cause: String) -> Invalid {
        Invalid { place: Some(self.place_of(offset)), cause }
    }
}

impl Source for Text<'_> {
    fn options(&self, path: &[i32]) -> Result<Vec<ProtoOption>, Invalid> {
        let spans = (0..).map_while(|index| self.span(&[path, &[UNINTERPRETED_OPTION, index]].concat()));
        let read = |span: Range<usize>| {
            scanner::read_option(&self.text[span.clone()])
                .map_err(|error| self.invalid(span.start + error.offset, error.cause))
        };
        spans.map(read).collect()
    }

    fn extension_range_options(&self, range: &[i32]) -> Result<Vec<ProtoOption>, Invalid> {
        let span = self.statement_span(range).unwrap_or_default();
        scanner::read_option_list(&self.text[span.clone()])
            .map_err(|error| self.invalid(span.start + error.offset, error.cause))
    }

    fn written(&self, path: &[i32]) -> Option<&str> {
        self.text.get(self.span(path)?)
    }

    fn place(&self, path: &[i32]) -> Option<Place> {
        Some(self.place_of(self.span(path)?.start))
    }

    fn statement(&self, path: &[i32]) -> Option<usize> {
        Some(self.statement_span(path)?.start)
    }

    fn is_text(&self) -> bool {
        true
    }
}
