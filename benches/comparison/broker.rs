//! A running broker, and what Linux knows of its process.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Child;
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::peers::{Peer, Processes};
use crate::usage::{cpu_seconds, memory_mib};

pub struct Broker {
    pub peer: &'static Peer,
    pub bootstrap: String,
    pub processes: Processes,
    // In this order, so that the broker has stopped when its files are removed.
    _command: Stopper,
    directory: TempDir,
}

impl Broker {
    /// Starts the peer on an empty directory, and returns as soon as it says that it is ready.
    pub fn launch(peer: &'static Peer) -> Result<Self> {
        // The system's temporary directory may be in memory.
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let log = File::create(directory.path().join("log"))?;
        let mut command = (peer.command)()?;
        command.args(["--ready-file", "ready"]).current_dir(&directory).stdout(log.try_clone()?).stderr(log);
        settle(directory.path())?;

        let launched = SystemTime::now();
        let mut command = Stopper(command.spawn()?);
        let ready = wait_until_ready(&mut command.0, directory.path(), launched);
        let ready = ready.with_context(|| format!("launching {}", peer.name))?;
        let processes = match peer.inner {
            Some(find) => find(directory.path(), &ready)?,
            None => Processes { ids: vec![command.0.id() as i32], launched },
        };
        let bootstrap = ready["bootstrap"].as_str().context("the ready file has no address")?.to_owned();
        Ok(Self { peer, bootstrap, processes, _command: command, directory })
    }

    pub fn resident_mib(&self) -> Result<f64> {
        self.sum(|id| memory_mib(id, "VmRSS:"))
    }

    /// What is resident and no page of a file, so that no other process can share it.
    pub fn private_mib(&self) -> Result<f64> {
        self.sum(|id| memory_mib(id, "RssAnon:"))
    }

    pub fn peak_resident_mib(&self) -> Result<f64> {
        self.sum(|id| memory_mib(id, "VmHWM:"))
    }

    /// User and system time of all its threads so far.
    pub fn cpu_seconds(&self) -> Result<f64> {
        self.sum(cpu_seconds)
    }

    pub fn settle_disk(&self) -> Result<()> {
        settle(self.directory.path())
    }

    /// Writes a file and removes it, so that the next write reuses its pages. A virtual machine may give free pages back
    /// to its host within seconds, and the first write to such a page costs ten times as much.
    pub fn warm_page_cache(&self, bytes: usize) -> Result<()> {
        let (mut file, chunk) = (tempfile::tempfile_in(&self.directory)?, vec![1; 1 << 20]);
        Ok((0..bytes.div_ceil(chunk.len())).try_for_each(|_| file.write_all(&chunk))?)
    }

    fn sum(&self, figure: impl Fn(i32) -> Result<f64>) -> Result<f64> {
        self.processes.ids.iter().copied().map(figure).sum()
    }
}

/// Writes out the disk's dirty pages, so that the next measurement does not pay for the last.
fn settle(directory: &Path) -> Result<()> {
    Ok(rustix::fs::syncfs(File::open(directory)?)?)
}

fn wait_until_ready(child: &mut Child, directory: &Path, launched: SystemTime) -> Result<Value> {
    loop {
        if let Ok(ready) = fs::read(directory.join("ready")) {
            return Ok(serde_json::from_slice(&ready)?);
        }
        if let Some(status) = child.try_wait()? {
            bail!("it ended with {status}:\n{}", fs::read_to_string(directory.join("log"))?);
        }
        // Costs a fast broker and a slow one the same share of their time.
        thread::sleep((launched.elapsed()? / 200).max(Duration::from_micros(100)));
    }
}

struct Stopper(Child);

impl Drop for Stopper {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
            let _ = self.0.wait();
        }
    }
}
