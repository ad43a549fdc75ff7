//! Lets the program be called by the name of a Kafka script, and accepts the loose syntax of Kafka's option parser.
//!
//! Kafka's tools accept `-topic` for `--topic`, a value that starts with a dash, a repeated switch, and stray words.
//! Older ones also accept any prefix that matches only one flag. Compose files rely on all of these, so the arguments
//! are normalized before clap parses them.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::{Arg, Command, Subcommand};

use super::Tool;
use crate::cli::command_output::warn;
use crate::cli::without_login;

/// The scripts that a link to this program can stand in for, each with its subcommand.
const SCRIPTS: &[(&str, &str)] = &[
    ("cub", "cub"),
    ("kafka-acls", "acls"),
    ("kafka-broker-api-versions", "broker-api-versions"),
    ("kafka-cluster", "cluster"),
    ("kafka-configs", "configs"),
    ("kafka-console-consumer", "consume"),
    ("kafka-console-producer", "produce"),
    ("kafka-consumer-groups", "groups"),
    ("kafka-topics", "topics"),
];

/// Returns the subcommand for a script's path, with or without `.sh`.
fn subcommand_of(program: &OsStr) -> Option<&'static str> {
    let name = Path::new(program).file_name()?.to_str()?;
    let name = name.strip_suffix(".sh").unwrap_or(name);
    SCRIPTS.iter().find(|(script, _)| *script == name).map(|(_, subcommand)| *subcommand)
}

/// The program's arguments, normalized for clap.
pub(in crate::cli) struct Invocation {
    pub words: Vec<OsString>,
    /// Whether the arguments name one of the commands in this module.
    pub is_tool: bool,
}

impl Invocation {
    pub fn new(mut words: Vec<OsString>) -> Self {
        if let Some(subcommand) = words.first().and_then(|program| subcommand_of(program)) {
            words.splice(..1, ["ottla".into(), subcommand.into()]);
        }
        let Some(name) = words.get(1).and_then(|word| word.to_str()).filter(|name| Tool::has_subcommand(name)) else {
            return Self { words, is_tool: false };
        };
        let mut commands = Tool::augment_subcommands(Command::new("ottla"));
        commands.build();
        // Leave commands with subcommands alone: in Kafka too they use another option parser.
        if let Some(command) = commands.find_subcommand(name).filter(|command| !command.has_subcommands()) {
            let flags = normalize_flags(command, words.split_off(2));
            words.extend(flags);
        }
        Self { words, is_tool: true }
    }
}

/// Rewrites each flag as `--name` or `--name=value`. An unknown flag is left as it is, for clap to reject.
fn normalize_flags(command: &Command, words: Vec<OsString>) -> Vec<OsString> {
    let mut flags = Vec::new();
    let mut strays = Vec::new();
    let mut words = words.into_iter().peekable();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        if !text.starts_with('-') {
            strays.push(word);
            continue;
        }
        let (written, value) = text.split_once('=').map_or((&*text, None), |(name, value)| (name, Some(value)));
        let Some((flag, name)) = find(command, written.trim_start_matches('-')) else {
            flags.push(word);
            return flags;
        };
        let count = flag.get_num_args().unwrap_or_default();
        let value = match value {
            Some(value) => Some(value.into()),
            // Kafka names a default entity with the empty string, and pairs names with types by their order.
            None if name == "entity-default" => Some(OsString::new()),
            None if count.min_values() > 0 => words.next(),
            None => words.next_if(|next| count.takes_values() && !next.as_encoded_bytes().starts_with(b"-")),
        };
        let mut rewritten = OsString::from(format!("--{name}"));
        rewritten.extend(value.iter().flat_map(|value| [OsStr::new("="), value]));
        if name == "version" {
            return vec![rewritten];
        } else if value.is_some() || !flags.contains(&rewritten) {
            flags.push(rewritten);
        }
    }
    for stray in strays {
        let stray = without_login(&stray.to_string_lossy());
        warn(format_args!("ignoring {stray:?}, which belongs to no flag"));
    }
    flags
}

/// Finds the flag with this name, or else the only one whose name starts with it. Hidden aliases match only in full.
fn find<'a>(command: &'a Command, written: &str) -> Option<(&'a Arg, &'a str)> {
    let spellings = |aliases: fn(&Arg) -> Option<Vec<&str>>| {
        command.get_arguments().flat_map(move |flag| {
            flag.get_long().into_iter().chain(aliases(flag).unwrap_or_default()).map(move |name| (flag, name))
        })
    };
    spellings(Arg::get_all_aliases).find(|(_, name)| *name == written).or_else(|| {
        let mut fitting = spellings(Arg::get_visible_aliases).filter(|(_, name)| name.starts_with(written));
        fitting.next().filter(|(first, _)| fitting.all(|(other, _)| other.get_id() == first.get_id()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(line: &str) -> String {
        let words = Invocation::new(line.split(' ').map(OsString::from).collect()).words;
        words.join(OsStr::new(" ")).into_string().unwrap()
    }

    #[test]
    fn a_script_is_known_by_its_file_name() {
        assert_eq!(rewritten("/opt/kafka/bin/kafka-topics.sh --list"), "ottla topics --list");
        assert_eq!(rewritten("cub kafka-ready 1 30 -b h:1"), "ottla cub kafka-ready 1 30 -b h:1");
        assert_eq!(rewritten("/kafka-topics/ottla run -- x -y"), "/kafka-topics/ottla run -- x -y");
        assert!(SCRIPTS.iter().all(|(_, subcommand)| Tool::has_subcommand(subcommand)));
    }

    #[test]
    fn kafkas_loose_syntax_is_normalized() {
        for (written, meant) in [
            ("topics -create --create -topic -t --replication 3", "topics --create --topic=-t --replication-factor=3"),
            ("topics --bootstrap=h:1 --if-not-exists true", "topics --bootstrap-server=h:1 --if-not-exists"),
            ("groups --state --shift-by -2 --type classic", "groups --state --shift-by=-2 --type=classic"),
            ("configs --entity-default --entity-name a", "configs --entity-default= --entity-name=a"),
            ("topics --de", "topics --de"),
        ] {
            assert_eq!(rewritten(&format!("ottla {written}")), format!("ottla {meant}"));
        }
    }
}
