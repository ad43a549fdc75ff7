//! Holds `src/` to the table of modules in `ARCHITECTURE.md`, and the manifest to a safe decoder for lz4.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// They are built only for tests, which may use any module.
const TESTS: [&str; 3] = ["tests", "fuzzing", "surface"];
/// The library's types name each other, so the modules in this one's row may too.
const ROOT: &str = "lib";

#[test]
fn each_module_uses_only_those_below_it() {
    let (rows, mut breaches) = (rows(), BTreeSet::new());
    let sources = sources(&in_crate("src"));
    assert_eq!(BTreeSet::from_iter(rows.keys()), sources.iter().map(|(path, _)| &path[0]).collect(), "the table");

    let paths = Paths::new();
    for (path, code) in &sources {
        let user = &path[0];
        for used in paths.top_level_names(code, path.len()) {
            // The root exports types, whose names start with a capital.
            let used = if used.starts_with(char::is_uppercase) { ROOT } else { used };
            let is_allowed = |row: &usize| *row > rows[user] || [*row, rows[user]] == [rows[ROOT]; 2];
            if used != user && !rows.get(used).is_none_or(is_allowed) {
                breaches.insert(format!("{} uses {used}", path.join("::")));
            }
        }
    }
    assert!(breaches.is_empty(), "{breaches:#?}");
}

/// No input shows which of the two decoders is built in.
#[test]
fn lz4_from_clients_is_decoded_without_unsafe() {
    let manifest = fs::read_to_string(in_crate("Cargo.toml")).unwrap();

    assert!(manifest.lines().any(|line| line.starts_with("lz4_flex = ") && line.contains("\"safe-decode\"")));
}

#[test]
fn a_use_is_seen_however_it_is_written() {
    let code = "use crate::{api, log::Log};\nuse super::super::wire;\nuse super::sibling;\nlet it = crate::Error;";
    assert_eq!(Paths::new().top_level_names(code, 2), ["api", "log", "wire", "Error"]);
}

/// Finds the paths that go through the crate's root.
struct Paths {
    start: Regex,
    name: Regex,
}

impl Paths {
    fn new() -> Self {
        let start = Regex::new(r"\b(crate::|(?:super::)+)(\w+|\{[^;]*)").unwrap();
        Self { start, name: Regex::new(r"(?:^|[{,]\s*)(\w+)").unwrap() }
    }

    /// `code` is that of a module `depth` steps from the root.
    fn top_level_names<'a>(&self, code: &'a str, depth: usize) -> Vec<&'a str> {
        let found = self.start.captures_iter(code).map(|found| found.extract().1);
        let from_root = found.filter(|[start, _]| *start == "crate::" || *start == "super::".repeat(depth));
        from_root.flat_map(|[_, rest]| self.name.captures_iter(rest).map(|name| name.extract::<1>().1[0])).collect()
    }
}

/// Each module's row in the table, from the top.
fn rows() -> BTreeMap<String, usize> {
    let text = fs::read_to_string(in_crate("ARCHITECTURE.md")).unwrap();
    let table = text.lines().skip_while(|line| !line.starts_with("| Module |")).skip(2);
    let cells = table.map_while(|line| line.strip_prefix('|')?.split('|').next());
    let names = cells.enumerate().flat_map(|(row, cell)| cell.split('`').skip(1).step_by(2).map(move |it| (it, row)));
    names.map(|(name, row)| (name.trim_end_matches(".rs").to_owned(), row)).collect()
}

/// The module path of each file in a directory, and its code without comments and tests.
fn sources(directory: &Path) -> Vec<(Vec<String>, String)> {
    let mut found = Vec::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let below = match path.extension() {
            _ if TESTS.contains(&name) => continue,
            None if path.is_dir() => sources(&path),
            Some(extension) if extension == "rs" => vec![(Vec::new(), code(&path))],
            _ => continue,
        };
        for (rest, code) in below {
            found.push(((name != "mod").then(|| name.to_owned()).into_iter().chain(rest).collect(), code));
        }
    }
    found
}

fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
