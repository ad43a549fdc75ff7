//! The high watermarks of a broker's replicas, saved now and then.
//!
//! A leader that starts below its minimum ISR cannot work its high watermark out, and would hide
//! records that were committed. An old or missing file is safe: it only hides more of them.

use std::collections::BTreeMap;
use std::io::{self, IoSlice};

use super::Replicas;
use crate::host::FileRange;
use crate::wire::{Offset, TopicId};

const FILE: &str = "high-watermarks.json";
const DRAFT: &str = "high-watermarks.new";

type Checkpoint = BTreeMap<TopicId, BTreeMap<i32, Offset>>;

pub(super) fn save(replicas: &Replicas) {
    let mut checkpoint = Checkpoint::new();
    for partition in replicas.written() {
        let high_watermark = partition.lock().replica.high_watermark();
        if high_watermark > 0 {
            checkpoint.entry(partition.key.0).or_default().insert(partition.key.1, high_watermark);
        }
    }
    let (disk, dir) = (&replicas.site.fabric.host.disk, replicas.dir());
    let write = || -> io::Result<()> {
        disk.create(&dir.join(DRAFT))?.write_all_at(&mut [IoSlice::new(&serde_json::to_vec(&checkpoint)?)], 0)?;
        disk.rename(&dir.join(DRAFT), &dir.join(FILE))
    };
    if let Err(error) = write() {
        tracing::warn!("cannot write {}: {error}", dir.join(FILE).display());
    }
}

pub(super) fn restore(replicas: &Replicas) {
    let path = replicas.dir().join(FILE);
    let read = || -> io::Result<Checkpoint> {
        let file = replicas.site.fabric.host.disk.open(&path)?;
        Ok(serde_json::from_slice(&FileRange { len: file.size()? as usize, position: 0, file }.read()?)?)
    };
    let checkpoint = read().unwrap_or_else(|error| {
        if error.kind() != io::ErrorKind::NotFound {
            tracing::warn!("ignoring {}: {error}", path.display());
        }
        Checkpoint::new()
    });
    for (topic, high_watermarks) in checkpoint {
        for (index, high_watermark) in high_watermarks {
            if let Some(partition) = replicas.get((topic, index)) {
                let replica = &mut partition.lock().replica;
                replica.advance_high_watermark(high_watermark.min(replica.log_end_offset()));
            }
        }
    }
}
