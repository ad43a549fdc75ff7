"""Installs pinned peers from their registries into the cache.

Each function installs on its first call and afterwards only returns the path, with no network. A
suite therefore calls the same function from `install` and from its checks.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from harness.checks import Command

COMPAT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("OTTLA_COMPAT_CACHE", COMPAT / ".cache")).resolve()
KAFKA = COMPAT / "kafka"
# The releases of Kafka that Ottla answers as. The first is the default.
RELEASES = ["4.4", "4.1", "3.9"]
# The release whose tools the suites use, whatever the broker is. Ottla's commands follow them.
TOOLS_RELEASE = "4.1"
CONFLUENT_KAFKA = "confluent-kafka==2.16.2"


def python_peer(name: str, *pins: str) -> Path:
    """Returns the interpreter of an environment that holds these packages."""

    def make(home: Path) -> None:
        build([sys.executable, "-m", "venv", home], home)
        build([home / "bin/pip", "install", "--quiet", "--disable-pip-version-check", *pins], home)

    return cached(name, pins, make) / "bin/python"


def go_peer(module: Path) -> Path:
    """Returns the program built from this Go module."""

    def make(home: Path) -> None:
        build(["go", "build", "-buildvcs=false", "-o", home / "program"], module)

    return cached(module.name, contents(module, "*.go", "go.*"), make) / "program"


def rust_peer(package: Path) -> Path:
    """Returns the folder that holds the programs built from this Cargo package."""

    def make(home: Path) -> None:
        build(["cargo", "build", "--quiet", "--locked", "--target-dir", home], package)

    return cached(package.name, contents(package, "src/*.rs", "Cargo.*"), make) / "debug"


def node_peer(package: Path) -> Path:
    """Returns the NODE_PATH that holds the dependencies in this folder's package.json."""

    def make(home: Path) -> None:
        shutil.copy(package / "package.json", home)
        build(["npm", "install", "--silent", "--ignore-scripts"], home)

    return cached(package.name, contents(package, "package.json"), make) / "node_modules"


def java_peer(pom: Path) -> list[str]:
    """Returns a `java` command, up to its class, for a POM and the Java files beside it."""

    def make(home: Path) -> None:
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={home / 'libs'}"]
        build(["mvn", "-q", "-B", "-f", pom, *goal], home)
        if sources := sorted(pom.parent.glob("*.java")):
            build(["javac", "-cp", home / "libs/*", "-d", home, *sources], home)

    home = cached(pom.parent.name, contents(pom.parent, pom.name, "*.java"), make)
    # A short-lived JVM would spend most of its time in the optimizing compiler.
    return ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{home}:{home / 'libs/*'}"]


def install_kafka(version: str = TOOLS_RELEASE) -> None:
    subprocess.run([KAFKA, "--version", version, "install"], check=True)


def kafka_tool(name: str, *arguments: str | Path) -> Command:
    """Returns the command line of one of Kafka's tools, such as `kafka-topics`."""
    return [KAFKA, "--version", TOOLS_RELEASE, "tool", name, *arguments]


def cached(name: str, inputs: Iterable[str], make: Callable[[Path], None]) -> Path:
    """Returns a folder that `make` has filled, once for these inputs."""
    digest = hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:12]
    home = CACHE / f"{name}-{digest}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "installed").exists():
            print(f"Installing {name} in {home}", file=sys.stderr)
            shutil.rmtree(home, ignore_errors=True)
            home.mkdir()
            make(home)
            (home / "installed").touch()
    return home


def build(command: Command, cwd: Path) -> None:
    subprocess.run(command, cwd=cwd, check=True, stdout=sys.stderr)


def contents(folder: Path, *patterns: str) -> list[str]:
    return [file.read_text() for pattern in patterns for file in sorted(folder.glob(pattern))]
