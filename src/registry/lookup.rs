//! Look-ups of subjects, versions and ids. They read only memory, and parse no schema.
//!
//! As in Confluent's registry, a subject without a context that the default context lacks is looked for in the others.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;

use uuid::Uuid;

use super::state::{Deleted, RegistryState, SubjectVersion};
use super::subject::{self, DEFAULT_CONTEXT, SubjectFilter};
use super::{Registry, RegistryError, Schema};

/// Which version of a subject a request names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum VersionSpec {
    /// The live version with the highest number.
    Latest,
    Number(i32),
}

impl Registry {
    pub fn subjects(&self, filter: &SubjectFilter, deleted: Deleted) -> Vec<Arc<str>> {
        self.store.state().subjects(filter, deleted).cloned().collect()
    }

    /// Returns the numbers of a subject's versions, in order.
    pub fn versions(&self, subject: &str, deleted: Deleted) -> Result<Vec<i32>, RegistryError> {
        let state = self.store.state();
        check_subject_exists(&state, subject, if deleted == Deleted::Hidden { deleted } else { Deleted::Included })?;
        Ok(state.versions(subject, deleted).map(|version| version.version).collect())
    }

    pub fn version(&self, subject: &str, spec: VersionSpec, deleted: Deleted) -> Result<SubjectVersion, RegistryError> {
        let state = self.store.state();
        if let Some(found) = in_any_context(&state, subject).find_map(|subject| spec.find(&state, &subject, deleted)) {
            return Ok(found);
        }
        check_subject_exists(&state, subject, deleted)?;
        Err(spec.not_found())
    }

    /// Returns the schema with this id in the context of `subject`, or in the default context.
    pub fn schema_by_id(&self, id: i32, subject: Option<&str>) -> Result<Arc<Schema>, RegistryError> {
        self.version_by_id(id, subject).map(|version| version.schema)
    }

    /// Returns a version that has this id: one of `subject`, if that has one.
    pub(super) fn version_by_id(&self, id: i32, subject: Option<&str>) -> Result<SubjectVersion, RegistryError> {
        let state = self.store.state();
        let subject = subject.unwrap_or_default();
        let context = subject::context_of(subject);
        let in_subject = |subject: String| {
            state.versions_of(state.schema(subject::context_of(&subject), id)?, Some(&subject)).last()
        };
        let in_context = || state.versions_of(state.schema(context, id)?, None).next();
        let found = match subject::is_context(subject) {
            true => in_context(),
            false => in_any_context(&state, subject).find_map(in_subject).or_else(in_context),
        };
        found.ok_or_else(|| RegistryError::id_not_found(id))
    }

    /// Returns the versions that have an id, ordered by subject. `subject` names the context.
    pub fn versions_of_id(
        &self,
        id: i32,
        subject: Option<&str>,
        deleted: Deleted,
    ) -> Result<Vec<SubjectVersion>, RegistryError> {
        let schema = self.schema_by_id(id, subject).map_err(|_| RegistryError::schema_not_found())?;
        Ok(self.store.state().versions_of(&schema, None).filter(|version| deleted.admits(version.deleted)).collect())
    }

    pub fn schema_by_guid(&self, guid: Uuid) -> Result<Arc<Schema>, RegistryError> {
        let state = self.store.state();
        let found = state.contexts().find_map(|context| state.schemas_with_guid(context, guid).next());
        found.cloned().ok_or_else(|| RegistryError::id_not_found(guid))
    }

    /// Returns the schema with this GUID in each context that has one.
    pub(super) fn schemas_by_guid(&self, guid: Uuid) -> Vec<Arc<Schema>> {
        let state = self.store.state();
        state.contexts().filter_map(|context| state.schemas_with_guid(context, guid).next().cloned()).collect()
    }

    /// Returns the ids of the live versions that refer to a version, in order.
    pub fn referenced_by(&self, version: &SubjectVersion) -> Vec<i32> {
        let ids = BTreeSet::from_iter(self.store.state().referrers(version).map(|referrer| referrer.schema.id));
        Vec::from_iter(ids)
    }

    /// Returns the first `count` versions of the matching subjects, ordered by subject and number.
    pub(super) fn all_versions(
        &self,
        filter: &SubjectFilter,
        deleted: Deleted,
        is_latest_only: bool,
        count: usize,
    ) -> Vec<SubjectVersion> {
        let state = self.store.state();
        let subjects = state.subjects(filter, Deleted::Included);
        match is_latest_only {
            true => subjects.filter_map(|subject| state.versions(subject, deleted).next_back()).take(count).collect(),
            false => subjects.flat_map(|subject| state.versions(subject, deleted)).take(count).collect(),
        }
    }

    /// Returns the latest version whose metadata has all of these properties.
    pub(super) fn latest_with_properties(
        &self,
        subject: &str,
        properties: &[(&str, &str)],
        deleted: Deleted,
    ) -> Result<SubjectVersion, RegistryError> {
        let state = self.store.state();
        check_subject_exists(&state, subject, deleted)?;
        let found = state.versions(subject, deleted).rfind(|version| {
            let content = &version.schema.content;
            content.metadata.is_some() && properties.iter().all(|(name, value)| content.property(name) == Some(value))
        });
        found.ok_or_else(RegistryError::schema_not_found)
    }

    /// Returns the default context, and those that have been used.
    pub(super) fn contexts(&self) -> Vec<Arc<str>> {
        let state = self.store.state();
        let others = state.contexts().filter(|context| &***context != DEFAULT_CONTEXT).cloned();
        [DEFAULT_CONTEXT.into()].into_iter().chain(others).collect()
    }
}

/// Returns `subject`, and if it has no context, the same name in each other context.
pub(super) fn in_any_context(state: &RegistryState, subject: &str) -> impl Iterator<Item = String> {
    let count = if subject::has_context(subject) { 0 } else { usize::MAX };
    let others = state.contexts().filter(|context| &***context != DEFAULT_CONTEXT).take(count);
    [subject.to_owned()].into_iter().chain(others.map(move |context| subject::qualify(context, subject)))
}

pub(super) fn check_subject_exists(
    state: &RegistryState,
    subject: &str,
    deleted: Deleted,
) -> Result<(), RegistryError> {
    state.versions(subject, deleted).next_back().map(drop).ok_or_else(|| RegistryError::subject_not_found(subject))
}

impl VersionSpec {
    pub(super) fn find(self, state: &RegistryState, subject: &str, deleted: Deleted) -> Option<SubjectVersion> {
        match self {
            Self::Latest => state.versions(subject, Deleted::Hidden).next_back(),
            Self::Number(number) => state.version(subject, number).filter(|found| deleted.admits(found.deleted)),
        }
    }

    pub(super) fn not_found(self) -> RegistryError {
        RegistryError::version_not_found(match self {
            Self::Latest => -1,
            Self::Number(number) => number,
        })
    }
}

impl FromStr for VersionSpec {
    type Err = RegistryError;

    fn from_str(text: &str) -> Result<Self, RegistryError> {
        match text.trim().parse() {
            Ok(-1) => Ok(Self::Latest),
            Ok(number @ 1..) => Ok(Self::Number(number)),
            Err(_) if text.trim().eq_ignore_ascii_case("latest") => Ok(Self::Latest),
            _ => Err(RegistryError::invalid_version(text)),
        }
    }
}
