//! The sources of settings, in their order.

use std::path::Path;

use super::arguments::Flags;
use super::container::{self, Container};
use super::environment;
use crate::config::{ConfigError, FromEnv, Options};
use crate::security::ScramUser;

pub(super) struct Sources {
    /// Weakest first: the defaults, files, `KAFKA_CFG_*`, `KAFKA_*`, `OTTLA_*` and the flags.
    pub options: Vec<Options>,
    /// What `--from-env` found and has no use for.
    pub ignored: Vec<String>,
}

impl Sources {
    pub fn gather(
        defaults: Options,
        variables: Flags,
        flags: Flags,
        container: Option<&Container>,
    ) -> Result<Self, ConfigError> {
        // The cluster reads these only once it has made its data directory.
        variables.add_scram.iter().chain(&flags.add_scram).try_for_each(|text| ScramUser::of_option(text).map(drop))?;
        let from_env = flags.from_env || variables.from_env;
        let file = flags.config.as_ref().or(variables.config.as_ref()).map(|path| Options::from_file(path));
        let defaults = match container {
            Some(container) => container.defaults(defaults),
            None => defaults,
        };
        let mut weaker = vec![defaults, file.transpose()?.unwrap_or_default()];
        let stronger = vec![variables.into_options(), flags.into_options()];
        if !from_env {
            return Ok(Self { options: [weaker, stronger].concat(), ignored: Vec::new() });
        }
        let mut kafka_variables = environment::kafka_variables()?;
        if let Some(container) = container {
            weaker.splice(1..1, container.mounted_properties()?);
            container::evaluate_commands(&mut kafka_variables)?;
        }
        let root = container.map_or(Path::new("/"), |container| &container.root);
        let FromEnv { sources: options, mut ignored } = FromEnv::read(weaker, kafka_variables, stronger, root)?;
        ignored.extend(container.and_then(Container::ignored));
        Ok(Self { options, ignored })
    }
}
