//! Kafka's scripts as names of this program, and the liberties that their option parser allows.
//!
//! Kafka's tools take `-topic` for `--topic`, a value that starts with a dash, a repeated switch, and stray words.
//! Older ones also take any prefix that fits one flag. Compose files rely on each, so the arguments are put in order
//! before clap sees them.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::{Arg, Command, Subcommand};

use super::Client;
use super::output::warn;

/// Each script that a link to this program can stand in for, with its subcommand.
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

/// The subcommand for a program's path, with or without `.sh`.
fn subcommand_of(program: &OsStr) -> Option<&'static str> {
    let name = Path::new(program).file_name()?.to_str()?;
    let name = name.strip_suffix(".sh").unwrap_or(name);
    SCRIPTS.iter().find(|(script, _)| *script == name).map(|(_, subcommand)| *subcommand)
}

/// The program's arguments, as clap should see them.
pub(in crate::cli) struct Invocation {
    pub words: Vec<OsString>,
    /// Whether they name a client command.
    pub is_client: bool,
}

impl Invocation {
    pub fn new(mut words: Vec<OsString>) -> Self {
        if let Some(subcommand) = words.first().and_then(|program| subcommand_of(program)) {
            words.splice(..1, ["ottla".into(), subcommand.into()]);
        }
        let Some(name) = words.get(1).and_then(|word| word.to_str()).filter(|name| Client::has_subcommand(name)) else {
            return Self { words, is_client: false };
        };
        let mut commands = Client::augment_subcommands(Command::new("ottla"));
        commands.build();
        // Those with verbs of their own have another parser in Kafka too.
        if let Some(command) = commands.find_subcommand(name).filter(|command| !command.has_subcommands()) {
            let flags = in_order(command, words.split_off(2));
            words.extend(flags);
        }
        Self { words, is_client: true }
    }
}

/// Rewrites each flag as `--name` or `--name=value`. What fits no flag is left for clap to refuse.
fn in_order(command: &Command, words: Vec<OsString>) -> Vec<OsString> {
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
            // Kafka's name for a default entity is the empty one, and names pair with types by their order.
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
        warn(format_args!("ignoring {stray:?}, which belongs to no flag"));
    }
    flags
}

/// The flag with this name, or else the only one whose name starts so. Unlisted spellings are never shortened.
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
        assert!(SCRIPTS.iter().all(|(_, subcommand)| Client::has_subcommand(subcommand)));
    }

    #[test]
    fn kafkas_liberties_are_put_in_order() {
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
