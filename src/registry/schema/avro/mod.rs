//! Avro, with the rules of Java's library as Confluent's registry uses it.
//!
//! The `apache-avro` crate is not used. It refuses schemas that Java takes, such as a wrong default or a namespace with
//! a hyphen, drops properties when it prints, and gives other verdicts. Its decoder needs its own parser, and has no
//! bound on recursion.

mod compatibility;
mod decode;
mod encode;
mod logical;
mod normalize;
mod parse;
mod print;
mod shape;
#[cfg(test)]
mod tests;
mod types;

use self::types::{TypeId, Types};
use super::document::Json;
use super::{Comparison, Import, InvalidSchema, Mismatch};

pub(super) struct AvroSchema {
    types: Types,
    root: TypeId,
    imports: Vec<Import>,
    /// The type that each import is. The stored text has only their names.
    imported: Vec<TypeId>,
    canonical: String,
}

impl AvroSchema {
    pub(super) fn parse(text: &str, imports: &[Import]) -> Result<Self, InvalidSchema> {
        let mut parser = parse::Parser::default();
        let mut imported = Vec::new();
        for Import { name, text } in imports {
            let root = parser.import(text);
            imported.push(root.map_err(|fault| InvalidSchema(format!("in the reference \"{name}\": {fault}")))?);
        }
        let root = parser.schema(text).map_err(|fault| InvalidSchema(fault.to_string()))?;
        let types = parser.finish();
        if !imports.is_empty() {
            // References can nest types deeper than any one text does.
            print::print(&types, root, &[], print::Aliases::AsWritten)
                .map_err(|exceeded| InvalidSchema(format!("with its references written out, {exceeded}")))?;
        }
        let canonical = print::print(&types, root, &imported, print::Aliases::AsWritten);
        let canonical = canonical.map_err(|exceeded| InvalidSchema(exceeded.to_string()))?.to_string();
        Ok(Self { types, root, imports: imports.to_vec(), imported, canonical })
    }

    pub(super) fn canonical(&self) -> &str {
        &self.canonical
    }

    pub(super) fn normalized(&self) -> Result<String, InvalidSchema> {
        let normal = normalize::normalize(&self.types, self.root, &self.imported);
        let normal = normal.map_err(|fault| InvalidSchema(fault.to_string()))?;
        Ok(Self::parse(&normal.to_string(), &self.imports)?.canonical)
    }

    /// The text with the referenced types written out.
    pub(super) fn resolved(&self) -> String {
        self.written_out(print::Aliases::AsWritten).to_string()
    }

    /// Ignores the order of properties and of aliases, and whether a type is referenced or written out.
    pub(super) fn same_as(&self, other: &Self) -> bool {
        self.written_out(print::Aliases::Sorted) == other.written_out(print::Aliases::Sorted)
    }

    pub(super) fn incompatibilities(&self, writer: &Self, comparison: Comparison) -> Vec<String> {
        compatibility::incompatibilities(self, writer, comparison)
    }

    pub(super) fn decode(&self, data: &[u8]) -> Result<String, Mismatch> {
        decode::decode(&self.types, self.root, data).map_err(|fault| Mismatch(fault.to_string()))
    }

    pub(super) fn encode(&self, json: &str) -> Result<Vec<u8>, Mismatch> {
        encode::encode(&self.types, self.root, json).map_err(|fault| Mismatch(fault.to_string()))
    }

    fn written_out(&self, aliases: print::Aliases) -> Json {
        print::print(&self.types, self.root, &[], aliases).expect("parsing has checked the limits")
    }
}
