//! Retention, compaction and the expiry of producers, each on Kafka's schedule.
//!
//! The schedule matters: tests write old timestamps, and on Kafka such records stay until the next round.

use std::sync::Arc;
use std::time::Duration;

use super::{Broker, Partition, off_reactor};
use crate::log::StorageError;
use crate::partition::Replica;

impl Broker {
    pub(super) fn start_cleaning(self: &Arc<Self>) {
        // As in Kafka, the cleaner applies retention to compacted topics, and the retention check to the others.
        self.every("log.initial.task.delay.ms", "log.retention.check.interval.ms", |partition| {
            if partition.is_compacted() { Ok(()) } else { partition.clean() }
        });
        if self.config().bool("log.cleaner.enable") {
            self.every("log.cleaner.backoff.ms", "log.cleaner.backoff.ms", |partition| {
                if partition.is_compacted() { partition.clean() } else { Ok(()) }
            });
        }
        let expiry = "producer.id.expiration.check.interval.ms";
        self.every(expiry, expiry, |partition| {
            partition.lock().replica.expire_producers(partition.now_ms());
            Ok(())
        });
    }

    /// Runs `round` on the replicas that hold records, after the property `first` and then every `interval`.
    fn every(
        self: &Arc<Self>,
        first: &'static str,
        interval: &'static str,
        round: fn(&Partition) -> Result<(), StorageError>,
    ) {
        self.spawn(|broker| async move {
            for name in std::iter::once(first).chain(std::iter::repeat(interval)) {
                broker.pause(name).await;
                for partition in broker.replicas.written() {
                    if let Err(error) = round(&partition) {
                        tracing::error!("cannot clean {}: {error}", partition.name);
                    }
                    tokio::task::consume_budget().await;
                }
            }
        });
    }

    /// Sleeps for as long as a property says, and heeds it if it changes meanwhile.
    async fn pause(&self, name: &str) {
        let (start, mut config) = (tokio::time::Instant::now(), self.config.subscribe());
        loop {
            let pause = Duration::from_millis(config.borrow_and_update().int(name).max(1) as u64);
            if !matches!(
                tokio::time::timeout(pause.saturating_sub(start.elapsed()), config.changed()).await,
                Ok(Ok(()))
            ) {
                return;
            }
        }
    }
}

impl Partition {
    /// Rolls the active segment, applies retention, and compacts however little is dirty.
    pub fn clean_now(&self) -> Result<(), StorageError> {
        let _alone = self.cleaning.lock();
        self.update(|state| if state.is_retired() { Ok(()) } else { state.replica.roll(self.now_ms()) })?;
        self.clean_until_done(true)
    }

    /// Applies retention and compacts, as far as the configs ask.
    fn clean(&self) -> Result<(), StorageError> {
        if !self.lock().replica.needs_cleaning(self.now_ms()) {
            return Ok(());
        }
        off_reactor(|| {
            let _alone = self.cleaning.lock();
            self.clean_until_done(false)
        })
    }

    /// The partition's lock is not held while compacting.
    fn clean_until_done(&self, mut eager: bool) -> Result<(), StorageError> {
        loop {
            let plan = self.update(|state| {
                if state.is_retired() {
                    return Ok(None);
                }
                state.replica.apply_retention(self.now_ms())?;
                let plan = if eager { Replica::plan_eager_compaction } else { Replica::plan_compaction };
                Ok(plan(&mut state.replica, self.now_ms()))
            })?;
            let Some(compaction) = plan else { return Ok(()) };
            let compacted = compaction.run();
            self.update(|state| if state.is_retired() { Ok(()) } else { state.replica.finish_compaction(compacted?) })?;
            eager = false;
        }
    }

    fn is_compacted(&self) -> bool {
        self.lock().replica.config().compact
    }
}
