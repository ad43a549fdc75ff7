//! The schemas and records here are written with `'` for `"`.

mod compatibility;
mod records;
mod text;

use super::super::{Import, InvalidSchema, ParsedSchema, SchemaType};

fn quoted(text: &str) -> String {
    text.replace('\'', "\"")
}

fn parse(text: &str, imports: &[(&str, &str)]) -> Result<ParsedSchema, InvalidSchema> {
    let import = |(name, text): &(&str, &str)| Import { name: (*name).into(), text: quoted(text).into() };
    ParsedSchema::parse(SchemaType::Json, &quoted(text), &imports.iter().map(import).collect::<Vec<_>>())
}

#[track_caller]
fn schema(text: &str) -> ParsedSchema {
    parse(text, &[]).unwrap()
}

/// A schema of draft 2020-12 with these keys.
fn modern(keys: &str) -> String {
    format!("{{'$schema':'https://json-schema.org/draft/2020-12/schema',{keys}}}")
}

/// A schema that is the first of `count` definitions. `definition` gets a `$ref` to the next, and the last is `last`.
fn chain(count: usize, definition: impl Fn(&str) -> String, last: &str) -> String {
    let reference = |n| format!("{{'$ref':'#/definitions/{n}'}}");
    let definitions: Vec<_> = (0..count).map(|n| format!("'{n}':{}", definition(&reference(n + 1)))).collect();
    format!("{{'$ref':'#/definitions/0','definitions':{{{},'{count}':{last}}}}}", definitions.join(","))
}
