//! The data directory: whose it is, which format it has, and who is using it.

use std::fs::{self, File, TryLockError};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, bail, ensure};

use super::ephemeral_dir;
use super::files::{self, CONTROLLER_DIR, StagingDir};
use crate::config::{DataDir, text_file};
use crate::host::disk::OwnedDisk;
use crate::host::{Disk, OsDisk};

/// Holds the format version, and carries the lock.
pub(super) const MARKER: &str = "ottla.format";
pub(super) const FORMAT: u32 = 1;
/// What an operating system or a repository leaves in a directory that is otherwise empty.
pub(super) const CLUTTER: [&str; 4] = ["lost+found", ".DS_Store", ".gitignore", ".gitkeep"];

/// A data directory that this process has locked.
pub(super) struct OpenDataDir {
    path: PathBuf,
    lock_file: Arc<File>,
    lock_file_name: &'static str,
    disk: Arc<OwnedDisk>,
    lifetime: Lifetime,
}

enum Lifetime {
    Persistent,
    /// It is removed on drop. The thread removes the directories that killed processes left, so the start need not wait.
    Ephemeral(Option<JoinHandle<()>>),
}

impl OpenDataDir {
    pub fn open(wanted: &DataDir) -> anyhow::Result<Self> {
        match wanted {
            DataDir::Ephemeral => Self::ephemeral().map_err(|error| {
                anyhow::anyhow!("cannot make a temporary data directory: {error}. Set TMPDIR, or give --data-dir")
            }),
            DataDir::At(path) => Self::lock(std::path::absolute(path).context("the data directory has no name")?),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The disk through which the cluster reaches its files.
    pub fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }

    pub fn is_ephemeral(&self) -> bool {
        matches!(self.lifetime, Lifetime::Ephemeral(_))
    }

    /// Whether a name that Ottla gave is found in capitals too.
    pub fn folds_case(&self) -> bool {
        self.path.join(self.lock_file_name.to_ascii_uppercase()).exists()
    }

    fn new(path: PathBuf, lock_file: File, lock_file_name: &'static str, lifetime: Lifetime) -> Self {
        let lock_file = Arc::new(lock_file);
        let disk = Arc::new(OwnedDisk::new(lock_file.clone(), path.join(lock_file_name)));
        Self { path, lock_file, lock_file_name, disk, lifetime }
    }

    fn ephemeral() -> std::io::Result<Self> {
        let (dir, lock_file) = ephemeral_dir::create()?;
        let own = dir.path().to_owned();
        let cleaner = thread::Builder::new().spawn(move || ephemeral_dir::remove_abandoned(&own))?;
        Ok(Self::new(dir.keep(), lock_file, ephemeral_dir::LOCK_FILE, Lifetime::Ephemeral(Some(cleaner))))
    }

    fn lock(path: PathBuf) -> anyhow::Result<Self> {
        let unusable =
            |error| anyhow::anyhow!("cannot use the data directory {path:?}: {error}. Choose another with --data-dir");
        fs::create_dir_all(&path).map_err(unusable)?;
        if let Some(foreign) = foreign_entry(&path).map_err(unusable)? {
            ensure!(
                !holds_kafkas_data(&path),
                "the data directory {path:?} holds Apache Kafka's data, which Ottla does not read and has left as it \
                 is. Mount a new volume, or set OTTLA_DATA_DIR (--data-dir) to another directory. If you no longer \
                 need that data, remove it, as with `docker compose down --volumes`"
            );
            ensure!(
                !path.join(CONTROLLER_DIR).is_dir(),
                "the data directory {path:?} has no {MARKER}. {}. If it is a snapshot, give it to --restore",
                mending()
            );
            bail!(
                "the data directory {path:?} holds {foreign:?}, which is not Ottla's. Choose an empty one with --data-dir"
            );
        }
        let mut options = File::options();
        let mut marker = options.read(true).write(true).create(true).open(path.join(MARKER)).map_err(unusable)?;
        match marker.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "the data directory {path:?} is in use by another Ottla. Stop that one, or give --data-dir or --ephemeral"
                )
            }
            Err(TryLockError::Error(error)) => return Err(unusable(error)),
        }
        let format = text_file::decode(&marker).map_err(unusable)?;
        // A loss of power soon after the first start can leave it empty, or filled with zeros.
        if format.bytes().all(|byte| byte == 0) {
            initialise(&path, &mut marker).map_err(unusable)?;
        } else {
            check_format(&path, &format)?;
        }
        close_to_other_users(&path).map_err(unusable)?;
        StagingDir::remove_leftovers(&OsDisk, &path);
        Ok(Self::new(path, marker, MARKER, Lifetime::Persistent))
    }
}

impl Drop for OpenDataDir {
    fn drop(&mut self) {
        if let Lifetime::Ephemeral(cleaner) = &mut self.lifetime {
            drop(cleaner.take().map(JoinHandle::join));
            // A directory with a format marker is another Ottla's, which was given this path after it was removed.
            if !self.path.join(MARKER).exists() {
                drop(fs::remove_dir_all(&self.path));
            }
        }
        // Closing would not do: a child process that is being spawned may hold a copy of the descriptor.
        drop(self.lock_file.unlock());
    }
}

/// A mount point may belong to another user. Then the directories in it, which hold the records and keys, are closed.
fn close_to_other_users(path: &Path) -> std::io::Result<()> {
    if OsDisk.make_private(path).is_err() {
        for dir in files::data_dirs(&OsDisk, path)?.iter().map(|name| path.join(name)) {
            if let Err(error) = OsDisk.make_private(&dir) {
                tracing::warn!("cannot close {dir:?} to other users: {error}");
            }
        }
    }
    Ok(())
}

fn check_format(path: &Path, written: &str) -> anyhow::Result<()> {
    match written.trim().parse::<u32>() {
        Ok(FORMAT) => Ok(()),
        Ok(other) => bail!(
            "the data directory {path:?} has format \"{other}\", and this Ottla reads format {FORMAT}. Upgrade Ottla, or \
             choose another with --data-dir"
        ),
        Err(_) => {
            bail!("{:?} holds no format that this Ottla knows. {}, or else upgrade Ottla", path.join(MARKER), mending())
        }
    }
}

fn mending() -> String {
    format!("If this version of Ottla wrote the directory, write {FORMAT} into that file")
}

/// Something that shows the directory to be another program's.
fn foreign_entry(path: &Path) -> std::io::Result<Option<std::ffi::OsString>> {
    let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<std::io::Result<Vec<_>>>()?;
    let is_ours = names.iter().any(|name| name == MARKER);
    Ok(names.into_iter().filter(|name| !is_ours && !CLUTTER.iter().any(|clutter| name == clutter)).min())
}

/// Kafka marks each of its log directories, and some images put those one level below the volume.
fn holds_kafkas_data(path: &Path) -> bool {
    let below = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    below.chain([path.to_owned()]).any(|directory| directory.join("meta.properties").exists())
}

fn initialise(path: &Path, marker: &mut File) -> std::io::Result<()> {
    if !path.join(".gitignore").exists() {
        fs::write(path.join(".gitignore"), "*\n")?;
    }
    marker.set_len(0)?;
    marker.rewind()?;
    writeln!(marker, "{FORMAT}")
}
