//! The data directory: whose it is, which format it has, and who is using it.

use std::fs::{self, File, TryLockError};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use tempfile::TempDir;

use super::nodes::CONTROLLER_DIR;
use crate::config::{DataDir, text_file};

/// Holds the format version, and carries the lock.
const MARKER: &str = "ottla.format";
pub(super) const FORMAT: u32 = 1;
/// What an operating system or a repository leaves in a directory that is otherwise empty.
const CLUTTER: [&str; 4] = ["lost+found", ".DS_Store", ".gitignore", ".gitkeep"];

pub(super) enum OpenDataDir {
    Ephemeral(TempDir),
    Locked { path: PathBuf, marker: File },
}

impl OpenDataDir {
    pub fn open(wanted: &DataDir) -> anyhow::Result<Self> {
        match wanted {
            DataDir::Ephemeral => {
                tempfile::Builder::new().prefix("ottla-").tempdir().map(Self::Ephemeral).map_err(|error| {
                    anyhow::anyhow!("cannot make a temporary data directory: {error}. Set TMPDIR, or give --data-dir")
                })
            }
            DataDir::At(path) => Self::lock(std::path::absolute(path).context("the data directory has no name")?),
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Ephemeral(dir) => dir.path(),
            Self::Locked { path, .. } => path,
        }
    }

    pub fn is_ephemeral(&self) -> bool {
        matches!(self, Self::Ephemeral(_))
    }

    /// Whether a name that Ottla gave is found in capitals too.
    pub fn folds_case(&self) -> bool {
        let ours = if self.is_ephemeral() { self.path().to_owned() } else { self.path().join(MARKER) };
        ours.file_name().is_some_and(|name| ours.with_file_name(name.to_ascii_uppercase()).exists())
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
        Ok(Self::Locked { path, marker })
    }
}

impl Drop for OpenDataDir {
    /// Closing would not do: a child process that is being spawned may hold a copy of the descriptor.
    fn drop(&mut self) {
        if let Self::Locked { marker, .. } = self {
            drop(marker.unlock());
        }
    }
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
