//! Helpers for tokio: task groups that are cancelled together, blocking work, locks, timers and change notification.

mod change_notifier;
mod locks;
mod timers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::change_notifier::ChangeNotifier;
pub(crate) use self::locks::{HandoffMutex, HandoffRwLock};
pub(crate) use self::timers::Timers;

/// The tasks of one owner, such as a broker, which are cancelled and joined together.
#[derive(Default)]
pub(crate) struct TaskGroup {
    cancellation: CancellationToken,
    tracker: TaskTracker,
    has_panicked: Arc<AtomicBool>,
    panics: Arc<PanicMonitor>,
}

/// Counts the panics in several task groups, and wakes the task that crashes the affected broker.
#[derive(Default)]
pub(crate) struct PanicMonitor {
    count: AtomicUsize,
    happened: Notify,
}

/// Records a panic if it is dropped while its task unwinds.
struct PanicGuard {
    has_panicked: Arc<AtomicBool>,
    panics: Arc<PanicMonitor>,
}

impl TaskGroup {
    pub fn new(panics: Arc<PanicMonitor>) -> Self {
        Self { panics, ..Self::default() }
    }

    /// Spawns a task that its owner depends on. A panic in it is reported to the [`PanicMonitor`].
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let has_panicked = self.has_panicked.clone();
        let panics = self.panics.clone();
        let task = Box::pin(task);
        self.spawn_isolated(async move {
            let _guard = PanicGuard { has_panicked, panics };
            task.await;
        });
    }

    /// Spawns a task whose panic ends only that task. Connections run this way, so that no client can crash a broker.
    pub fn spawn_isolated(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        // Each task has its own child token, so that polling one task does not contend with the others.
        let cancelled = self.cancellation.child_token().cancelled_owned();
        let task = self.tracker.spawn(async move {
            tokio::select! {
                biased;
                () = cancelled => {}
                () = task => {}
            }
        });
        task.abort_handle()
    }

    /// Runs `work` in the caller's task. Returns `None` if the group is cancelled first.
    pub async fn run_until_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.cancellation.run_until_cancelled(work).await
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    pub fn has_panicked(&self) -> bool {
        self.has_panicked.load(SeqCst)
    }

    /// Cancels all tasks and waits until they have ended. A task that is spawned later is cancelled before it runs.
    pub async fn cancel_and_join(&self) {
        self.cancellation.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

impl PanicMonitor {
    /// Waits until a task has panicked. A panic since the previous call counts too.
    pub async fn next(&self) {
        self.happened.notified().await;
    }

    #[cfg(test)]
    pub fn count(&self) -> usize {
        self.count.load(SeqCst)
    }
}

impl Drop for PanicGuard {
    fn drop(&mut self) {
        if std::thread::panicking() {
            tracing::error!("a background task panicked, which is a bug in Ottla");
            self.has_panicked.store(true, SeqCst);
            self.panics.count.fetch_add(1, SeqCst);
            self.panics.happened.notify_one();
        }
    }
}

/// Runs blocking work on this thread, after handing the worker's other tasks to another thread.
///
/// The work stays inside its task, so cancelling and joining the task waits for it. On the single-threaded runtime of
/// the simulation, where tokio's function would panic, the work is simply called.
pub(crate) fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
