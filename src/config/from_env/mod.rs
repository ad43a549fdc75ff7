//! `--from-env`: settings that were written for `apache/kafka`, `confluentinc/cp-kafka`, `bitnami/kafka` or
//! `wurstmeister/kafka`.
//!
//! The four agree wherever they read the same variable, so nothing needs to know which of them was meant. A variable
//! is either used or named as ignored, and no message repeats the value of one that is ignored, which may be a secret.

mod addresses;
mod peers;
mod security;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use self::security::jaas_file_of;
use super::merge::is_for_security;
use super::{Assignment, ConfigError, DataDir, Options, broker, items};

/// The environment, by name.
pub(crate) type Variables = BTreeMap<String, String>;

pub(crate) struct FromEnv {
    /// Weakest first.
    pub sources: Vec<Options>,
    /// What has no meaning here, in words for the start-up message.
    pub ignored: Vec<String>,
}

impl FromEnv {
    /// Puts Kafka's variables between the `weaker` sources, of which the first holds the defaults, and the `stronger`.
    /// All are then read as the images read them. The secrets that variables name are looked for below `root`.
    pub fn read(
        weaker: Vec<Options>,
        mut variables: Variables,
        stronger: Vec<Options>,
        root: &Path,
    ) -> Result<Self, ConfigError> {
        variables.retain(|name, value| Self::concerns(name) && !value.trim().is_empty());
        let (imported, mut ignored) = variables::import(variables.clone())?;
        let positions = weaker.len()..weaker.len() + imported.len();
        let mut sources: Vec<Options> = weaker.into_iter().chain(imported).chain(stronger).collect();
        sources.iter_mut().for_each(adopt_log_dirs);
        addresses::complete(&mut sources)?;
        peers::check(&sources)?;
        let conventions = security::conventions(&sources, &mut variables, root)?;
        for source in &mut sources[positions] {
            let unknown = source
                .set
                .extract_if(.., |Assignment { name, .. }| broker::definition(name).is_none() && !is_for_security(name));
            ignored.extend(unknown.filter(|it| variables.contains_key(&it.origin)).map(variables::describe_unknown));
        }
        sources.insert(1, conventions);
        ignored.sort();
        Ok(Self { sources, ignored })
    }

    /// Whether a variable of this name is meant for one of the images.
    pub fn concerns(name: &str) -> bool {
        variables::concerns(name)
    }
}

/// Ottla keeps everything in one directory, and so takes the first.
fn adopt_log_dirs(source: &mut Options) {
    let [dirs, dir, metadata] = ["log.dirs", "log.dir", "metadata.log.dir"].map(|name| take(source, name));
    let first = |list: Assignment| items(&list.value).next().map(PathBuf::from);
    let named = dirs.or(dir).or(metadata).and_then(first);
    source.data_dir = source.data_dir.take().or(named.map(DataDir::At));
}

/// Removes a property from a source, and gives its last setting.
fn take(source: &mut Options, name: &str) -> Option<Assignment> {
    source.set.extract_if(.., |assignment| assignment.name == name).last()
}

/// The setting of a property that is in force.
fn strongest<'a>(sources: &'a [Options], name: &str) -> Option<&'a Assignment> {
    sources.iter().flat_map(|source| &source.set).rfind(|assignment| assignment.name == name)
}
