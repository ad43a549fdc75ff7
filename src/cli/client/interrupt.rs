//! An orderly end on SIGINT and SIGTERM, for the commands that have something to flush or a group to leave.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use super::{Error, Result};
use crate::cli::signals::{self, STOPPING, Signals};

/// How long the orderly end may take. It is shorter than the time that Docker gives before it kills.
const GRACE: Duration = Duration::from_secs(8);

/// Holds the exit code that a signal has asked for.
pub(super) struct Interrupt(Arc<OnceLock<u8>>);

impl Interrupt {
    /// Calls `wake` at the first signal. A second one, or the end of the grace, ends the process.
    pub fn catch(wake: impl FnOnce() + Send + 'static) -> Result<Self> {
        let (runtime, mut signals) = Signals::catch(STOPPING).map_err(|failure| Error::Invalid(failure.message))?;
        let asked = Arc::new(OnceLock::new());
        let interrupt = Self(asked.clone());
        thread::spawn(move || {
            runtime.block_on(async {
                let exit_code = signals::exit_code(signals.next().await);
                asked.get_or_init(|| exit_code);
                thread::spawn(wake);
                let _ = tokio::time::timeout(GRACE, signals.next()).await;
                std::process::exit(exit_code.into())
            })
        });
        Ok(interrupt)
    }

    /// Fails, with the signal's exit code, once one has come.
    pub fn check(&self) -> Result<()> {
        self.0.get().map_or(Ok(()), |exit_code| Err(Error::Exit(*exit_code)))
    }
}
