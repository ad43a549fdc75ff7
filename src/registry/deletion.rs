//! Deleting versions, subjects and contexts. A version is soft-deleted first, which hides it and keeps its id.

use std::sync::Arc;

use super::lookup::check_subject_exists;
use super::record::{RegistryRecord, VersionValue};
use super::state::{Deleted, RegistryState, SubjectVersion};
use super::store::Change;
use super::subject::{self, DEFAULT_CONTEXT};
use super::{Registry, RegistryError, VersionSpec};

impl Registry {
    /// Returns the number of the deleted version.
    pub(super) fn decide_version_deletion(
        &self,
        subject: &str,
        spec: VersionSpec,
        is_permanent: bool,
    ) -> Result<Change<i32>, RegistryError> {
        let writable = self.check_writable(subject);
        let state = self.store.state();
        check_subject_exists(&state, subject, Deleted::Included)?;
        let found = spec.find(&state, subject, Deleted::Included).ok_or_else(|| spec.not_found())?;
        if found.deleted && !is_permanent {
            return Err(RegistryError::version_soft_deleted(subject, found.version));
        }
        writable?;
        check_unreferenced(&state, &found)?;
        let records = if !is_permanent {
            let value = VersionValue { id: found.schema.id, content: found.schema.content.clone(), deleted: true };
            vec![RegistryRecord::Schema { subject: found.subject, version: found.version, value: Some(value) }]
        } else if !found.deleted {
            return Err(RegistryError::version_not_soft_deleted(subject, found.version));
        } else if state.versions(subject, Deleted::Included).nth(1).is_some() {
            vec![found.tombstone()]
        } else {
            subject_tombstones(&state, &found.subject)
        };
        Ok(Change { records, result: found.version })
    }

    /// Returns the numbers of the deleted versions.
    pub(super) fn decide_subject_deletion(
        &self,
        subject: &str,
        is_permanent: bool,
    ) -> Result<Change<Vec<i32>>, RegistryError> {
        let writable = self.check_writable(subject);
        let state = self.store.state();
        let highest = state.versions(subject, Deleted::Included).next_back();
        let highest = highest.ok_or_else(|| RegistryError::subject_not_found(subject))?;
        let versions =
            Vec::from_iter(state.versions(subject, if is_permanent { Deleted::Included } else { Deleted::Hidden }));
        if versions.is_empty() {
            return Err(RegistryError::subject_soft_deleted(subject));
        }
        writable?;
        for version in &versions {
            check_unreferenced(&state, version)?;
            if is_permanent && !version.deleted {
                return Err(RegistryError::subject_not_soft_deleted(subject));
            }
        }
        // Compaction keeps only a subject's last `DeleteSubject`, so each covers the versions of those before it.
        let records = match is_permanent {
            true => subject_tombstones(&state, &highest.subject),
            false => vec![RegistryRecord::DeleteSubject { subject: highest.subject, up_to: Some(highest.version) }],
        };
        Ok(Change { records, result: versions.iter().map(|version| version.version).collect() })
    }

    pub(super) fn decide_context_deletion(&self, context: &str) -> Result<Change<()>, RegistryError> {
        let state = self.store.state();
        let scope = subject::qualify(context, "");
        if !state.subjects_in(&scope, Deleted::Included).is_empty() {
            return Err(RegistryError::context_not_empty(context));
        }
        let exists = context != DEFAULT_CONTEXT && state.has_context(context);
        let record = exists.then(|| RegistryRecord::Context { context: context.to_owned(), exists: false });
        Ok(Change { records: Vec::from_iter(record), result: () })
    }
}

pub(super) fn check_unreferenced(state: &RegistryState, version: &SubjectVersion) -> Result<(), RegistryError> {
    match state.referrers(version).next() {
        Some(_) => Err(RegistryError::reference_exists(&version.subject, version.version)),
        None => Ok(()),
    }
}

/// Returns the records that remove a subject's versions. The `DeleteSubject` goes last, because without it a replay
/// would find the remaining versions live.
pub(super) fn version_tombstones(state: &RegistryState, subject: &Arc<str>) -> impl Iterator<Item = RegistryRecord> {
    let versions = state.versions(subject, Deleted::Included).map(|version| version.tombstone());
    versions.chain([RegistryRecord::DeleteSubject { subject: subject.clone(), up_to: None }])
}

/// Returns the records that remove a subject with its config and its mode.
fn subject_tombstones(state: &RegistryState, subject: &Arc<str>) -> Vec<RegistryRecord> {
    let config = state.config(subject).map(|_| RegistryRecord::Config { scope: subject.to_string(), config: None });
    let mode = state.mode(subject).map(|_| RegistryRecord::Mode { scope: subject.to_string(), mode: None });
    version_tombstones(state, subject).chain(config).chain(mode).collect()
}

impl SubjectVersion {
    pub(super) fn tombstone(&self) -> RegistryRecord {
        RegistryRecord::Schema { subject: self.subject.clone(), version: self.version, value: None }
    }
}
