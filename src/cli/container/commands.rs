//! The variables of `wurstmeister/kafka` that hold a shell command, whose output is a setting.

use std::env;
use std::process::{Command, Stdio};

use crate::config::{ConfigError, Variables};

/// Each with the variable that it sets, unless that is set already.
const COMMANDS: [(&str, Option<&str>); 4] = [
    ("BROKER_ID_COMMAND", Some("KAFKA_BROKER_ID")),
    ("HOSTNAME_COMMAND", Some("KAFKA_ADVERTISED_HOST_NAME")),
    ("PORT_COMMAND", None),
    ("RACK_COMMAND", Some("KAFKA_BROKER_RACK")),
];

/// Runs each command, and also puts its output wherever a value says `_{NAME}`.
pub(in crate::cli) fn evaluate_commands(variables: &mut Variables) -> Result<(), ConfigError> {
    for (name, target) in COMMANDS {
        let Some(command) = env::var_os(name).filter(|command| !command.is_empty()) else { continue };
        let failure = |reason: String| ConfigError::new(format!("{name} failed ({reason}): mend it, or set the value"));
        let ran = Command::new("sh").arg("-c").arg(command).stderr(Stdio::inherit()).output();
        let ran = ran.map_err(|error| failure(error.to_string()))?;
        let output = String::from_utf8_lossy(ran.stdout.trim_ascii());
        if !ran.status.success() || output.is_empty() {
            return Err(failure(format!("{}, and it printed {output:?}", ran.status)));
        }
        variables.values_mut().for_each(|value| *value = value.replace(&format!("_{{{name}}}"), &output));
        if let Some(target) = target {
            variables.entry(target.to_owned()).or_insert_with(|| output.into_owned());
        }
    }
    Ok(())
}
