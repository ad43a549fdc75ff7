//! The signals that stop `serve`, and that `run` passes on to its command.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use tokio::runtime::{self, Runtime};

pub(super) use self::os::{PASSED_ON, Relay, STOPPING, exit_code, fatal_signal};
use super::Failure;

pub(super) struct Signals(Vec<(os::Signal, os::Stream)>);

impl Signals {
    /// Catches `signals` from now on, so that one that comes during start-up still ends in an orderly
    /// stop. They are awaited on the runtime that comes with them, which has no thread of its own.
    pub fn catch(signals: &[os::Signal]) -> Result<(Runtime, Self), Failure> {
        let catch = || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(async { os::survive_the_limit_on_file_size() })?;
            let listen = |signal: &os::Signal| Ok((*signal, os::listen(*signal)?));
            let heeded = signals.iter().filter(|signal| !os::stays_ignored(**signal));
            let streams = runtime.block_on(async { heeded.map(listen).collect::<io::Result<_>>() })?;
            Ok((runtime, Self(streams)))
        };
        catch().map_err(|error: io::Error| Failure::new(format!("cannot catch signals: {error}")))
    }

    pub async fn next(&mut self) -> os::Signal {
        poll_fn(|context| {
            let arrived =
                self.0.iter_mut().find_map(|(signal, stream)| stream.poll_recv(context).is_ready().then_some(*signal));
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

#[cfg(unix)]
mod os {
    use std::collections::BTreeSet;
    use std::io;
    use std::os::unix::process::ExitStatusExt;
    use std::process::{ExitStatus, Stdio};

    pub use rustix::process::Signal;
    use rustix::process::{Pid, getpgid, getpgrp, kill_process};
    use tokio::process::{Child, Command};
    pub use tokio::signal::unix::Signal as Stream;
    use tokio::signal::unix::SignalKind;

    pub const STOPPING: &[Signal] = &[Signal::INT, Signal::TERM, Signal::HUP];
    pub const PASSED_ON: &[Signal] =
        &[Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];

    pub fn listen(signal: Signal) -> io::Result<Stream> {
        tokio::signal::unix::signal(SignalKind::from_raw(signal.as_raw()))
    }

    /// A write beyond `ulimit -f` then fails as on a full disk. The handler stays when its stream is dropped.
    pub fn survive_the_limit_on_file_size() -> io::Result<()> {
        listen(Signal::XFSZ).map(drop)
    }

    /// `nohup` has SIGHUP ignored. Catching it would undo that, for the command too.
    pub fn stays_ignored(signal: Signal) -> bool {
        // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only writes to it.
        let is_ignored = || unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal.as_raw(), std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
        };
        signal == Signal::HUP && is_ignored()
    }

    /// Passes on the signals that the command has not got by itself, since test runners take a second one for "abort".
    ///
    /// Nothing in a signal says that it went to the whole process group. So an idle `cat` stands by in the group, and
    /// its death tells. A group of the command's own would hide it from the terminal, and from a SIGKILL to this one.
    pub struct Relay {
        bystander: Option<Child>,
        /// The signals that bystanders have died of, until their turn comes. Signals are not seen in the order sent.
        group_signals: BTreeSet<i32>,
    }

    impl Relay {
        pub fn new() -> Self {
            Self { bystander: spawn_bystander(), group_signals: BTreeSet::new() }
        }

        pub async fn pass_on(&mut self, signal: Signal, child: &Child) {
            let Some(process) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) else { return };
            // Some commands make a group of their own, as `timeout` does.
            let is_in_the_group = getpgid(Some(process)) == Ok(getpgrp());
            // Waiting closes its input, which ends it if the signal has not.
            if let Some(mut bystander) = std::mem::replace(&mut self.bystander, spawn_bystander()) {
                self.group_signals.extend(bystander.wait().await.ok().and_then(fatal_signal));
            }
            if self.group_signals.remove(&signal.as_raw()) && is_in_the_group {
                return;
            }
            if let Err(error) = kill_process(process, signal) {
                tracing::warn!("cannot pass signal {} on to the command: {error}", signal.as_raw());
            }
        }
    }

    fn spawn_bystander() -> Option<Child> {
        let mut cat = Command::new("cat");
        cat.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
    }

    /// What a shell reports for a program that the signal has ended.
    pub fn exit_code(signal: Signal) -> u8 {
        128 + signal.as_raw() as u8
    }

    pub fn fatal_signal(status: ExitStatus) -> Option<i32> {
        status.signal()
    }
}

/// Windows has Ctrl-C, which the console itself sends to every process attached to it.
#[cfg(windows)]
mod os {
    pub use tokio::signal::windows::CtrlC as Stream;

    #[derive(Clone, Copy)]
    pub struct Signal;

    pub const STOPPING: &[Signal] = &[Signal];
    pub const PASSED_ON: &[Signal] = &[Signal];

    pub fn listen(_: Signal) -> std::io::Result<Stream> {
        tokio::signal::windows::ctrl_c()
    }

    pub fn survive_the_limit_on_file_size() -> std::io::Result<()> {
        Ok(())
    }

    pub fn stays_ignored(_: Signal) -> bool {
        false
    }

    pub struct Relay;

    impl Relay {
        pub fn new() -> Self {
            Self
        }

        pub async fn pass_on(&mut self, _: Signal, _: &tokio::process::Child) {}
    }

    pub fn exit_code(_: Signal) -> u8 {
        130
    }

    pub fn fatal_signal(_: std::process::ExitStatus) -> Option<i32> {
        None
    }
}
