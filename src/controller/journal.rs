//! The controller's own log: one batch for each change, so that a crash keeps all of it or none.

use std::path::PathBuf;

use anyhow::{Context, bail};

use super::{Changes, Image, Record};
use crate::log::{Log, Storage, StorageError};
use crate::wire::batch;

pub(crate) struct Journal {
    log: Log,
}

impl Journal {
    /// Opens the log, and applies all that it holds to `image`.
    pub fn open(dir: PathBuf, storage: Storage, image: &mut Image) -> anyhow::Result<Self> {
        let log = Log::open(dir.clone(), storage.clone())?;
        let files = storage.disk().list(&dir).unwrap_or_default();
        if let Some(file) = files.iter().find(|file| file.ends_with(".damaged")) {
            bail!(
                "the cluster's metadata is damaged, and its partitions were left untouched. Start from a snapshot or \
                 an empty data directory, or remove {:?} to go on without the changes that it held",
                dir.join(file)
            );
        }
        log.scan(0, |batch| {
            batch.for_each_record(|stored| {
                let record = serde_json::from_slice(stored.value.unwrap_or_default())?;
                image.apply(record, &mut Changes::default());
                Ok(())
            })
        })
        .with_context(|| format!("cannot read the cluster's metadata in {}", dir.display()))?;
        Ok(Self { log })
    }

    pub fn append(&mut self, records: &[Record], now_ms: i64) -> Result<(), StorageError> {
        let encode = |record| serde_json::to_vec(record).expect("every map in a record has text keys");
        let values: Vec<_> = records.iter().map(encode).collect();
        let batch = batch::build(values.iter().map(|value| (None, Some(&value[..]))), now_ms, None);
        self.log.append_own(batch).map(drop)
    }
}
