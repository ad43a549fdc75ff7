//! The brokers of this process: their lifecycle, and the threads, ports and directory that they run on.

#[cfg(feature = "http")]
mod census;
mod chaos;
mod control;
mod data_dir;
mod declared_topics;
mod ephemeral_dir;
mod error;
mod faults;
mod files;
mod health;
mod hurry;
mod insights;
mod membership;
mod nodes;
#[cfg(feature = "http")]
mod records;
mod reset;
mod restore;
#[cfg(feature = "http")]
mod rewind;
#[cfg(feature = "http")]
pub(crate) mod search;
#[cfg(test)]
mod simulation;
mod snapshot;
mod survey;
#[cfg(all(test, feature = "http"))]
mod tests;
#[cfg(feature = "http")]
mod topics;
mod wait;

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
#[cfg(feature = "http")]
pub(crate) use census::{Census, Extent};
pub(crate) use control::{BrokerStatus, Condition};
pub(crate) use error::ControlError;
pub(crate) use nodes::Nodes;
#[cfg(feature = "http")]
pub(crate) use rewind::Mark;
use tokio::runtime::{Handle, Runtime};
pub(crate) use wait::Awaited;

use self::data_dir::OpenDataDir;
use crate::config::Settings;
use crate::host::Host;

/// More would cost memory and start-up time, and one machine's clients cannot keep them busy.
const MAX_WORKER_THREADS: usize = 8;

/// Why a cluster did not start, in one line.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub(crate) struct StartError(anyhow::Error);

impl StartError {
    /// Whether the settings are at fault, and not the machine or the data directory.
    #[cfg(feature = "cli")]
    pub fn is_of_settings(&self) -> bool {
        self.0.is::<crate::config::ConfigError>()
    }
}

/// A cluster on threads of its own. Dropping it stops it in order.
pub(crate) struct Running {
    pub nodes: Arc<Nodes>,
    handle: Handle,
    /// Taken only to shut it down.
    runtime: Option<Runtime>,
    data_dir: OpenDataDir,
}

impl Running {
    /// Returns once clients can connect, and find the topics of `settings`.
    pub fn start(settings: Settings) -> Result<Self, StartError> {
        outside_any_runtime(|| {
            let data_dir = OpenDataDir::open(&settings.data_dir)?;
            let runtime = runtime().context("cannot start threads")?;
            let forwarders = settings.forwarders.as_slice().into();
            let host = Host { disk: data_dir.disk(), forwarders, folds_case: data_dir.folds_case(), ..Host::system() };
            let nodes = runtime.block_on(async {
                let nodes = Nodes::start(&settings, data_dir.path(), host).await?;
                nodes.tasks.spawn(nodes.clone().watch_data_dir());
                anyhow::Ok(nodes)
            })?;
            Ok(Self { nodes, handle: runtime.handle().clone(), runtime: Some(runtime), data_dir })
        })
        .map_err(StartError)
    }

    /// Stops a cluster that a later step of the start has failed, so that the same start can be tried again.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub fn abandon(mut self) {
        self.stop();
        self.nodes.undo_restore();
    }

    pub fn bootstrap_servers(&self) -> String {
        self.nodes.bootstrap_servers()
    }

    pub fn ca_file(&self) -> Option<&Path> {
        self.nodes.guards.ca_file.as_deref()
    }

    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub fn data_dir(&self) -> &Path {
        self.data_dir.path()
    }

    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub fn runtime(&self) -> &Handle {
        &self.handle
    }

    /// Runs an operation of [`Nodes`] to its end, from any thread.
    pub fn control<T: Send>(&self, operation: impl Future<Output = T> + Send) -> T {
        outside_any_runtime(|| self.handle.block_on(operation))
    }

    fn stop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            let (nodes, keep_data) = (&self.nodes, !self.data_dir.is_ephemeral());
            outside_any_runtime(move || runtime.block_on(nodes.shut_down(keep_data)));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop();
    }
}

fn runtime() -> std::io::Result<Runtime> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKER_THREADS);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .thread_name("ottla")
        .enable_io()
        .enable_time()
        .build()
}

/// The caller may be an async test, on whose thread a runtime can be neither waited for nor dropped.
fn outside_any_runtime<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if Handle::try_current().is_err() {
        return work();
    }
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
