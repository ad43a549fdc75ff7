//! What the program keeps through kills, damaged files, a failing disk and upgrades.

mod client;
mod damage;
#[cfg(target_os = "linux")]
mod failing_disk;
mod formats;
mod history;
mod kills;
mod markers;
mod requests;
mod transactor;
mod workloads;
