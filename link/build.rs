//! Links the functions that every broker runs side by side, in the order of `order.ld`. Linux maps a program's code
//! 64 KiB at a time, so that scattered functions make most of it resident.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    // `mold -run` sets it, and changes the linker unknown to Cargo.
    println!("cargo::rerun-if-env-changed=MOLD_PATH");
    if !cfg!(feature = "cli") || env::var("PROFILE")? != "release" || env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    // When a checkout moves, Cargo corrects the paths under `OUT_DIR`, and no others.
    let directory = env::var("OUT_DIR")?;
    let script = Path::new(&directory).join("order.ld");
    fs::write(&script, include_str!("order.ld"))?;
    let argument = format!("-T{}", script.display());
    if linker_takes(&argument, directory.as_ref())? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// LLD and GNU ld take the script. With mold or gold, the program is the same but for its layout.
fn linker_takes(argument: &str, directory: &Path) -> Result<bool> {
    fs::write(directory.join("empty.rs"), "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.current_dir(directory).args(["empty.rs", "--target", &env::var("TARGET")?]);
    rustc.arg(format!("-Clink-arg={argument}"));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    Ok(rustc.output()?.status.success())
}
