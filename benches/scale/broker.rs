//! Runs the `ottla` program under a `ulimit`, on a data directory of its own.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::Connection;
use crate::usage::{cpu_seconds, memory_mib};

pub struct Broker {
    pub address: String,
    /// The URL of the schema registry. It is empty if there is none.
    pub registry: String,
    child: Child,
    /// The arguments of `ulimit`.
    limit: &'static str,
    flags: &'static str,
    directory: TempDir,
}

impl Broker {
    pub fn launch(limit: &'static str) -> Result<Self> {
        Self::launch_with(limit, "")
    }

    pub fn launch_with(limit: &'static str, flags: &'static str) -> Result<Self> {
        // Not the system's temporary directory, which may be in memory.
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let child = spawn(directory.path(), limit, flags)?;
        let mut broker = Self { address: String::new(), registry: String::new(), child, limit, flags, directory };
        broker.wait_until_ready()?;
        Ok(broker)
    }

    /// Shuts the broker down cleanly, and starts it again on the same data directory.
    pub fn restart(&mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        ensure!(self.child.wait()?.success(), "it did not stop cleanly: {}", self.last_log_line());
        self.child = spawn(self.directory.path(), self.limit, self.flags)?;
        self.wait_until_ready()
    }

    pub fn connect(&self) -> Connection {
        Connection::to(&self.address)
    }

    pub fn resident_mib(&self) -> Result<f64> {
        memory_mib(self.child.id() as i32, "VmRSS:")
    }

    pub fn peak_resident_mib(&self) -> Result<f64> {
        memory_mib(self.child.id() as i32, "VmHWM:")
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds(self.child.id() as i32)
    }

    pub fn last_log_line(&self) -> String {
        let log = fs::read_to_string(self.directory.path().join("log")).unwrap_or_default();
        log.lines().last().unwrap_or_default().to_owned()
    }

    fn wait_until_ready(&mut self) -> Result<()> {
        loop {
            if let Ok(ready) = fs::read(self.directory.path().join("ready")) {
                let ready: serde_json::Value = serde_json::from_slice(&ready)?;
                self.address = ready["bootstrap"].as_str().context("the ready file has no address")?.to_owned();
                self.registry = ready["registry"].as_str().unwrap_or_default().to_owned();
                return Ok(());
            }
            if let Some(status) = self.child.try_wait()? {
                bail!("it ended with {status}: {}", self.last_log_line());
            }
            thread::sleep(Duration::from_micros(200));
        }
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn spawn(directory: &Path, limit: &str, flags: &str) -> Result<Child> {
    let program = env::var_os("OTTLA_BIN").unwrap_or(env!("CARGO_BIN_EXE_ottla").into());
    let log = File::create(directory.join("log"))?;
    let script =
        format!("ulimit {limit} && exec \"$0\" --listen 127.0.0.1:0 --data-dir data --ready-file ready {flags}");
    let mut command = Command::new("sh");
    command.args(["-c", &script]).arg(std::path::absolute(program)?).current_dir(directory);
    Ok(command.stdout(log.try_clone()?).stderr(log).spawn()?)
}
