//! Writing a snapshot: a consistent copy of a running cluster's files.
//!
//! While every log is locked, each file gets a hard link and its size is recorded. The bytes are copied afterwards,
//! with no log locked. That is safe because a segment is only appended to, and truncation and compaction write new
//! files. The copy is what a killed process would have left, so ordinary recovery opens it.

use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use tokio::sync::Mutex;

use crate::cluster::data_dir::files::{self, StagingDir};
use crate::cluster::data_dir::{FORMAT, SNAPSHOT_MARKER};
use crate::cluster::error::ControlError;
use crate::cluster::lifecycle::{BrokerLifecycle, BrokerSlot};
use crate::controller::MetadataStore;
use crate::host::Disk;
use crate::services::Services;
use crate::task::block_in_place;

/// The directory that a new file system has at its mount point.
const LOST_AND_FOUND: &str = "lost+found";

/// Hard links to a cluster's files, as they were at one moment.
struct LinkedFiles {
    dir: StagingDir,
    /// Each file's path relative to the data directory, and how many bytes to copy. Its link is named after its index
    /// here.
    files: Vec<(PathBuf, u64)>,
}

/// Writes snapshots of the cluster's data.
pub(crate) struct SnapshotWriter {
    lifecycle: Arc<BrokerLifecycle>,
    metadata: Arc<MetadataStore>,
    services: Arc<Services>,
    /// Held for the whole of a snapshot. It is taken before any broker slot's lock.
    lock: Mutex<()>,
}

impl SnapshotWriter {
    pub(super) fn new(lifecycle: &Arc<BrokerLifecycle>) -> Self {
        Self {
            lifecycle: lifecycle.clone(),
            metadata: lifecycle.metadata.clone(),
            services: lifecycle.services.clone(),
            lock: Mutex::default(),
        }
    }

    /// Writes a snapshot to `target`, which must be missing or an empty directory.
    pub async fn write(&self, target: &Path) -> Result<(), ControlError> {
        let target =
            std::path::absolute(target).map_err(|error| ControlError::Invalid(format!("directory: {error}")))?;
        let _one_at_a_time = self.lock.lock().await;
        self.lifecycle.check_segments(usize::MAX, 0).await?;
        self.check_target(&target)?;
        self.lifecycle.end_delays().await;
        let slots = self.lifecycle.lock_all_slots().await;
        let written = block_in_place(|| {
            let links = self.link_files(slots.iter().map(|slot| &**slot))?;
            drop(slots);
            self.write_snapshot(&links, &target)
        });
        written.with_context(|| format!("cannot write a snapshot to {target:?}")).map_err(ControlError::Failed)
    }

    fn check_target(&self, target: &Path) -> Result<(), ControlError> {
        let is_taken = match self.services.host.disk.list(target) {
            Ok(names) => names.iter().any(|name| name != LOST_AND_FOUND && !name.starts_with(files::STAGING_PREFIX)),
            Err(_) => target.symlink_metadata().is_ok(),
        };
        if is_taken {
            return Err(ControlError::Conflict(format!(
                "{target:?} exists, and a snapshot never overwrites: name a new directory"
            )));
        }
        let real_target = target.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
        if real_target
            .zip(self.lifecycle.dir.canonicalize().ok())
            .is_some_and(|(target, data)| target.starts_with(data))
        {
            return Err(ControlError::Invalid(format!(
                "directory: {target:?} is inside the data directory; name one outside it"
            )));
        }
        Ok(())
    }

    /// Hard-links every file while the metadata log and all partitions are locked. It copies nothing.
    fn link_files<'a>(&self, slots: impl Iterator<Item = &'a BrokerSlot>) -> io::Result<LinkedFiles> {
        let disk = &*self.services.host.disk;
        let mut links =
            LinkedFiles { dir: StagingDir::create_in(&self.services.host, &self.lifecycle.dir)?, files: Vec::new() };
        let _metadata_lock = self.metadata.lock();
        let partitions: Vec<_> =
            slots.flat_map(|slot| &slot.broker).flat_map(|broker| broker.replica_manager.all()).collect();
        let _partition_locks: Vec<_> = partitions.iter().map(|partition| partition.lock()).collect();
        for (path, metadata) in files::data_files(disk, &self.lifecycle.dir)? {
            let Some(size) = bytes_to_copy(&path, metadata.size) else { continue };
            let link = links.dir.path.join(links.files.len().to_string());
            if files::none_if_missing(disk.hard_link(&self.lifecycle.dir.join(&path), &link))?.is_some() {
                links.files.push((path, size));
            }
        }
        Ok(links)
    }

    /// Copies the linked files to `target`. A new directory appears in one rename. An existing one may be a mount
    /// point, so the files are staged inside it.
    fn write_snapshot(&self, links: &LinkedFiles, target: &Path) -> io::Result<()> {
        let disk = &*self.services.host.disk;
        let exists = disk.metadata(target).is_ok();
        let parent = if exists { target } else { target.parent().ok_or(ErrorKind::InvalidInput)? };
        StagingDir::remove_leftovers(disk, target);
        let staged = StagingDir::create_in(&self.services.host, parent)?;
        for (index, (path, size)) in links.files.iter().enumerate() {
            files::copy(disk, &links.dir.path.join(index.to_string()), &staged.path.join(path), *size, |_| {})?;
        }
        disk.create(&staged.path.join(SNAPSHOT_MARKER))?
            .write_all_at(&mut [IoSlice::new(format!("{FORMAT}\n").as_bytes())], 0)?;
        if exists { move_into(disk, &staged.path, target) } else { disk.rename(&staged.path, target) }
    }
}

/// Returns how many bytes of a file belong in a snapshot, or `None` to leave the file out.
fn bytes_to_copy(path: &Path, size: u64) -> Option<u64> {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("log") => Some(size),
        // Recovery only checks whether a `.draft` file exists.
        Some("draft") => Some(0),
        // These are modified in place. Recovery would discard a copied index anyway, since it records its segment's
        // mtime.
        Some("idx" | "new") => None,
        _ => Some(u64::MAX),
    }
}

fn move_into(disk: &dyn Disk, staged: &Path, target: &Path) -> io::Result<()> {
    // This fails if another user owns the directory. The directories that move into it are private anyway.
    drop(disk.make_private(target));
    files::move_data_dirs(disk, staged, target)?;
    disk.rename(&staged.join(SNAPSHOT_MARKER), &target.join(SNAPSHOT_MARKER))
}
