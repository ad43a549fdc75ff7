//! Parses schemas with their references, and caches the results. A stored schema is parsed only when a request needs
//! more than its text.

use std::collections::BTreeSet;
use std::sync::Arc;

use lru::LruCache;
use md5::{Digest, Md5};
use parking_lot::Mutex;
use uuid::Uuid;

use super::content::{Reference, Schema, SchemaContent};
use super::schema::limits::MAX_IMPORTED_BYTES;
use super::schema::{Import, ParsedSchema, SchemaType};
use super::state::{Deleted, RegistryState};
use super::{Registry, RegistryError, VersionSpec, subject};

/// The longest chain of schemas in which each refers to the next.
const MAX_REFERENCE_DEPTH: usize = 100;
/// How many schemas one may refer to, directly or not.
pub(super) const MAX_IMPORTS: usize = 1000;
/// The limit on the text of the cached schemas and of their imports. A parsed schema can be twenty times as large.
const MAX_CACHED_BYTES: usize = 8 * 1024 * 1024;
/// The least that a cached schema counts as, which bounds their number.
const MIN_CACHED_BYTES: usize = 8 * 1024;

/// The schemas that were parsed most recently. A key covers all that was parsed, so no entry can become stale.
pub(super) struct SchemaCache(Mutex<CachedSchemas>);

struct CachedSchemas {
    /// Each with the bytes that it counts as.
    by_key: LruCache<CacheKey, (Arc<ParsedSchema>, usize)>,
    bytes: usize,
}

/// A type, and a digest of the GUIDs of a schema and of its imports.
type CacheKey = (SchemaType, [u8; 16]);

/// Collects what a schema refers to, directly or not, with dependencies first.
struct ImportResolver<'a> {
    state: &'a RegistryState,
    deleted: Deleted,
    names: BTreeSet<String>,
    imports: Vec<(String, Arc<Schema>)>,
    bytes: usize,
}

impl Registry {
    /// Parses a stored schema. This is blocking work, unless the schema is in the cache.
    pub fn parse(&self, schema: &Schema) -> Result<Arc<ParsedSchema>, RegistryError> {
        self.parse_content(&schema.context, &schema.content, schema.guid, Deleted::Included)
    }

    /// Parses content whose GUID is `guid`. `deleted` says whether it may refer to soft-deleted versions.
    pub(super) fn parse_content(
        &self,
        context: &str,
        content: &SchemaContent,
        guid: Uuid,
        deleted: Deleted,
    ) -> Result<Arc<ParsedSchema>, RegistryError> {
        let imports = ImportResolver::resolve(&self.store.state(), context, &content.references, deleted)?;
        let mut digest = Md5::new_with_prefix(guid);
        for (name, schema) in &imports {
            digest.update(name);
            digest.update(schema.guid);
        }
        let key = (content.schema_type, digest.finalize().into());
        if let Some(parsed) = self.parsed.get(&key) {
            return Ok(parsed);
        }
        let imports = imports.into_iter().map(|(name, schema)| Import { name, text: schema.content.text.clone() });
        let imports = Vec::from_iter(imports);
        let parsed = ParsedSchema::parse(content.schema_type, &content.text, &imports);
        let parsed = Arc::new(parsed.map_err(RegistryError::invalid_schema)?);
        let bytes = content.text.len() + imports.iter().map(|import| import.text.len()).sum::<usize>();
        self.parsed.insert(key, parsed.clone(), bytes);
        Ok(parsed)
    }

    /// Replaces the version -1 in references with the number of the latest.
    pub(super) fn pin_references(&self, context: &str, references: &mut [Reference]) {
        let state = self.store.state();
        for reference in references.iter_mut().filter(|reference| reference.version == -1) {
            let latest =
                VersionSpec::Latest.find(&state, &subject::resolve(context, &reference.subject), Deleted::Hidden);
            reference.version = latest.map_or(-1, |latest| latest.version);
        }
    }
}

impl<'a> ImportResolver<'a> {
    fn resolve(
        state: &'a RegistryState,
        context: &str,
        references: &[Reference],
        deleted: Deleted,
    ) -> Result<Vec<(String, Arc<Schema>)>, RegistryError> {
        let mut resolver = Self { state, deleted, names: BTreeSet::new(), imports: Vec::new(), bytes: 0 };
        resolver.add_all(context, references, 1)?;
        Ok(resolver.imports)
    }

    /// The first reference with a name decides what that name imports. This also ends a cycle.
    fn add_all(&mut self, context: &str, references: &[Reference], depth: usize) -> Result<(), RegistryError> {
        for reference in references {
            if depth > 1 && self.names.contains(&reference.name) {
                continue;
            }
            let schema = self.find(context, reference)?;
            if self.names.insert(reference.name.clone()) {
                self.bytes += schema.content.bytes();
                self.check_limits(depth)?;
                self.add_all(&schema.context, &schema.content.references, depth + 1)?;
                self.imports.push((reference.name.clone(), schema));
            }
        }
        Ok(())
    }

    fn find(
        &self,
        context: &str,
        Reference { subject, version, .. }: &Reference,
    ) -> Result<Arc<Schema>, RegistryError> {
        let subject = subject::resolve(context, subject);
        let spec = if *version == -1 { VersionSpec::Latest } else { VersionSpec::Number(*version) };
        spec.find(self.state, &subject, self.deleted).map(|found| found.schema).ok_or_else(|| {
            RegistryError::invalid_schema(format!(
                "No schema reference found for subject \"{subject}\" and version {version}"
            ))
        })
    }

    fn check_limits(&self, depth: usize) -> Result<(), RegistryError> {
        let problem = if depth > MAX_REFERENCE_DEPTH {
            format!("its references are more than {MAX_REFERENCE_DEPTH} deep")
        } else if self.names.len() > MAX_IMPORTS {
            format!("it refers to more than {MAX_IMPORTS} schemas")
        } else if self.bytes > MAX_IMPORTED_BYTES {
            format!("the schemas that it refers to have more than {MAX_IMPORTED_BYTES} bytes")
        } else {
            return Ok(());
        };
        Err(RegistryError::invalid_schema(problem))
    }
}

impl SchemaCache {
    fn get(&self, key: &CacheKey) -> Option<Arc<ParsedSchema>> {
        self.0.lock().by_key.get(key).map(|(parsed, _)| parsed.clone())
    }

    fn insert(&self, key: CacheKey, parsed: Arc<ParsedSchema>, bytes: usize) {
        let bytes = bytes.max(MIN_CACHED_BYTES);
        let mut cached = self.0.lock();
        cached.bytes += bytes;
        cached.bytes -= cached.by_key.put(key, (parsed, bytes)).map_or(0, |(_, replaced)| replaced);
        while cached.bytes > MAX_CACHED_BYTES
            && let Some((_, (_, evicted))) = cached.by_key.pop_lru()
        {
            cached.bytes -= evicted;
        }
    }
}

impl Default for SchemaCache {
    fn default() -> Self {
        Self(Mutex::new(CachedSchemas { by_key: LruCache::unbounded(), bytes: 0 }))
    }
}
