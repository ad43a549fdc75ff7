//! JSON Schema, from draft 4 to 2020-12, as Confluent's registry reads and compares it.
//!
//! The validators `jsonschema` and `boon` are not used. They cannot compare two schemas, so the keywords must be read
//! here in any case. They also have no bound on the steps of a validation, which a few `$ref`s make exponential, and
//! they refuse schemas that Confluent takes.

mod compatibility;
mod difference;
mod keywords;
mod load;
mod matching;
mod pattern;
mod references;
mod structure;
#[cfg(test)]
mod tests;
mod validate;

use self::keywords::Nodes;
use super::decimal;
use super::document::{Fault, Json};
use super::{Comparison, Import, InvalidSchema, Mismatch};

pub(super) struct JsonSchema {
    nodes: Nodes,
    canonical: String,
}

impl JsonSchema {
    pub(super) fn parse(text: &str, imports: &[Import]) -> Result<Self, InvalidSchema> {
        let root = read(text).map_err(|fault| InvalidSchema(fault.to_string()))?;
        let mut imported = Vec::new();
        for Import { name, text } in imports {
            let json = read(text).map_err(|fault| InvalidSchema(format!("in the reference \"{name}\": {fault}")))?;
            imported.push((name.as_str(), json));
        }
        let nodes = load::load(&root, &imported).map_err(|fault| InvalidSchema(fault.to_string()))?;
        Ok(Self { nodes, canonical: root.to_string() })
    }

    pub(super) fn canonical(&self) -> &str {
        &self.canonical
    }

    pub(super) fn normalized(&self) -> Result<String, InvalidSchema> {
        let mut json = read(&self.canonical).map_err(|fault| InvalidSchema(fault.to_string()))?;
        json.sort_keys();
        Ok(json.to_string())
    }

    pub(super) fn incompatibilities(&self, writer: &Self, comparison: Comparison) -> Vec<String> {
        compatibility::incompatibilities(&self.nodes, &writer.nodes, comparison)
    }

    pub(super) fn decode(&self, data: &[u8]) -> Result<String, Mismatch> {
        self.valid_record(std::str::from_utf8(data).map_err(|_| Mismatch("not JSON: the text is not UTF-8".into()))?)
    }

    pub(super) fn encode(&self, json: &str) -> Result<Vec<u8>, Mismatch> {
        self.valid_record(json).map(String::into_bytes)
    }

    /// The record without spaces, if it matches the schema.
    fn valid_record(&self, text: &str) -> Result<String, Mismatch> {
        let valid = Json::parse_record(text).and_then(|json| {
            validate::validate(&self.nodes, &json, text.len())?;
            Ok(json.to_string())
        });
        valid.map_err(|fault| Mismatch(fault.to_string()))
    }
}

/// Reads a schema's text, with its numbers as they are stored.
fn read(text: &str) -> Result<Json, Fault> {
    let mut json = Json::parse(text).map_err(Fault::new)?;
    json.rewrite_fractions(&|text| Json::Number(decimal::as_java_prints(text)));
    Ok(json)
}
