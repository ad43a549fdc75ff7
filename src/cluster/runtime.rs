//! The threads that a cluster runs on, and the bridge to them from synchronous code.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use tokio::runtime::{Handle, Runtime};

use super::data_dir::OpenDataDir;
use super::lifecycle::Shutdown;
use super::state::ClusterState;
use crate::config::ClusterSettings;
use crate::host::Host;

/// More threads would cost memory and start-up time, and one machine's clients cannot keep them busy.
const MAX_WORKER_THREADS: usize = 8;

/// Why a cluster did not start, in one line.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub(crate) struct StartError(pub(super) anyhow::Error);

impl StartError {
    /// Whether the settings caused the failure, rather than the machine or the data directory.
    pub fn is_config_error(&self) -> bool {
        self.0.is::<crate::config::ConfigError>()
    }
}

/// A cluster that runs on its own Tokio runtime. Dropping it shuts the cluster down.
pub(crate) struct ClusterRuntime {
    pub state: Arc<ClusterState>,
    handle: Handle,
    /// `None` only once the cluster has been shut down.
    runtime: Option<Runtime>,
    data_dir: OpenDataDir,
}

impl ClusterRuntime {
    /// Starts a cluster. Returns once clients can connect and the topics declared in `settings` exist.
    pub fn start(settings: ClusterSettings) -> Result<Self, StartError> {
        outside_any_runtime(|| {
            // This raises a low limit on open files, so it comes before any file is opened.
            let system = Host::system();
            let data_dir = OpenDataDir::open(&settings.data_dir)?;
            let runtime = build_runtime().context("cannot start threads")?;
            let forwarders = settings.forwarders.as_slice().into();
            let host = Host { disk: data_dir.disk(), forwarders, is_case_insensitive: data_dir.folds_case(), ..system };
            let state = runtime.block_on(async {
                let state = ClusterState::start(&settings, data_dir.path(), host).await?;
                state.lifecycle.tasks.spawn(state.lifecycle.clone().watch_data_dir());
                anyhow::Ok(state)
            })?;
            Ok(Self { state, handle: runtime.handle().clone(), runtime: Some(runtime), data_dir })
        })
        .map_err(StartError)
    }

    /// Stops the cluster after a later start-up step has failed, and undoes `--restore` so that the command can be
    /// retried.
    pub fn abort_start(mut self) {
        self.stop();
        self.state.admin.reset.undo_restore();
    }

    pub fn bootstrap_servers(&self) -> String {
        self.state.lifecycle.bootstrap_servers()
    }

    pub fn ca_file(&self) -> Option<&Path> {
        self.state.lifecycle.listener_security.ca_file.as_deref()
    }

    pub fn data_dir(&self) -> &Path {
        self.data_dir.path()
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Runs an operation on the cluster's runtime and waits for its result. It may be called from any thread.
    pub fn block_on<T: Send>(&self, operation: impl Future<Output = T> + Send) -> T {
        outside_any_runtime(|| self.handle.block_on(operation))
    }

    fn stop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            let lifecycle = &self.state.lifecycle;
            let shutdown = if self.data_dir.is_ephemeral() { Shutdown::Unclean } else { Shutdown::Clean };
            outside_any_runtime(move || runtime.block_on(lifecycle.shut_down(shutdown)));
        }
    }
}

impl Drop for ClusterRuntime {
    fn drop(&mut self) {
        self.stop();
    }
}

fn build_runtime() -> std::io::Result<Runtime> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKER_THREADS);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .thread_name("ottla")
        .enable_io()
        .enable_time()
        .build()
}

/// Runs `work` on a thread that is outside any Tokio runtime. The caller may be an async test, and Tokio does not allow
/// blocking on a runtime, or dropping one, from inside another.
fn outside_any_runtime<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if Handle::try_current().is_err() {
        return work();
    }
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
