//! What replaying the topic gives: subjects, versions, ids and settings, with an index for each kind of look-up.
//!
//! It parses no schema. Applying a record takes logarithmic time for each version that the record changes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use uuid::Uuid;

use super::config::{Config, Mode};
use super::content::{Schema, SchemaContent};
use super::record::{RegistryRecord, VersionValue};
use super::subject::{self, GLOBAL_SCOPE, SubjectFilter};

/// The estimated memory of a version, an id, a context or a setting, besides its strings.
pub(super) const ENTRY_BYTES: usize = 384;

#[derive(Default)]
pub(super) struct RegistryState {
    /// No subject is without a version.
    subjects: BTreeMap<Arc<str>, BTreeMap<i32, Version>>,
    contexts: BTreeMap<Arc<str>, Context>,
    /// A version, and then a live version that refers to it.
    references: BTreeSet<(VersionKey, VersionKey)>,
    configs: BTreeMap<String, Arc<Config>>,
    modes: BTreeMap<String, Mode>,
    version_count: usize,
    bytes: usize,
}

/// A subject and the number of one of its versions.
type VersionKey = (Arc<str>, i32);

struct Version {
    schema: Arc<Schema>,
    deleted: bool,
}

#[derive(Default)]
struct Context {
    schemas: BTreeMap<i32, Arc<Schema>>,
    /// Each id, and a version that has it. An id ends with its last version.
    versions: BTreeSet<(i32, VersionKey)>,
    /// An import can give the same content several ids.
    guids: BTreeSet<(Uuid, i32)>,
    highest_id: i32,
}

/// One version of a subject.
#[derive(Clone, Debug)]
pub(crate) struct SubjectVersion {
    pub subject: Arc<str>,
    pub version: i32,
    /// Whether it is soft-deleted.
    pub deleted: bool,
    pub schema: Arc<Schema>,
}

/// Whether a look-up sees what is soft-deleted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Deleted {
    Hidden,
    Included,
    Only,
}

impl Deleted {
    pub(super) fn admits(self, is_deleted: bool) -> bool {
        self == Self::Included || is_deleted == (self == Self::Only)
    }
}

/// Look-ups.
impl RegistryState {
    /// Returns the matching subjects in order. A subject counts as deleted if all of its versions are.
    pub fn subjects(&self, filter: &SubjectFilter, deleted: Deleted) -> impl Iterator<Item = &Arc<str>> {
        let prefix = filter.common_prefix();
        let from_prefix = self.subjects.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded));
        from_prefix
            .take_while(move |(name, _)| name.starts_with(&prefix))
            .filter(move |(name, versions)| {
                filter.matches(name) && deleted.admits(versions.values().rev().all(|version| version.deleted))
            })
            .map(|(name, _)| name)
    }

    /// Returns the subjects that a setting of `scope` applies to.
    pub fn subjects_in(&self, scope: &str, deleted: Deleted) -> Vec<Arc<str>> {
        if !subject::is_context(scope) {
            return Vec::from_iter(self.versions(scope, deleted).next_back().map(|version| version.subject));
        }
        let filter = if scope == GLOBAL_SCOPE { SubjectFilter::all() } else { SubjectFilter::with_prefix(scope) };
        self.subjects(&filter, deleted).cloned().collect()
    }

    /// Returns a subject's versions, oldest first.
    pub fn versions<'a>(
        &'a self,
        subject: &str,
        deleted: Deleted,
    ) -> impl DoubleEndedIterator<Item = SubjectVersion> + use<'a> {
        self.subjects.get_key_value(subject).into_iter().flat_map(move |(subject, versions)| {
            let admitted = versions.iter().filter(move |(_, version)| deleted.admits(version.deleted));
            admitted.map(|(number, version)| version.describe(subject, *number))
        })
    }

    pub fn version(&self, subject: &str, number: i32) -> Option<SubjectVersion> {
        let (subject, versions) = self.subjects.get_key_value(subject)?;
        Some(versions.get(&number)?.describe(subject, number))
    }

    pub fn schema(&self, context: &str, id: i32) -> Option<&Arc<Schema>> {
        self.contexts.get(context)?.schemas.get(&id)
    }

    /// Returns the schemas of a context that have this GUID, the highest id first.
    pub fn schemas_with_guid(&self, context: &str, guid: Uuid) -> impl Iterator<Item = &Arc<Schema>> {
        self.contexts.get(context).into_iter().flat_map(move |context| {
            context.guids.range((guid, i32::MIN)..=(guid, i32::MAX)).rev().map(|(_, id)| &context.schemas[id])
        })
    }

    /// Returns the versions that have a schema's id, in all subjects or in one, ordered by subject and number.
    pub fn versions_of(&self, schema: &Schema, subject: Option<&str>) -> impl Iterator<Item = SubjectVersion> {
        let first = (schema.id, (subject.unwrap_or_default().into(), i32::MIN));
        let keys = self.contexts.get(&schema.context).map(|context| context.versions.range(first..));
        keys.into_iter()
            .flatten()
            .take_while(move |(id, (name, _))| *id == schema.id && subject.is_none_or(|subject| subject == &**name))
            .filter_map(|(_, (subject, number))| self.version(subject, *number))
    }

    /// Returns the live versions that refer to a version.
    pub fn referrers(&self, target: &SubjectVersion) -> impl Iterator<Item = SubjectVersion> {
        let key = (target.subject.clone(), target.version);
        let from_target = self.references.range((key.clone(), (Arc::default(), i32::MIN))..);
        let keys = from_target.take_while(move |(referenced, _)| *referenced == key);
        keys.filter_map(|(_, (subject, number))| self.version(subject, *number))
    }

    /// Returns the contexts that have been used, in order. The default context sorts first.
    pub fn contexts(&self) -> impl ExactSizeIterator<Item = &Arc<str>> {
        self.contexts.keys()
    }

    pub fn has_context(&self, context: &str) -> bool {
        self.contexts.contains_key(context)
    }

    /// Returns the highest id in a context's records, even if it has been deleted since, or 0.
    pub fn highest_id(&self, context: &str) -> i32 {
        self.contexts.get(context).map_or(0, |context| context.highest_id)
    }

    pub fn config(&self, scope: &str) -> Option<&Arc<Config>> {
        self.configs.get(scope)
    }

    pub fn mode(&self, scope: &str) -> Option<Mode> {
        self.modes.get(scope).copied()
    }

    pub fn version_count(&self) -> usize {
        self.version_count
    }

    /// Returns the estimated size in memory.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// Changes.
impl RegistryState {
    pub fn apply(&mut self, record: RegistryRecord) {
        match record {
            RegistryRecord::Schema { subject, version, value } => {
                self.remove_version(&subject, version);
                if let Some(value) = value {
                    self.add_version(subject, version, value);
                }
            }
            RegistryRecord::DeleteSubject { subject, up_to } => {
                let live = self.versions(&subject, Deleted::Hidden).take_while(|it| Some(it.version) <= up_to);
                Vec::from_iter(live).iter().for_each(|version| self.soft_delete(version));
            }
            RegistryRecord::ClearSubject { scope } => {
                let subjects = self.subjects_in(&scope, Deleted::Included);
                let deleted = Vec::from_iter(subjects.iter().flat_map(|subject| self.versions(subject, Deleted::Only)));
                deleted.iter().for_each(|it| self.remove_version(&it.subject, it.version));
            }
            RegistryRecord::Config { scope, config } => {
                let bytes = ENTRY_BYTES + scope.len();
                self.bytes -= self.configs.remove(&scope).map_or(0, |old| bytes + old.bytes());
                self.bytes += config.as_ref().map_or(0, |new| bytes + new.bytes());
                self.configs.extend(config.map(|config| (scope, config.into())));
            }
            RegistryRecord::Mode { scope, mode } => {
                let bytes = ENTRY_BYTES + scope.len();
                self.bytes -= self.modes.remove(&scope).map_or(0, |_| bytes);
                self.bytes += mode.map_or(0, |_| bytes);
                self.modes.extend(mode.map(|mode| (scope, mode)));
            }
            RegistryRecord::Context { context, exists: true } => drop(self.add_context(&context)),
            RegistryRecord::Context { context, exists: false } => {
                if self.contexts.get(&*context).is_some_and(|context| context.schemas.is_empty()) {
                    self.contexts.remove(&*context);
                    self.bytes -= ENTRY_BYTES + context.len();
                }
            }
        }
    }

    /// Returns the context's shared name.
    fn add_context(&mut self, name: &str) -> Arc<str> {
        if let Some((name, _)) = self.contexts.get_key_value(name) {
            return name.clone();
        }
        self.bytes += ENTRY_BYTES + name.len();
        self.contexts.entry(name.into()).insert_entry(Context::default()).key().clone()
    }

    fn add_version(&mut self, subject: Arc<str>, number: i32, VersionValue { id, content, deleted }: VersionValue) {
        let subject = self.subjects.get_key_value(&subject).map_or(subject, |(shared, _)| shared.clone());
        let schema = self.add_use_of_id(id, content, (subject.clone(), number));
        let version = Version { schema, deleted };
        if !deleted {
            self.references.extend(references_of(&version.describe(&subject, number)));
        }
        self.version_count += 1;
        self.bytes += ENTRY_BYTES + subject.len();
        self.subjects.entry(subject).or_default().insert(number, version);
    }

    /// Returns the schema that has this id. If the id exists, it keeps its content, since clients have cached that.
    fn add_use_of_id(&mut self, id: i32, content: SchemaContent, key: VersionKey) -> Arc<Schema> {
        let name = self.add_context(subject::context_of(&key.0));
        let context = self.contexts.entry(name.clone()).or_default();
        context.highest_id = context.highest_id.max(id);
        context.versions.insert((id, key));
        let schema = context.schemas.entry(id).or_insert_with(|| {
            let guid = content.guid();
            context.guids.insert((guid, id));
            self.bytes += ENTRY_BYTES + content.bytes();
            Arc::new(Schema { id, guid, context: name, content })
        });
        schema.clone()
    }

    fn soft_delete(&mut self, version: &SubjectVersion) {
        for reference in references_of(version) {
            self.references.remove(&reference);
        }
        if let Some(stored) = self.subjects.get_mut(&version.subject).and_then(|it| it.get_mut(&version.version)) {
            stored.deleted = true;
        }
    }

    fn remove_version(&mut self, subject: &str, number: i32) {
        let Some(version) = self.version(subject, number) else { return };
        self.soft_delete(&version);
        if self.subjects.get_mut(subject).is_some_and(|it| it.remove(&number).is_some() && it.is_empty()) {
            self.subjects.remove(subject);
        }
        self.version_count -= 1;
        self.bytes -= ENTRY_BYTES + subject.len();

        let Schema { id, guid, context, content } = &*version.schema;
        let Some(context) = self.contexts.get_mut(context) else { return };
        context.versions.remove(&(*id, (version.subject.clone(), number)));
        let next_use = context.versions.range((*id, (Arc::default(), i32::MIN))..).next();
        if next_use.is_none_or(|(used, _)| used != id) {
            context.schemas.remove(id);
            context.guids.remove(&(*guid, *id));
            self.bytes -= ENTRY_BYTES + content.bytes();
        }
    }
}

impl Version {
    fn describe(&self, subject: &Arc<str>, version: i32) -> SubjectVersion {
        SubjectVersion { subject: subject.clone(), version, deleted: self.deleted, schema: self.schema.clone() }
    }
}

/// Returns a version's entries for [`RegistryState::references`].
fn references_of(version: &SubjectVersion) -> impl Iterator<Item = (VersionKey, VersionKey)> {
    version.schema.content.references.iter().map(|reference| {
        let target = subject::resolve(&version.schema.context, &reference.subject);
        ((target.into(), reference.version), (version.subject.clone(), version.version))
    })
}
