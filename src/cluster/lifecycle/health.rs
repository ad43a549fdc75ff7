//! Health checks for failures that no request would report: a removed data directory, and a panicked background task.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::BrokerLifecycle;
use crate::cluster::data_dir::files::{self, CONTROLLER_DIR};
use crate::cluster::error::ControlError;

/// After the data directory is removed, writes to open files still succeed until the next check.
const DATA_DIR_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How many replicas of each broker one check covers, so that an idle cluster's cost does not grow with its partitions.
const REPLICAS_PER_CHECK: usize = 100;

impl BrokerLifecycle {
    /// Succeeds if the data directory is intact, no task of the cluster has panicked, and at least one broker is up.
    pub fn check_health(&self) -> Result<(), ControlError> {
        self.check_data_dir()?;
        if self.tasks.has_panicked() {
            let reason =
                "a background task of the cluster panicked, which is a bug in Ottla: see its log, and restart it";
            return Err(ControlError::Unavailable(reason.to_owned()));
        }
        self.check_serving()
    }

    /// Whether at least one broker is up.
    pub fn is_serving(&self) -> bool {
        self.metadata.image().running_broker_count() > 0
    }

    pub fn check_serving(&self) -> Result<(), ControlError> {
        let down = "every broker is down: start one with `ottla broker start ID`";
        self.is_serving().then_some(()).ok_or_else(|| ControlError::Unavailable(down.to_owned()))
    }

    /// Fails permanently once the data directory, the controller's directory or a live broker's directory is gone.
    pub fn check_data_dir(&self) -> Result<(), ControlError> {
        let disk = &self.services.host.disk;
        let is_missing = |dir: &Path| disk.metadata(dir).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let controller_dir = self.dir.join(CONTROLLER_DIR);
        if is_missing(&controller_dir) {
            disk.mark_lost(&controller_dir);
        }
        for id in self.slots.keys() {
            let dir = files::broker_dir(&self.dir, *id);
            let is_up = || self.metadata.image().is_running(*id);
            // Removing the directory of a broker that is down is allowed: it is how a test simulates a lost disk.
            if is_up() && is_missing(&dir) && is_up() {
                disk.mark_lost(&dir);
            }
        }
        self.check_disk_owned()
    }

    fn check_disk_owned(&self) -> Result<(), ControlError> {
        self.services
            .host
            .disk
            .check_owned()
            .map_err(|lost| ControlError::Unavailable(format!("{lost}; restart Ottla")))
    }

    /// Like [`Self::check_data_dir`], but also checks that the active segments of the metadata log and of `count`
    /// replicas of each broker still exist. Successive values of `round` select different replicas.
    pub async fn check_segments(&self, count: usize, round: usize) -> Result<(), ControlError> {
        self.check_data_dir()?;
        let disk = &self.services.host.disk;
        for slot in self.slots.values() {
            let slot = slot.lock().await;
            if let Some(path) =
                slot.broker.as_ref().and_then(|broker| broker.replica_manager.missing_segment(count, round))
            {
                disk.mark_lost(&path);
            }
        }
        if let Some(path) = self.metadata.missing_segment() {
            disk.mark_lost(&path);
        }
        self.check_disk_owned()
    }

    /// Checks the data directory periodically until it is lost. The disk then logs the loss, and fails every write.
    pub async fn watch_data_dir(self: Arc<Self>) {
        for round in 0.. {
            tokio::time::sleep(DATA_DIR_CHECK_INTERVAL).await;
            if self.check_segments(REPLICAS_PER_CHECK, round).await.is_err() {
                return;
            }
        }
    }

    /// Crashes each broker in which a background task panics. Otherwise it would stay up without replication or timers.
    pub async fn crash_panicked_brokers(self: Arc<Self>) {
        loop {
            self.services.task_panics.next().await;
            for (id, slot) in &self.slots {
                let mut slot = slot.lock().await;
                if slot.broker.as_ref().is_some_and(|broker| broker.tasks.has_panicked()) {
                    tracing::error!("broker {id} crashes, because one of its background tasks panicked");
                    if let Err(error) = self.crash_slot(&mut slot).await {
                        tracing::error!("cannot move the partitions of broker {id}: {error}");
                    }
                }
            }
        }
    }
}
