//! `ottla wait ...`

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{ArgGroup, Subcommand};

use super::client::segment;
use super::{Common, Failure};
use crate::config::printable;
use crate::fault::Span;
use crate::http::Nothing;

/// Between attempts to reach a process that has not opened its port yet.
const RETRY_AFTER: Duration = Duration::from_millis(10);

#[derive(Subcommand)]
pub(in crate::cli) enum Command {
    /// Until the cluster serves; its process need not have started yet
    Ready,
    /// Until a topic exists
    Topic {
        name: String,
        /// And until a read_committed consumer can read at least this many records from it
        #[arg(long, value_name = "N", default_value_t = 0)]
        records: u64,
    },
    /// Until a group has its members, or has caught up
    #[command(group(ArgGroup::new("condition").required(true)))]
    Group {
        name: String,
        /// It is stable with exactly this many members, and each has been given its assignment
        #[arg(long, value_name = "N", group = "condition")]
        members: Option<usize>,
        /// It has committed to the end of all that it reads
        #[arg(long, group = "condition")]
        caught_up: bool,
    },
}

pub(super) fn run(command: Command, timeout: Span, common: &Common) -> Result<ExitCode, Failure> {
    let (condition, outcome) = match &command {
        Command::Ready => return ready(timeout, common),
        Command::Topic { name, records: 0 } => {
            (format!("topics/{}?", segment(name)), format!("the topic {name} exists"))
        }
        Command::Topic { name, records } => (
            format!("topics/{}?records={records}&", segment(name)),
            format!("the topic {name} has at least {records} record(s)"),
        ),
        Command::Group { name, members: Some(count), .. } => (
            format!("groups/{}?members={count}&", segment(name)),
            format!("the group {name} is stable with {count} member(s)"),
        ),
        Command::Group { name, .. } => {
            (format!("groups/{}?caught_up=true&", segment(name)), format!("the group {name} has caught up"))
        }
    };
    let answer = common
        .target()?
        .connect(timeout.0)?
        .waiting(timeout.0)
        .get::<Nothing>(&format!("/v1/wait/{condition}timeout={timeout}"))?;
    common.print(&answer, |_| printable(&outcome))
}

/// It looks for the cluster afresh each time, since one that is starting has yet to record its address. So it also waits
/// on while another project's cluster has the default address.
fn ready(timeout: Span, common: &Common) -> Result<ExitCode, Failure> {
    let deadline = Instant::now() + timeout.0;
    let left = || deadline.saturating_duration_since(Instant::now());
    loop {
        let attempt = common.target()?.connect(left()).map(|client| {
            let client = client.waiting(left());
            (client.ask(&format!("/v1/wait/ready?timeout={}", Span(left()))), client)
        });
        if matches!(attempt, Ok((Ok(_), _))) || left().is_zero() {
            let (answer, client) = attempt?;
            return common.print(&client.read::<Nothing>(answer)?, |_| format!("{} is serving", client.url));
        }
        std::thread::sleep(RETRY_AFTER);
    }
}
