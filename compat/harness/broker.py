"""Starts Ottla or Apache Kafka on free loopback ports."""

import json
import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.checks import PATIENCE_SECONDS, Command, Miss, run, running
from harness.peers import COMPAT, KAFKA, RELEASES, kafka_tool

# Kafka's authorizer, set to allow access to any resource that has no ACL.
AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
}


@dataclass(frozen=True)
class Broker:
    """A running cluster, as a suite sees it."""

    bootstrap: str
    data_dir: Path
    # A directory for the suite's own files. It is kept if a check fails.
    scratch: Path
    # Ottla's HTTP API. Kafka has none.
    url: str | None
    # The release of Kafka that it is, or answers as, such as "4.1".
    release: str
    # Whether it is Ottla with `--strict`.
    is_strict: bool = False
    # Ottla's schema registry, if the suite asked for it.
    registry: str | None = None

    @property
    def count(self) -> int:
        return len(self.bootstrap.split(","))

    def tool(self, line: str, stdin: str = "") -> str:
        """Runs one of Kafka's tools, as in `kafka-topics --list`, and returns its output."""
        return run(kafka_tool(*line.split(), "--bootstrap-server", self.bootstrap), stdin)

    def findings(self) -> list[dict[str, str]]:
        command: Command = [ottla_binary(), "insights", "--json", f"--url={self.url}"]
        return list(json.loads(run(command)))

    def reset(self) -> None:
        run([ottla_binary(), "reset", "--yes", f"--url={self.url}"])


def ottla_binary() -> Path:
    """Returns OTTLA_BIN, or else builds this checkout."""
    if "OTTLA_BIN" in os.environ:
        return Path(os.environ["OTTLA_BIN"]).resolve(strict=True)
    command = ["cargo", "build", "--bin", "ottla", "--message-format", "json-render-diagnostics"]
    messages = subprocess.check_output(command, cwd=COMPAT.parent).splitlines()
    return Path(next(filter(None, (json.loads(line).get("executable") for line in messages))))


@contextmanager
def started(
    kafka: bool,
    count: int,
    settings: Mapping[str, str],
    scratch: Path,
    listener: str = "",
    release: str = RELEASES[0],
    registry: bool = False,
) -> Iterator[Broker]:
    """Yields a new cluster, and raises Miss if it exits or panics meanwhile."""
    data, ready, log = scratch / "data", scratch / "ready.json", scratch / "broker.log"
    command = [*serve_command(kafka, release, data), "--ready-file", ready]
    if listener:
        command += [f"--listener={listener}" if kafka else f"--set=listeners={listener}://:0"]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    if registry and not kafka:
        command += ["--registry=127.0.0.1:0"]
    if count != 1:
        command += ["--brokers", str(count)]
    with log.open("w") as output, running(command, stdout=output, stderr=output) as process:
        addresses = wait_until_ready(process, ready, log)
        url, is_strict = addresses.get("http"), "ottla.strict" in settings
        bootstrap, registry_url = addresses["bootstrap"], addresses.get("registry")
        yield Broker(bootstrap, data, scratch, url, release, is_strict, registry_url)
        if process.poll() is not None or "panicked at" in log.read_text():
            raise Miss(f"the broker died or panicked: see {log}")


def wait_until_ready(process: subprocess.Popen[str], ready: Path, log: Path) -> dict[str, str]:
    """Returns the ready file's fields. Raises Miss if the broker exits or takes too long."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not ready.exists():
        if process.poll() is not None or time.monotonic() > deadline:
            raise Miss(f"{log.read_text()}\nthe broker did not start")
        time.sleep(0.05)
    return dict(json.loads(ready.read_text()))


def serve_command(kafka: bool, release: str, data: Path) -> Command:
    if kafka:
        return [KAFKA, "--version", release, "start", "--dir", data]
    options: Command = ["--kafka-version", release, "--listen", "127.0.0.1:0", "--data-dir", data]
    return [ottla_binary(), "serve", *options]
