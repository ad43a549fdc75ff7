//! The metadata log, which is the counterpart of Kafka's `__cluster_metadata`. Each change is one batch, so a crash
//! keeps all of it or none.
//!
//! Once the log is much larger than the metadata itself, a new segment starts with a metadata snapshot, and the older
//! segments are deleted. So start-up reads at most about twice the size of the metadata, however long the cluster has
//! run.

#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::{Context, bail};

use super::{MetadataDelta, MetadataImage, MetadataRecord};
use crate::config::{Properties, broker_keys, topic_keys};
use crate::log::{Log, Storage, StorageError};
use crate::wire::batch;

/// How far the log may grow beyond twice the last snapshot. Replaying this much takes about a millisecond, whereas a
/// snapshot costs an fsync.
const SNAPSHOT_SLACK_BYTES: u64 = 256 * 1024;
const FLUSH_PROPERTIES: [&str; 5] = [
    topic_keys::FLUSH_MESSAGES.name,
    topic_keys::FLUSH_MS.name,
    broker_keys::LOG_FLUSH_INTERVAL_MESSAGES.name,
    broker_keys::LOG_FLUSH_INTERVAL_MS.name,
    broker_keys::LOG_FLUSH_SCHEDULER_INTERVAL_MS.name,
];

pub(crate) struct MetadataLog {
    log: Log,
    /// The log's size after the last snapshot, or after the last failed attempt at one.
    snapshot_bytes: u64,
    /// Whether some config makes partitions fsync. Their records are durable only if the metadata of their topic is
    /// too.
    needs_sync: bool,
}

impl MetadataLog {
    /// Opens the log, and replays all of its records into `image`.
    pub fn open(dir: PathBuf, storage: Storage, image: &mut MetadataImage) -> anyhow::Result<Self> {
        let log = Log::open(dir.clone(), storage.clone())?;
        let files = storage.disk().list(&dir).unwrap_or_default();
        if let Some(file) = files.iter().find(|file| file.ends_with(".damaged")) {
            bail!(
                "the cluster's metadata is damaged, and its partitions were left untouched. Start from a snapshot or \
                 an empty data directory, or remove {:?} to go on without the changes that it held",
                dir.join(file)
            );
        }
        let mut snapshot_bytes = 0;
        log.scan(0, |batch| {
            batch.try_visit_records(|stored| {
                let record = serde_json::from_slice(stored.value.unwrap_or_default())?;
                if let MetadataRecord::Snapshot { .. } = record {
                    snapshot_bytes = batch.size() as u64;
                }
                image.apply(record, &mut MetadataDelta::default());
                Ok(())
            })
        })
        .with_context(|| format!("cannot read the cluster's metadata in {}", dir.display()))?;
        let of_topics = image.topics().map(|topic| &topic.configs);
        let needs_sync = of_topics.chain(image.configs.values()).chain([&*image.static_config]).any(has_flush_config);
        Ok(Self { log, snapshot_bytes, needs_sync })
    }

    /// Appends the records as one batch, and returns their encoded size.
    pub fn append(&mut self, records: &[MetadataRecord], now_ms: i64) -> Result<usize, StorageError> {
        let encode = |record| serde_json::to_vec(record).expect("every map in a record has text keys");
        let values: Vec<_> = records.iter().map(encode).collect();
        self.log.append_at_end(batch::build(values.iter().map(|value| (None, Some(&value[..]))), now_ms, None))?;
        self.needs_sync |= records.iter().any(|record| {
            matches!(record, MetadataRecord::CreateTopic { configs, .. } | MetadataRecord::Configs { configs, .. } if has_flush_config(configs))
        });
        Ok(values.iter().map(Vec::len).sum())
    }

    /// See [`Log::missing_segment`].
    pub fn missing_segment(&self) -> Option<PathBuf> {
        self.log.missing_segment()
    }

    /// Whether each change has to be followed by [`Self::sync`].
    pub fn needs_sync(&self) -> bool {
        self.needs_sync
    }

    pub fn sync(&mut self) -> Result<(), StorageError> {
        let synced = self.log.start_flush().run()?;
        self.log.finish_flush(synced);
        Ok(())
    }

    pub fn is_due_for_snapshot(&self) -> bool {
        self.log.size() > 2 * self.snapshot_bytes + SNAPSHOT_SLACK_BYTES
    }

    /// Replaces the log's content with a snapshot of `image`, which must be up to date with the log. A failure only
    /// wastes disk space.
    pub fn write_snapshot(&mut self, image: &MetadataImage, now_ms: i64) {
        let mut replace = || {
            self.log.roll()?;
            self.append(&[image.snapshot_record()], now_ms)?;
            self.sync()?;
            self.log.delete_oldest_segments(usize::MAX)
        };
        if let Err(error) = replace() {
            tracing::warn!("the controller's log keeps its history for now: {error}");
        }
        self.snapshot_bytes = self.log.size();
    }
}

fn has_flush_config(properties: &Properties) -> bool {
    FLUSH_PROPERTIES.iter().any(|name| properties.contains_key(*name))
}
