"""Cross-compiles the program. Each target's standard library is built from conda-forge's source."""

import os
import shutil
import subprocess
from pathlib import Path

from harness.peers import CACHE, COMPAT, build, cached, python_peer

RUST = [f"{name}=1.95.0" for name in ("rust", "rust-src", "rust-std-x86_64-unknown-linux-gnu")]
ZIG = ["ziglang==0.17.1", "cargo-zigbuild==0.24.1"]
MINGW = "x86_64-w64-mingw32-gcc"


def build_program(target: str, profile: str) -> Path:
    """Windows is linked by Debian's MinGW, whose C library comes built, and all else by Zig."""
    is_windows = "windows" in target
    if is_windows:
        install_debian(MINGW, "gcc-mingw-w64-x86-64-win32")
    if target == "x86_64-unknown-linux-musl":
        install_debian("musl-gcc", "musl-tools")
    folders = [rust() / "bin", python_peer("zigbuild", *ZIG).parent]
    variables = {
        "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]]),
        # A stable Cargo takes -Zbuild-std only with this.
        "RUSTC_BOOTSTRAP": "1",
        "CARGO_TARGET_DIR": str(CACHE / "cross-target"),
        # zstd decompresses a quarter faster when GCC compiles it than when Zig's Clang does.
        "CC_x86_64_unknown_linux_musl": "musl-gcc",
        # The start-up objects of musl come with a packaged standard library. Zig has its own.
        "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_MUSL_RUSTFLAGS": "-Clink-self-contained=no",
        "CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_RUSTFLAGS": "-Clink-self-contained=no",
    }
    command = [folders[0] / "cargo", "build" if is_windows else "zigbuild", "-Zbuild-std"]
    command += ["--locked", "--bin", "ottla", "--target", target, "--profile", profile]
    subprocess.run(command, cwd=COMPAT.parent, env=os.environ | variables, check=True)
    folder = CACHE / "cross-target" / target / ("debug" if profile == "dev" else profile)
    return folder / ("ottla.exe" if is_windows else "ottla")


def rust() -> Path:
    def make(home: Path) -> None:
        create = ["micromamba", "create", "--yes", "--quiet", "--no-deps", "-c", "conda-forge"]
        build([*create, "--prefix", home / "rust", *RUST], home)

    return cached("cross-rust", RUST, make) / "rust"


def install_debian(program: str, *packages: str) -> None:
    if not shutil.which(program):
        build(["apt-get", "update"], COMPAT)
        build(["apt-get", "install", "--yes", "--no-install-recommends", *packages], COMPAT)
