"""Asks Kafka and Ottla what they make of a file of settings."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.broker import ottla_binary
from harness.checks import PATIENCE_SECONDS, Command, Miss, run, running
from harness.peers import KAFKA

Properties = dict[str, str]

ACCEPTED = "ok"
# Each warning of a setting that would stop Kafka has these words.
WARNING = ", so Kafka "
BAD_SETTINGS_STATUS = 2


@dataclass(frozen=True)
class Kafka:
    """One JVM that runs Verdicts.java."""

    process: subprocess.Popen[str]

    def ask(self, *words: object) -> str:
        """Returns ACCEPTED, or Kafka's exception."""
        assert self.process.stdin and self.process.stdout
        print(*words, sep="\t", file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise Miss(f"the JVM ended at {words}")
        return answer.strip()


@contextmanager
def kafkas_classes(release: str) -> Iterator[Kafka]:
    classpath = run([KAFKA, "--version", release, "classpath"]).strip()
    flags = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx2g"]
    flags += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=off"]
    command: Command = ["java", *flags, "-cp", classpath, Path(__file__).with_name("Verdicts.java")]
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Kafka(process)


def ask_ottla(release: str, file: Path) -> str:
    """Returns ACCEPTED, or else Ottla's refusal or warning. `--strict` must refuse the same."""
    is_refused, log = start_ottla(release, file)
    if is_refused:
        return log.splitlines()[-1]
    warning = next((line for line in log.splitlines() if WARNING in line), None)
    is_refused, strict_log = start_ottla(release, file, "--strict")
    if is_refused != bool(warning):
        raise Miss(f"{file.read_text()}\nby default: {log}\nwith --strict: {strict_log}")
    return warning or ACCEPTED


def start_ottla(release: str, file: Path, *flags: str) -> tuple[bool, str]:
    """Starts and stops Ottla. Returns whether it refused the settings, and its log."""
    command: Command = [ottla_binary(), "serve", "--ephemeral", "--http=off", "--exit-with-stdin"]
    command = [*command, "--kafka-version", release, "--config", file, *flags]
    done = subprocess.run(
        command, input="", capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    if done.returncode not in (0, BAD_SETTINGS_STATUS):
        raise Miss(f"{file.read_text()}\n{done.stderr}\nOttla exited with {done.returncode}")
    return done.returncode == BAD_SETTINGS_STATUS, done.stderr


def save(file: Path, properties: Properties) -> Path:
    file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return file
