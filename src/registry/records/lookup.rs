//! Finds the schemas of records, and keeps the last ones that were used.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use uuid::Uuid;

use super::SchemaId;
use crate::registry::schema::{ParsedSchema, SchemaType};
use crate::registry::{Deleted, Registry, VersionSpec};

pub(super) const MAX_CACHED: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// A registry, as far as records need one. A look-up may block.
pub(crate) trait SchemaSource: Send {
    fn find(&mut self, query: &SchemaQuery) -> Result<FoundSchema, LookupError>;
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum SchemaQuery {
    /// The subject names the context to look in first.
    Id {
        id: i32,
        subject: String,
    },
    Guid(Uuid),
    /// Without a version, the latest.
    Version {
        subject: String,
        version: Option<i32>,
    },
}

#[derive(Clone)]
pub(crate) struct FoundSchema {
    pub id: SchemaId,
    /// Confluent's registry has none before version 8.
    pub guid: Option<Uuid>,
    pub text: Arc<str>,
    pub schema_type: SchemaType,
    pub parsed: Arc<ParsedSchema>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum LookupError {
    /// The registry does not have the schema, or the schema cannot be parsed.
    #[error("{0}")]
    Unusable(String),
    /// The registry gave no answer, so nothing is known about the schema.
    #[error("{0}")]
    Unavailable(String),
}

pub(super) struct SchemaCache {
    source: Box<dyn SchemaSource>,
    found: LruCache<SchemaQuery, FoundSchema>,
}

impl SchemaCache {
    pub fn new(source: impl SchemaSource + 'static) -> Self {
        Self { source: Box::new(source), found: LruCache::sparse(MAX_CACHED) }
    }

    pub fn find(&mut self, query: SchemaQuery) -> Result<&FoundSchema, LookupError> {
        self.found.try_get_or_insert_with_key(query, |query| self.source.find(query))
    }
}

impl SchemaQuery {
    pub fn of(id: SchemaId, subject: String) -> Self {
        match id {
            SchemaId::Number(id) => Self::Id { id, subject },
            SchemaId::Guid(guid) => Self::Guid(guid),
        }
    }

    /// The error for a registry that does not have this schema.
    pub fn not_found(&self) -> LookupError {
        LookupError::Unusable(match self {
            Self::Id { id, .. } => format!("the registry has no schema with the id {id}"),
            Self::Guid(guid) => format!("the registry has no schema with the GUID {guid}"),
            Self::Version { subject, version: None } => format!("the registry has no subject {subject:?}"),
            Self::Version { subject, version: Some(version) } => {
                format!("the registry has no version {version} of the subject {subject:?}")
            }
        })
    }
}

/// The caller refreshes the registry first.
impl SchemaSource for Arc<Registry> {
    fn find(&mut self, query: &SchemaQuery) -> Result<FoundSchema, LookupError> {
        let schema = match query {
            SchemaQuery::Id { id, subject } => self.schema_by_id(*id, Some(subject)),
            SchemaQuery::Guid(guid) => self.schema_by_guid(*guid),
            SchemaQuery::Version { subject, version } => {
                let version = version.map_or(VersionSpec::Latest, VersionSpec::Number);
                self.version(subject, version, Deleted::Hidden).map(|found| found.schema)
            }
        };
        let schema = schema.map_err(|_| query.not_found())?;
        let parsed = self.parse(&schema).map_err(|error| LookupError::Unusable(error.to_string()))?;
        let id = if let SchemaQuery::Guid(guid) = query { SchemaId::Guid(*guid) } else { SchemaId::Number(schema.id) };
        Ok(FoundSchema {
            id,
            guid: Some(schema.guid),
            text: schema.content.text.clone(),
            schema_type: schema.content.schema_type,
            parsed,
        })
    }
}
