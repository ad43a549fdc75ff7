//! Registering a schema as a subject's next version, and finding the version that has a given schema.

use std::sync::Arc;

use uuid::Uuid;

use super::config::{Config, Mode};
use super::content::{Metadata, RuleSet, Schema, SchemaContent};
use super::lookup::{check_subject_exists, in_any_context};
use super::parser::MAX_IMPORTS;
use super::record::{RegistryRecord, VersionValue};
use super::schema::limits::MAX_SCHEMA_BYTES;
use super::schema::{ParsedSchema, SchemaType};
use super::state::{Deleted, ENTRY_BYTES, SubjectVersion};
use super::store::Change;
use super::subject::{self, DEFAULT_CONTEXT};
use super::{Registry, RegistryError, VersionSpec};

/// Some look-ups visit every context.
const MAX_CONTEXTS: usize = 1000;
/// How many of a subject's latest versions are searched for a schema that is written in another form. A schema with
/// the stored text is found in any version.
const MAX_EQUIVALENCE_CHECKS: usize = 100;

/// A schema as a request gives it.
pub(super) struct SchemaRequest {
    /// Its text is empty if the request only changes the metadata or rules of the latest version.
    pub content: SchemaContent,
    /// Only for an import.
    pub id: Option<i32>,
    /// The number that the new version must have. `Latest` asks for a new version unless the latest has this content.
    pub version: Option<VersionSpec>,
    pub normalize: bool,
}

/// A valid schema, in the form in which it would be stored.
pub(super) struct Candidate {
    pub content: SchemaContent,
    guid: Uuid,
    pub parsed: Arc<ParsedSchema>,
}

impl Registry {
    /// Returns the live version of `subject` that has this schema, after adding one if there is none.
    pub(super) async fn register(
        &self,
        subject: &str,
        request: &SchemaRequest,
    ) -> Result<SubjectVersion, RegistryError> {
        subject::check_subject(subject)?;
        request.content.rule_set.as_deref().map_or(Ok(()), RuleSet::validate)?;
        // Every producer registers its schema when it starts. That must not wait for a write, or need the topic.
        if let Some(registered) = self.run_blocking(|| self.find_registered(subject, request)).await? {
            return Ok(registered);
        }
        self.write(|| self.decide_registration(subject, request)).await
    }

    /// Returns the version of `subject` that has this schema.
    pub(super) fn look_up(
        &self,
        subject: &str,
        request: &SchemaRequest,
        deleted: Deleted,
    ) -> Result<SubjectVersion, RegistryError> {
        let subjects = {
            let state = self.store.state();
            let exists = |name: &String| check_subject_exists(&state, name, deleted).is_ok();
            Vec::from_iter(in_any_context(&state, subject).filter(|name| name == subject || exists(name)))
        };
        let mut first_error = None;
        for name in subjects {
            match self.look_up_in(&name, request, deleted) {
                Ok(Some(found)) => return Ok(found),
                Err(error) if name == subject => first_error = Some(error),
                Ok(None) | Err(_) => {}
            }
        }
        first_error.map_or(Ok(()), Err)?;
        check_subject_exists(&self.store.state(), subject, deleted)?;
        Err(RegistryError::schema_not_found())
    }

    /// Tries the content as it is given, and then with the metadata and rules that a registration would add.
    fn look_up_in(
        &self,
        subject: &str,
        request: &SchemaRequest,
        deleted: Deleted,
    ) -> Result<Option<SubjectVersion>, RegistryError> {
        if request.is_empty() {
            return Ok(None);
        }
        let config = self.effective_config(subject);
        let find = |content| {
            let candidate = self.candidate(subject, content, request.normalizes(&config), Deleted::Included)?;
            Ok(self.find_version(subject, &candidate, deleted))
        };
        let latest = VersionSpec::Latest.find(&self.store.state(), subject, Deleted::Hidden);
        match (find(request.content()?)?, request.completed_content(&config, latest.as_ref())?) {
            (None, completed) if completed != request.content => find(completed),
            (found, _) => Ok(found),
        }
    }

    /// Returns the version that makes a registration needless. Neither the mode nor the level is checked for it.
    fn find_registered(&self, subject: &str, request: &SchemaRequest) -> Result<Option<SubjectVersion>, RegistryError> {
        let config = self.effective_config(subject);
        if request.is_empty() || config.changes_content() {
            return Ok(None);
        }
        let candidate = self.candidate(subject, request.content()?, request.normalizes(&config), Deleted::Included)?;
        let found = match (request.version, request.id) {
            (None, _) => self.find_version(subject, &candidate, Deleted::Hidden),
            (Some(VersionSpec::Number(_)), None) => None,
            (Some(spec), _) => {
                let named = spec.find(&self.store.state(), subject, Deleted::Hidden);
                named.filter(|version| self.is_equivalent(&candidate, version))
            }
        };
        Ok(found.filter(|version| request.id.is_none_or(|id| id == version.schema.id)))
    }

    fn decide_registration(
        &self,
        subject: &str,
        request: &SchemaRequest,
    ) -> Result<Change<SubjectVersion>, RegistryError> {
        let is_import = self.check_mode_for_registration(subject, request)?;
        let config = self.effective_config(subject);
        let number = self.new_version_number(subject, request, is_import)?;
        let (content, referenced) = match is_import {
            true => (request.content()?, Deleted::Included),
            false => (self.content_of_next_version(subject, request, &config, number)?, Deleted::Hidden),
        };
        let candidate = self.candidate(subject, content, request.normalizes(&config), referenced)?;
        if request.version.is_none()
            && let Some(found) = self.find_version(subject, &candidate, Deleted::Hidden)
            && request.id.is_none_or(|id| id == found.schema.id)
        {
            return Ok(Change { records: Vec::new(), result: found });
        }
        if !is_import && let Some(incompatibility) = self.check_compatibility(subject, &config, &candidate)? {
            return Err(RegistryError::incompatible(subject, incompatibility));
        }
        let schema = self.assign_id(subject, candidate, request.id)?;
        let version = SubjectVersion { subject: subject.into(), version: number, deleted: false, schema };
        Ok(Change { records: self.records_for(&version)?, result: version })
    }

    /// Returns whether the registration is an import.
    fn check_mode_for_registration(&self, subject: &str, request: &SchemaRequest) -> Result<bool, RegistryError> {
        self.check_writable(subject)?;
        match (self.effective_mode(subject) == Mode::Import, request.id.is_some()) {
            (true, false) => Err(RegistryError::not_permitted(format!("Subject {subject} is not in read-write mode"))),
            (false, true) => Err(RegistryError::not_permitted(format!("Subject {subject} is not in import mode"))),
            (is_import, _) => Ok(is_import),
        }
    }

    fn new_version_number(
        &self,
        subject: &str,
        request: &SchemaRequest,
        is_import: bool,
    ) -> Result<i32, RegistryError> {
        let highest = self.store.state().versions(subject, Deleted::Included).next_back();
        let next = highest.map_or(0, |highest| highest.version).checked_add(1);
        match request.version {
            Some(VersionSpec::Number(given)) if is_import || Some(given) == next => Ok(given),
            Some(VersionSpec::Number(_)) => {
                Err(RegistryError::new(RegistryError::INVALID_SCHEMA, "Version is not one more than previous version"))
            }
            _ => next.ok_or_else(|| RegistryError::not_permitted(format!("Subject {subject} has no version left"))),
        }
    }

    fn content_of_next_version(
        &self,
        subject: &str,
        request: &SchemaRequest,
        config: &Config,
        number: i32,
    ) -> Result<SchemaContent, RegistryError> {
        let latest = VersionSpec::Latest.find(&self.store.state(), subject, Deleted::Hidden);
        let mut content = request.completed_content(config, latest.as_ref())?;
        if request.version.is_some() || content.has_version_property() {
            content.set_version_property(number);
        }
        Ok(content)
    }

    /// Validates content, and puts it in the form in which it is stored. `referenced` says whether it may refer to
    /// soft-deleted versions.
    pub(super) fn candidate(
        &self,
        subject: &str,
        mut content: SchemaContent,
        normalize: bool,
        referenced: Deleted,
    ) -> Result<Candidate, RegistryError> {
        let context = subject::context_of(subject);
        check_size(&content)?;
        self.pin_references(context, &mut content.references);
        let mut parsed = self.parse_content(context, &content, content.guid(), referenced)?;
        if normalize {
            content.text = parsed.normalized().map_err(RegistryError::invalid_schema)?.into();
            content.references.sort();
            content.references.dedup();
            check_size(&content)?;
            parsed = self.parse_content(context, &content, content.guid(), referenced)?;
        } else {
            content.text = parsed.canonical().into();
            check_size(&content)?;
        }
        Ok(Candidate { guid: content.guid(), content, parsed })
    }

    /// Returns the latest version of `subject` that has the candidate's content, or else an equivalent one.
    fn find_version(&self, subject: &str, candidate: &Candidate, deleted: Deleted) -> Option<SubjectVersion> {
        let latest = {
            let state = self.store.state();
            let schemas = state.schemas_with_guid(subject::context_of(subject), candidate.guid);
            let versions = schemas
                .filter(|schema| schema.content == candidate.content)
                .flat_map(|schema| state.versions_of(schema, Some(subject)))
                .filter(|version| deleted.admits(version.deleted));
            if let Some(exact) = versions.max_by_key(|version| version.version) {
                return Some(exact);
            }
            Vec::from_iter(state.versions(subject, deleted).rev().take(MAX_EQUIVALENCE_CHECKS))
        };
        latest.into_iter().find(|version| self.is_equivalent(candidate, version))
    }

    /// Whether a candidate is a version's schema in any form: with its references inlined, or as a Protobuf descriptor.
    fn is_equivalent(&self, candidate: &Candidate, version: &SubjectVersion) -> bool {
        let (given, stored) = (&candidate.content, &version.schema.content);
        let is_inlined = given.references.is_empty() && !stored.references.is_empty();
        let may_differ_in_form = is_inlined || given.schema_type == SchemaType::Protobuf;
        let has_same_meaning = || self.parse(&version.schema).is_ok_and(|stored| candidate.parsed.same_as(&stored));
        given.schema_type == stored.schema_type
            && (is_inlined || given.references == stored.references)
            && given.has_contract_of(stored, version.version)
            && (given.text == stored.text || (may_differ_in_form && has_same_meaning()))
    }

    /// Returns the schema with the id that an import gives, the id that this content has already, or a new id.
    fn assign_id(&self, subject: &str, candidate: Candidate, given: Option<i32>) -> Result<Arc<Schema>, RegistryError> {
        let context = subject::context_of(subject);
        let Candidate { content, guid, .. } = candidate;
        let existing = match (given, self.store.state()) {
            (Some(id), state) => state.schema(context, id).cloned(),
            (None, state) => state.schemas_with_guid(context, guid).find(|schema| schema.content == content).cloned(),
        };
        let subject_bytes = ENTRY_BYTES + subject.len();
        match existing {
            Some(schema) if schema.content == content => self.check_room_for(1, subject_bytes).map(|()| schema),
            Some(schema) => Err(RegistryError::not_permitted(format!(
                "Overwrite new schema with id {} is not permitted.",
                schema.id
            ))),
            None => {
                self.check_room_for(1, subject_bytes + ENTRY_BYTES + content.bytes())?;
                let id = given.or_else(|| self.store.highest_id(context).checked_add(1)).ok_or_else(|| {
                    RegistryError::not_permitted(format!("The context {context} has used its highest id: use another"))
                })?;
                Ok(Arc::new(Schema { id, guid, context: context.into(), content }))
            }
        }
    }

    fn records_for(&self, new: &SubjectVersion) -> Result<Vec<RegistryRecord>, RegistryError> {
        let SubjectVersion { subject, version, schema, .. } = new;
        let state = self.store.state();
        let mut records = Vec::new();
        if &*schema.context != DEFAULT_CONTEXT && !state.has_context(&schema.context) {
            if state.contexts().len() >= MAX_CONTEXTS {
                let message = format!("The registry holds at most {MAX_CONTEXTS} contexts: delete some");
                return Err(RegistryError::not_permitted(message));
            }
            records.push(RegistryRecord::Context { context: schema.context.to_string(), exists: true });
        }
        let value = VersionValue { id: schema.id, content: schema.content.clone(), deleted: false };
        records.push(RegistryRecord::Schema { subject: subject.clone(), version: *version, value: Some(value) });
        // The new version takes the place of soft-deleted ones with its id. They go last, so the id exists throughout.
        let replaced = state.versions_of(schema, Some(subject)).filter(|old| old.deleted && old.version < *version);
        records.extend(replaced.map(|old| old.tombstone()));
        Ok(records)
    }
}

impl SchemaRequest {
    pub fn normalizes(&self, config: &Config) -> bool {
        self.normalize || config.normalize == Some(true)
    }

    /// Returns the content as it is given, which must have a text.
    pub fn content(&self) -> Result<SchemaContent, RegistryError> {
        if self.is_empty() { Err(RegistryError::empty_schema()) } else { Ok(self.content.clone()) }
    }

    fn is_empty(&self) -> bool {
        self.content.text.trim().is_empty()
    }

    /// Takes the text, metadata and rules that the request lacks from the latest version, and adds those of the config.
    fn completed_content(
        &self,
        config: &Config,
        latest: Option<&SubjectVersion>,
    ) -> Result<SchemaContent, RegistryError> {
        let latest = latest.map(|latest| &latest.schema.content);
        let metadata = self.content.metadata.as_deref().or_else(|| latest?.metadata.as_deref());
        let rule_set = self.content.rule_set.as_deref().or_else(|| latest?.rule_set.as_deref());
        let metadata = Metadata::merge([config.default_metadata.as_ref(), metadata, config.override_metadata.as_ref()]);
        let rule_set = RuleSet::merge([config.default_rule_set.as_ref(), rule_set, config.override_rule_set.as_ref()]);
        let schema = self.content().or_else(|empty| latest.cloned().ok_or(empty))?;
        Ok(SchemaContent { metadata: metadata.map(Box::new), rule_set: rule_set.map(Box::new), ..schema })
    }
}

/// The limit covers the references, metadata and rules too.
fn check_size(content: &SchemaContent) -> Result<(), RegistryError> {
    if content.references.len() > MAX_IMPORTS {
        Err(RegistryError::invalid_schema(format!("it refers to more than {MAX_IMPORTS} schemas")))
    } else if content.bytes() > MAX_SCHEMA_BYTES {
        Err(RegistryError::too_large("schema", MAX_SCHEMA_BYTES))
    } else {
        Ok(())
    }
}
