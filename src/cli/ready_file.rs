//! The `--ready-file`, from which scripts learn that a cluster is ready, and its addresses.

use std::path::{Path, PathBuf};
use std::{fs, io, process};

use serde_json::json;

use super::Failure;
use super::atomic_file::{self, ReadAccess};
use crate::cluster::ClusterRuntime;
use crate::http::Token;

/// A ready file that has been written, atomically. Dropping this removes the file.
pub(super) struct ReadyFile {
    path: PathBuf,
}

impl ReadyFile {
    pub fn write(
        path: PathBuf,
        cluster: &ClusterRuntime,
        url: Option<&str>,
        registry_url: Option<&str>,
        token: Option<&Token>,
    ) -> Result<Self, Failure> {
        let mut content = json!({
            "bootstrap": cluster.bootstrap_servers(),
            "http": url,
            "pid": process::id(),
            "registry": registry_url,
            "token": token.map(Token::secret),
        });
        if let Some(file) = cluster.ca_file() {
            content["ca_file"] = file.to_string_lossy().into();
        }
        let access = if token.is_some() { ReadAccess::Owner } else { ReadAccess::Anyone };
        match replace(&path, &format!("{content}\n"), access) {
            Ok(()) => Ok(Self { path }),
            Err(error) => Err(Failure::new(format!(
                "cannot write the ready file {path:?}: {error}; give --ready-file a path in a writable directory"
            ))),
        }
    }
}

fn replace(path: &Path, content: &str, access: ReadAccess) -> io::Result<()> {
    // Renaming over a link or a device, such as /dev/stdout, would destroy it.
    if path.symlink_metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("something other than a plain file is there"));
    }
    atomic_file::write_temporary(path, content, access)?.persist(path)?;
    Ok(())
}

impl Drop for ReadyFile {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.path) {
            tracing::debug!("cannot remove the ready file {:?}: {error}", self.path);
        }
    }
}
