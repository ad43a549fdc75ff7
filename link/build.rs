//! Links the functions that every broker runs side by side, in the order of `order.ld`. Linux maps a program's code
//! 64 KiB at a time, so that scattered functions make most of it resident.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/link/order.ld");

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=link/order.ld");
    let is_wanted =
        cfg!(feature = "cli") && env::var("PROFILE")? == "release" && env::var("CARGO_CFG_TARGET_OS")? == "linux";
    if is_wanted && linker_reads_the_script()? {
        println!("cargo::rustc-link-arg-bins=-T{SCRIPT}");
    }
    Ok(())
}

/// LLD and GNU ld do. With mold or gold, the program is the same but for its layout.
fn linker_reads_the_script() -> Result<bool> {
    let directory = env::var("OUT_DIR")?;
    fs::write(Path::new(&directory).join("empty.rs"), "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.current_dir(directory).args([
        "empty.rs",
        "--target",
        &env::var("TARGET")?,
        &format!("-Clink-arg=-T{SCRIPT}"),
    ]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    Ok(rustc.output()?.status.success())
}
