//! Tasks that end together, and work that must not hold up the others.

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Default)]
pub(crate) struct Tasks {
    cancellation: CancellationToken,
    tracker: TaskTracker,
}

impl Tasks {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // A token for each task, so that polling one does not contend with the others.
        let cancelled = self.cancellation.child_token().cancelled_owned();
        self.tracker.spawn(async move {
            tokio::select! {
                biased;
                () = cancelled => {}
                () = task => {}
            }
        });
    }

    /// Once this returns, no task runs and none will.
    pub async fn cancel_and_join(&self) {
        self.cancellation.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

/// Runs slow work while another thread takes over this one's tasks. On a runtime of one thread,
/// which a simulation uses to be repeatable, it just runs.
pub(crate) fn off_reactor<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
