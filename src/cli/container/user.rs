//! Who the broker runs as. The container starts as root, since the images' volumes belong to different users.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use crate::cli::Failure;
use crate::config::DataDir;

/// The user of Apache's and Confluent's images, and its group.
const DEFAULT: (u32, u32) = (1000, 1000);
const WRITABLE_BY_ALL: u32 = 0o002;

/// Becomes the data directory's owner for good, unless Docker's `--user` has named someone or that owner is root.
pub(in crate::cli) fn leave_root(data_dir: Option<&DataDir>) -> Result<(), Failure> {
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    let (user, group) = match data_dir {
        Some(DataDir::At(path)) => owner(path).map_err(|error| {
            Failure::new(format!("cannot use the data directory {path:?}: {error}. Choose another with --data-dir"))
        })?,
        _ => DEFAULT,
    };
    if user == 0 {
        return Ok(());
    }
    switch_to(user, group).map_err(|error| {
        Failure::new(format!("cannot become user {user}: {error}; name the user with Docker's --user"))
    })
}

/// Through libc, which changes every thread of the process. The system calls change only their own.
fn switch_to(user: u32, group: u32) -> io::Result<()> {
    // SAFETY: the calls take numbers, and a list of no groups, which is not read.
    let has_switched = unsafe {
        // A user namespace may forbid this one, which is no reason to stay root.
        libc::setgroups(0, std::ptr::null());
        libc::setgid(group) == 0 && libc::setuid(user) == 0
    };
    if has_switched { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// A directory that is missing is made, for the owner of the volume around it. No other's owner is ever changed.
fn owner(path: &Path) -> io::Result<(u32, u32)> {
    let path = std::path::absolute(path)?;
    let exists = path.try_exists()?;
    let nearest = path.ancestors().find_map(|directory| directory.metadata().ok()).ok_or(io::ErrorKind::NotFound)?;
    let owner = match nearest.uid() {
        0 if !exists || nearest.mode() & WRITABLE_BY_ALL != 0 => DEFAULT,
        user => (user, nearest.gid()),
    };
    if !exists {
        fs::create_dir_all(&path)?;
        chown(&path, Some(owner.0), Some(owner.1))?;
    }
    Ok(owner)
}
