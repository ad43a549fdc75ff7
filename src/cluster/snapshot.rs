//! A consistent copy of a running cluster's files, and starting from one.
//!
//! The copy is cut while every log stands still, so it is what a killed process would have left, and
//! ordinary recovery opens it. It gets its name only once it is whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use super::data_dir::FORMAT;
use super::nodes::CONTROLLER_DIR;
use super::{ControlError, Nodes};
use crate::broker::off_reactor;
use crate::config::text_file;
use crate::security::tls;

/// Holds the format version. It is written last.
const MARKER: &str = "ottla.snapshot";
/// Segments of this size are only opened while the logs stand still, and copied afterwards. Their bytes never change.
const LARGE_SEGMENT: u64 = 1024 * 1024;
/// How many may be open like that.
const MAX_DEFERRED: usize = 48;

/// The first bytes of an open file, and where they are to go.
type Deferred = (io::Take<File>, PathBuf);

impl Nodes {
    /// `target` must be missing or an empty directory.
    pub async fn snapshot(&self, target: &Path) -> Result<(), ControlError> {
        let target =
            std::path::absolute(target).map_err(|error| ControlError::Invalid(format!("directory: {error}")))?;
        if fs::read_dir(&target)
            .map_or_else(|_| target.symlink_metadata().is_ok(), |mut entries| entries.next().is_some())
        {
            return Err(ControlError::Conflict(format!(
                "{target:?} exists, and a snapshot never overwrites: name a new directory"
            )));
        }
        let real = |path: &Path| path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
        if real(&target).zip(real(&self.dir)).is_some_and(|(target, data)| target.starts_with(data)) {
            return Err(ControlError::Invalid(format!(
                "directory: {target:?} is inside the data directory; name one outside it"
            )));
        }
        let nodes = self.all_nodes().await;
        let written = off_reactor(|| {
            let parent = target.parent().ok_or(ErrorKind::InvalidInput)?;
            fs::create_dir_all(parent)?;
            let draft = tempfile::Builder::new().prefix(".ottla-unfinished-snapshot-").tempdir_in(parent)?;
            let copy = draft.path().join("copy");
            let metadata_stands_still = self.fabric.exclusive();
            let partitions: Vec<_> =
                nodes.iter().flat_map(|node| &node.broker).flat_map(|broker| broker.replicas.all()).collect();
            let logs_stand_still: Vec<_> = partitions.iter().map(|partition| partition.lock()).collect();
            let deferred = copy_directories(&self.dir, &copy)?;
            drop((logs_stand_still, metadata_stands_still));
            finish(deferred)?;
            fs::write(copy.join(MARKER), format!("{FORMAT}\n"))?;
            fs::rename(copy, &target)
        });
        written.with_context(|| format!("cannot write a snapshot to {target:?}")).map_err(ControlError::Failed)
    }
}

pub(super) fn check(snapshot: &Path) -> anyhow::Result<()> {
    match text_file::read(snapshot.join(MARKER)) {
        Ok(format) if format.trim().parse() == Ok(FORMAT) => Ok(()),
        Ok(format) => bail!(
            "the snapshot {snapshot:?} has format {:?}, and this Ottla reads format {FORMAT}. Upgrade Ottla",
            format.trim()
        ),
        Err(error) => bail!(
            "{snapshot:?} is not a whole snapshot ({MARKER}: {error}). Give --restore what `ottla snapshot` wrote"
        ),
    }
}

/// Fills a data directory from a snapshot, which is only read. It gives the directories that it made.
pub(super) fn restore(snapshot: &Path, data: &Path) -> anyhow::Result<Vec<PathBuf>> {
    check(snapshot)?;
    ensure!(
        !data.join(CONTROLLER_DIR).exists(),
        "the data directory {data:?} holds data, which --restore would replace. Add --ephemeral, or give an empty --data-dir"
    );
    let copy = || -> io::Result<_> {
        // The controller's log arrives last, so that an interrupted restore leaves a directory without data.
        let draft = tempfile::tempdir_in(data)?;
        finish(copy_directories(snapshot, draft.path())?)?;
        let mut names = directories(draft.path())?;
        names.sort_by_key(|name| name == CONTROLLER_DIR);
        names.iter().try_for_each(|name| {
            if data.join(name).exists() {
                fs::remove_dir_all(data.join(name))?;
            }
            fs::rename(draft.path().join(name), data.join(name))
        })?;
        Ok(names.iter().map(|name| data.join(name)).collect())
    };
    copy().with_context(|| format!("cannot copy the snapshot {snapshot:?} to {data:?}"))
}

/// Undoes [`restore`] after a start that failed, or the next try would be refused for the data of this one.
pub(super) fn take_back(restored: &[PathBuf]) {
    if let Err(error) = restored.iter().rev().try_for_each(fs::remove_dir_all) {
        tracing::warn!("cannot remove the copy of the snapshot from the data directory: {error}");
    }
}

/// Copies the folders of one broker's replicas.
pub(super) fn restore_replicas(snapshot: &Path, broker_dir: &Path) -> io::Result<()> {
    let source = snapshot.join(broker_dir.file_name().unwrap_or_default());
    if source.exists() { finish(copy_directories(&source, broker_dir)?) } else { Ok(()) }
}

/// Copies the directories in `from`. The files beside them belong to the running process, and the keys of `--tls` stay
/// where they were made, since snapshots are passed around.
fn copy_directories(from: &Path, to: &Path) -> io::Result<Vec<Deferred>> {
    let mut deferred = Vec::new();
    directories(from)?
        .iter()
        .filter(|name| *name != tls::LOCAL_DIR)
        .try_for_each(|name| copy_tree(&from.join(name), &to.join(name), &mut deferred))?;
    Ok(deferred)
}

fn directories(path: &Path) -> io::Result<Vec<std::ffi::OsString>> {
    let entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
    Ok(entries.into_iter().filter(|entry| entry.path().is_dir()).map(|entry| entry.file_name()).collect())
}

fn copy_tree(from: &Path, to: &Path, deferred: &mut Vec<Deferred>) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if source.is_dir() {
            copy_tree(&source, &target, deferred)?;
            continue;
        }
        let file = match File::open(&source) {
            // A draft of compaction, or of a checkpoint, may go at any moment.
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            opened => opened?,
        };
        let size = file.metadata()?.len();
        let can_wait = size >= LARGE_SEGMENT && source.extension().is_some_and(|extension| extension == "log");
        if can_wait && deferred.len() < MAX_DEFERRED {
            deferred.push((file.take(size), target));
        } else {
            finish([(file.take(size), target)])?;
        }
    }
    Ok(())
}

fn finish(files: impl IntoIterator<Item = Deferred>) -> io::Result<()> {
    files.into_iter().try_for_each(|(mut source, target)| io::copy(&mut source, &mut File::create(target)?).map(drop))
}
