//! Checks a new schema against a subject's versions, as its compatibility level asks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::config::{CompatibilityLevel, CompatibilityPolicy, Config};
use super::registration::{Candidate, SchemaRequest};
use super::schema::Comparison;
use super::state::{Deleted, SubjectVersion};
use super::{Registry, RegistryError, VersionSpec};

/// A transitive check is given up once it has taken this long, because other writes wait for it.
const MAX_CHECK_TIME: Duration = Duration::from_secs(20);
/// How much of the earlier schema a message quotes.
const MAX_QUOTED_BYTES: usize = 10 * 1024;

/// Why a schema may not follow one of a subject's versions.
#[derive(Debug)]
pub(super) struct Incompatibility {
    pub level: CompatibilityLevel,
    pub version: i32,
    /// There is at least one.
    pub reasons: Vec<String>,
    earlier_text: Arc<str>,
}

impl Registry {
    /// Checks a schema without storing it: against one version, or against those that the level names.
    pub(super) fn test_compatibility(
        &self,
        subject: &str,
        version: Option<VersionSpec>,
        request: &SchemaRequest,
    ) -> Result<Option<Incompatibility>, RegistryError> {
        let chosen = version.map(|spec| (spec, spec.find(&self.store.state(), subject, Deleted::Hidden)));
        if let Some((VersionSpec::Number(number), None)) = chosen {
            return Err(RegistryError::version_not_found(number));
        }
        let config = self.effective_config(subject);
        let candidate = self.candidate(subject, request.content()?, request.normalizes(&config), Deleted::Hidden)?;
        match chosen {
            Some((_, found)) => self.compare(&config, &candidate, compared(&config, &candidate, found.into_iter())),
            None => self.check_compatibility(subject, &config, &candidate),
        }
    }

    /// Compares a schema with the versions that the level names, the latest first, and stops at the first that differs.
    pub(super) fn check_compatibility(
        &self,
        subject: &str,
        config: &Config,
        candidate: &Candidate,
    ) -> Result<Option<Incompatibility>, RegistryError> {
        let versions = compared(config, candidate, self.store.state().versions(subject, Deleted::Hidden).rev());
        self.compare(config, candidate, versions)
    }

    fn compare(
        &self,
        config: &Config,
        candidate: &Candidate,
        versions: Vec<SubjectVersion>,
    ) -> Result<Option<Incompatibility>, RegistryError> {
        let started = Instant::now();
        for SubjectVersion { version, schema, .. } in versions {
            if started.elapsed() > MAX_CHECK_TIME {
                return Err(RegistryError::timed_out(format!(
                    "the subject's versions cannot be compared in {MAX_CHECK_TIME:?}: delete some, or use a level that \
                     is not transitive"
                )));
            }
            let level = level_of(config);
            let mut reasons = Vec::new();
            if schema.content.schema_type == candidate.content.schema_type {
                let earlier = self.parse(&schema)?;
                let lenient = config.compatibility_policy == Some(CompatibilityPolicy::Lenient);
                if level.is_forward() {
                    reasons.extend(
                        earlier.incompatibilities(&candidate.parsed, Comparison { reader_is_new: false, lenient }),
                    );
                }
                if level.is_backward() {
                    reasons.extend(
                        candidate.parsed.incompatibilities(&earlier, Comparison { reader_is_new: true, lenient }),
                    );
                }
            } else {
                reasons.push("Incompatible because of different schema type".to_owned());
            }
            if !reasons.is_empty() {
                return Ok(Some(Incompatibility {
                    level,
                    version,
                    reasons,
                    earlier_text: schema.content.text.clone(),
                }));
            }
        }
        Ok(None)
    }
}

/// Returns those of `newest_first` that the config has a candidate compared with.
fn compared(
    config: &Config,
    candidate: &Candidate,
    newest_first: impl Iterator<Item = SubjectVersion>,
) -> Vec<SubjectVersion> {
    let is_in_group = |version: &SubjectVersion| {
        let group = config.compatibility_group.as_deref();
        group.is_none_or(|name| version.schema.content.property(name) == candidate.content.property(name))
    };
    newest_first.filter(is_in_group).take(level_of(config).compared_versions()).collect()
}

fn level_of(config: &Config) -> CompatibilityLevel {
    config.compatibility_level.expect("an effective config has a level")
}

impl Incompatibility {
    /// Returns the reasons, followed by the notes on the earlier schema and the level that Confluent adds.
    pub fn messages(&self) -> Vec<String> {
        let Self { level, version, reasons, earlier_text } = self;
        let earlier = match &earlier_text[..earlier_text.floor_char_boundary(MAX_QUOTED_BYTES)] {
            whole if whole.len() == earlier_text.len() => format!("{{oldSchema: '{whole}'}}"),
            start => format!("{{oldSchema: <truncated> '{start}...'}}"),
        };
        let config = format!("{{validateFields: 'false', compatibility: '{level}'}}");
        [&reasons[..], &[format!("{{oldSchemaVersion: {version}}}"), earlier, config]].concat()
    }
}
