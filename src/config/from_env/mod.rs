//! `--from-env`: reads the environment variables of the Docker images `apache/kafka`, `confluentinc/cp-kafka`,
//! `bitnami/kafka` and `wurstmeister/kafka`.
//!
//! The four images agree wherever they read the same variable, so there is no need to know which one was meant. Each
//! variable is either used or reported as ignored. No message quotes the value of an ignored variable, since it may be
//! a secret.

mod addresses;
mod peers;
mod security;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use self::security::jaas_file_of;
pub(super) use self::variables::BITNAMI_PREFIX;
pub(crate) use self::variables::property_name;
use super::merge::{is_security_plugin_property, is_silently_ignored};
use super::{ConfigError, DataDir, PropertySetting, StartupOptions, broker, items};

/// Environment variables, by name.
pub(crate) type EnvVariables = BTreeMap<String, String>;

pub(crate) struct FromEnv {
    /// All sources of options, weakest first.
    pub sources: Vec<StartupOptions>,
    /// The variables that have no effect, described for the start-up message.
    pub ignored: Vec<String>,
}

impl FromEnv {
    /// Inserts the options from Kafka's variables between the `weaker` and the `stronger` sources, and then applies the
    /// images' conventions to all of them.
    ///
    /// The first of `weaker` must hold the defaults. Secret files that the variables name are looked up under `root`.
    pub fn read(
        weaker: Vec<StartupOptions>,
        mut variables: EnvVariables,
        stronger: Vec<StartupOptions>,
        root: &Path,
    ) -> Result<Self, ConfigError> {
        variables.retain(|name, value| Self::is_image_variable(name) && !value.trim().is_empty());
        let (imported, mut ignored) = variables::import(variables.clone())?;
        let positions = weaker.len()..weaker.len() + imported.len();
        let mut sources: Vec<StartupOptions> = weaker.into_iter().chain(imported).chain(stronger).collect();
        sources.iter_mut().for_each(use_log_dir_as_data_dir);
        addresses::infer_listeners(&mut sources)?;
        peers::check(&sources)?;
        let conventions = security::apply_conventions(&sources, &mut variables, root)?;
        for source in &mut sources[positions] {
            let unknown = source.set.extract_if(.., |PropertySetting { name, .. }| {
                (broker::definition(name).is_none() || is_silently_ignored(name)) && !is_security_plugin_property(name)
            });
            ignored.extend(unknown.filter(|it| variables.contains_key(&it.origin)).map(variables::describe_unknown));
        }
        sources.insert(1, conventions);
        ignored.sort();
        Ok(Self { sources, ignored })
    }

    /// Whether one of the images would read a variable of this name.
    pub fn is_image_variable(name: &str) -> bool {
        variables::is_image_variable(name)
    }
}

/// Uses the first of Kafka's log directories as the data directory, since Ottla has only one.
fn use_log_dir_as_data_dir(source: &mut StartupOptions) {
    let [dirs, dir, metadata] = ["log.dirs", "log.dir", "metadata.log.dir"].map(|name| take(source, name));
    let first = |list: PropertySetting| items(&list.value).next().map(PathBuf::from);
    let named = dirs.or(dir).or(metadata).and_then(first);
    source.data_dir = source.data_dir.take().or(named.map(DataDir::At));
}

/// Removes a property from a source, and returns its last setting there.
fn take(source: &mut StartupOptions, name: &str) -> Option<PropertySetting> {
    source.set.extract_if(.., |assignment| assignment.name == name).last()
}

/// Returns the setting of a property that takes precedence.
fn effective_setting<'a>(sources: &'a [StartupOptions], name: &str) -> Option<&'a PropertySetting> {
    sources.iter().flat_map(|source| &source.set).rfind(|assignment| assignment.name == name)
}
