//! The schemas and records here are written with `'` for `"`.

mod compatibility;
mod records;
mod text;

use super::super::{Import, InvalidSchema, ParsedSchema, SchemaType};

fn quoted(text: &str) -> String {
    text.replace('\'', "\"")
}

fn parse(text: &str, imports: &[&str]) -> Result<ParsedSchema, InvalidSchema> {
    let import = |(index, text): (usize, &&str)| Import { name: format!("import{index}"), text: quoted(text).into() };
    ParsedSchema::parse(SchemaType::Avro, &quoted(text), &imports.iter().enumerate().map(import).collect::<Vec<_>>())
}

#[track_caller]
fn schema(text: &str) -> ParsedSchema {
    parse(text, &[]).unwrap()
}

/// A record named `R`.
fn record(fields: &str) -> String {
    format!("{{'type':'record','name':'R','fields':[{fields}]}}")
}
