//! The `OTTLA_*` environment variables. An empty variable counts as unset.
//!
//! They are read separately from the flags, and not by clap, because `--set` takes precedence over all of them.

use std::env;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use super::arguments::ServeFlags;
use super::without_login;
use crate::config::{ConfigError, EnvVariables, FromEnv, PropertySetting};
use crate::http::Token;

const SET: &str = "OTTLA_SET";

pub(super) fn flags() -> Result<ServeFlags, ConfigError> {
    let flags = ServeFlags {
        listen: variable("OTTLA_LISTEN")?,
        advertise: variable("OTTLA_ADVERTISE")?,
        brokers: variable("OTTLA_BROKERS")?,
        data_dir: path("OTTLA_DATA_DIR"),
        ephemeral: variable("OTTLA_EPHEMERAL")?.is_some_and(|Switch(on)| on),
        topic: repeated("OTTLA_TOPIC")?,
        set: repeated::<String>(SET)?.iter().map(|line| assignment(line)).collect::<Result<_, _>>()?,
        config: path("OTTLA_CONFIG"),
        from_env: reads_image_variables()?,
        sasl_user: repeated("OTTLA_SASL_USER")?,
        add_scram: repeated("OTTLA_ADD_SCRAM")?,
        tls: variable("OTTLA_TLS")?.is_some_and(|Switch(on)| on),
        registry: variable("OTTLA_REGISTRY")?,
        restore: path("OTTLA_RESTORE"),
        kafka_version: variable("OTTLA_KAFKA_VERSION")?,
        strict: variable("OTTLA_STRICT")?.is_some_and(|Switch(on)| on),
        chaos: variable("OTTLA_CHAOS")?,
        fail_on: repeated("OTTLA_FAIL_ON")?,
        http: variable("OTTLA_HTTP")?,
        ready_file: path("OTTLA_READY_FILE"),
        exit_with_stdin: variable("OTTLA_EXIT_WITH_STDIN")?.is_some_and(|Switch(on)| on),
    };
    if flags.ephemeral && flags.data_dir.is_some() {
        return Err(ConfigError::new("OTTLA_EPHEMERAL and OTTLA_DATA_DIR contradict each other: unset one"));
    }
    Ok(flags)
}

pub(super) fn reads_image_variables() -> Result<bool, ConfigError> {
    Ok(variable("OTTLA_FROM_ENV")?.is_some_and(|Switch(on)| on))
}

fn assignment(line: &str) -> Result<PropertySetting, ConfigError> {
    let parsed = line.parse().map_err(|error| invalid(SET, &PropertySetting::redact(line), error))?;
    Ok(PropertySetting { origin: SET.to_owned(), ..parsed })
}

/// Returns the variables that configure one of Kafka's container images, such as `KAFKA_*`.
pub(super) fn kafka_variables() -> Result<EnvVariables, ConfigError> {
    let names =
        env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(|name| FromEnv::is_image_variable(name));
    names.map(|name| text(&name).map(|value| (name, value))).collect()
}

/// Reads `OTTLA_HTTP_TOKEN`. There is no flag for it, which would show in the process list, and no error message quotes
/// it.
pub(super) fn token() -> Result<Option<Token>, ConfigError> {
    let invalid_token =
        || ConfigError::new("OTTLA_HTTP_TOKEN may hold only ASCII letters, digits and punctuation: choose another");
    variable("OTTLA_HTTP_TOKEN")?.map(|secret| Token::new(secret).ok_or_else(invalid_token)).transpose()
}

pub(super) fn variable<T: FromStr<Err: Display>>(name: &str) -> Result<Option<T>, ConfigError> {
    let text = text(name)?;
    (!text.trim().is_empty()).then(|| parse(name, &text)).transpose()
}

fn repeated<T: FromStr<Err: Display>>(name: &str) -> Result<Vec<T>, ConfigError> {
    text(name)?.lines().filter(|line| !line.trim().is_empty()).map(|line| parse(name, line)).collect()
}

pub(super) fn path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn text(name: &str) -> Result<String, ConfigError> {
    let value = env::var_os(name).unwrap_or_default();
    value.into_string().map_err(|_| ConfigError::new(format!("{name} is not UTF-8: set it again")))
}

fn parse<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<T, ConfigError> {
    text.trim().parse().map_err(|error| invalid(name, text, error))
}

fn invalid(name: &str, text: &str, error: impl Display) -> ConfigError {
    ConfigError::new(format!("invalid value {:?} in {name}: {error}", without_login(text)))
}

/// The value of a variable whose flag takes no value, such as `OTTLA_TLS`.
struct Switch(bool);

impl FromStr for Switch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(Self(true)),
            "0" | "false" | "no" | "off" => Ok(Self(false)),
            _ => Err("write true or false"),
        }
    }
}
