//! What an id names: a schema's text, references, metadata and rules. The GUID is a digest of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use md5::{Digest, Md5};
use serde::{Deserialize, Deserializer, Serialize};
use uuid::Uuid;

use super::RegistryError;
use super::schema::SchemaType;

/// The property of the metadata in which a version that was registered with a number keeps that number.
const VERSION_PROPERTY: &str = "confluent:version";
/// The estimated memory that a string takes in a collection, besides its bytes.
const STRING_BYTES: usize = 64;
/// The same for a reference, which is also in an index.
const REFERENCE_BYTES: usize = 256;

/// A schema that has an id.
#[derive(Debug)]
pub(crate) struct Schema {
    pub id: i32,
    pub guid: Uuid,
    /// The context that the id belongs to, and that its references are resolved in.
    pub context: Arc<str>,
    pub content: SchemaContent,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SchemaContent {
    pub schema_type: SchemaType,
    pub text: Arc<str>,
    pub references: Vec<Reference>,
    pub(super) metadata: Option<Box<Metadata>>,
    pub(super) rule_set: Option<Box<RuleSet>>,
}

/// Another subject's version, and the name by which a schema imports it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Reference {
    pub name: String,
    pub subject: String,
    /// In a request, -1 stands for the latest.
    pub version: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    tags: BTreeMap<String, BTreeSet<String>>,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "BTreeSet::is_empty")]
    sensitive: BTreeSet<String>,
}

/// The rules of a data contract. Clients run them, and the registry only stores them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RuleSet {
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    migration_rules: Vec<Rule>,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    domain_rules: Vec<Rule>,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    encoding_rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    #[serde(deserialize_with = "null_as_default")]
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    doc: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    rule_type: Option<String>,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "BTreeSet::is_empty")]
    tags: BTreeSet<String>,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    params: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expr: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_success: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_failure: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    disabled: bool,
}

impl Schema {
    /// Returns the subject that one of this schema's references leads to.
    pub fn subject_of(&self, reference: &Reference) -> String {
        super::subject::resolve(&self.context, &reference.subject)
    }
}

impl SchemaContent {
    /// Returns the GUID as Confluent's registry computes it. The type is not part of it.
    pub(super) fn guid(&self) -> Uuid {
        let mut digest = Md5::new();
        digest.update(self.text.as_bytes());
        for Reference { name, subject, version } in &self.references {
            digest.update(name);
            digest.update(subject);
            digest.update(version.to_be_bytes());
        }
        if let Some(metadata) = &self.metadata {
            digest.update([1]);
            metadata.strings().for_each(|text| digest.update(text));
        }
        if let Some(rule_set) = &self.rule_set {
            digest.update([1]);
            for rule in rule_set.rules() {
                rule.strings().for_each(|text| digest.update(text));
                if rule.disabled {
                    digest.update([1]);
                }
            }
        }
        Uuid::from_bytes(digest.finalize().into())
    }

    /// Returns the estimated size in memory.
    pub(super) fn bytes(&self) -> usize {
        let references = self.references.iter().map(|it| REFERENCE_BYTES + it.name.len() + 2 * it.subject.len());
        let metadata = self.metadata.as_deref().map_or(0, Metadata::bytes);
        self.text.len() + references.sum::<usize>() + metadata + self.rule_set.as_deref().map_or(0, RuleSet::bytes)
    }

    pub(super) fn property(&self, name: &str) -> Option<&str> {
        self.metadata.as_ref()?.properties.get(name).map(String::as_str)
    }

    pub(super) fn has_version_property(&self) -> bool {
        self.property(VERSION_PROPERTY).is_some()
    }

    pub(super) fn set_version_property(&mut self, version: i32) {
        self.metadata.get_or_insert_default().properties.insert(VERSION_PROPERTY.to_owned(), version.to_string());
    }

    /// Whether this has the metadata and rules of `stored`, which is the version `version` of its subject. A version
    /// property that only one of the two has does not set them apart.
    pub(super) fn has_contract_of(&self, stored: &Self, version: i32) -> bool {
        let without_version = |content: &Self| {
            let mut metadata = content.metadata.clone().unwrap_or_default();
            metadata.properties.remove(VERSION_PROPERTY);
            metadata
        };
        let has_same_metadata = match (self.property(VERSION_PROPERTY), stored.property(VERSION_PROPERTY)) {
            (None, Some(_)) => without_version(self) == without_version(stored),
            (Some(given), None) => given == version.to_string() && without_version(self) == without_version(stored),
            _ => self.metadata == stored.metadata,
        };
        has_same_metadata && self.rule_set == stored.rule_set
    }
}

impl Metadata {
    /// Merges the layers that are present. A later one overrides an earlier one.
    pub fn merge(layers: [Option<&Self>; 3]) -> Option<Self> {
        layers.into_iter().flatten().cloned().reduce(|mut merged, layer| {
            merged.tags.extend(layer.tags);
            merged.properties.extend(layer.properties);
            merged.sensitive.extend(layer.sensitive);
            merged
        })
    }

    pub fn bytes(&self) -> usize {
        self.strings().map(|text| STRING_BYTES + text.len()).sum()
    }

    /// Returns every string, in the order in which the GUID covers them.
    fn strings(&self) -> impl Iterator<Item = &String> {
        let tags = self.tags.iter().flat_map(|(path, tags)| [path].into_iter().chain(tags));
        tags.chain(self.properties.iter().flat_map(|(name, value)| [name, value])).chain(&self.sensitive)
    }
}

impl RuleSet {
    /// Merges the layers that are present. A later rule replaces an earlier one of the same name.
    pub fn merge(layers: [Option<&Self>; 3]) -> Option<Self> {
        let merge = |rules: &mut Vec<Rule>, later: Vec<Rule>| {
            let names = BTreeSet::from_iter(later.iter().map(|rule| &rule.name));
            rules.retain(|rule| !names.contains(&rule.name));
            rules.extend(later);
        };
        layers.into_iter().flatten().cloned().reduce(|mut merged, layer| {
            merge(&mut merged.migration_rules, layer.migration_rules);
            merge(&mut merged.domain_rules, layer.domain_rules);
            merge(&mut merged.encoding_rules, layer.encoding_rules);
            merged
        })
    }

    pub fn validate(&self) -> Result<(), RegistryError> {
        for rules in [&self.migration_rules, &self.domain_rules, &self.encoding_rules] {
            let mut names = BTreeSet::new();
            for Rule { name, .. } in rules {
                if name.is_empty() {
                    return Err(RegistryError::invalid_rule_set("Missing rule name"));
                } else if !names.insert(name) {
                    return Err(RegistryError::invalid_rule_set(format!("Found rule with duplicate name '{name}'")));
                }
            }
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        let strings = self.rules().flat_map(Rule::strings).map(|text| STRING_BYTES + text.len());
        self.rules().count() * size_of::<Rule>() + strings.sum::<usize>()
    }

    fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.migration_rules.iter().chain(&self.domain_rules).chain(&self.encoding_rules)
    }
}

impl Rule {
    /// Returns every string, in the order in which the GUID covers them.
    fn strings(&self) -> impl Iterator<Item = &String> {
        let head = [&self.doc, &self.kind, &self.mode, &self.rule_type].into_iter().flatten();
        let params = self.params.iter().flat_map(|(name, value)| [name, value]);
        let tail = [&self.expr, &self.on_success, &self.on_failure].into_iter().flatten();
        [&self.name].into_iter().chain(head).chain(&self.tags).chain(params).chain(tail)
    }
}

/// Some clients write `null` for every field that they do not use.
pub(super) fn null_as_default<'a, D: Deserializer<'a>, T: Deserialize<'a> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}
