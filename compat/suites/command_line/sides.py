"""Runs a command line with Kafka's tool and with Ottla's command, and compares what they print."""

import os
import re
import shlex
import subprocess
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.broker import Broker, ottla_binary
from harness.checks import PATIENCE_SECONDS, Miss, eventually, expect, run, running
from harness.peers import KAFKA, TOOLS_RELEASE

CLASSES = {
    "kafka-acls": "org.apache.kafka.tools.AclCommand",
    "kafka-topics": "org.apache.kafka.tools.TopicCommand",
    "kafka-configs": "kafka.admin.ConfigCommand",
    "kafka-consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    "kafka-console-producer": "org.apache.kafka.tools.ConsoleProducer",
    "kafka-console-consumer": "org.apache.kafka.tools.consumer.ConsoleConsumer",
    "kafka-broker-api-versions": "org.apache.kafka.tools.BrokerApiVersionsCommand",
    "kafka-cluster": "org.apache.kafka.tools.ClusterTool",
}
# Kafka's brokers learn of a change a moment after they have made it.
SETTLING_SECONDS = 30

Outcome = tuple[int, str]
binary = cache(ottla_binary)


@contextmanager
def jvm(scratch: Path) -> Iterator[subprocess.Popen[str]]:
    classes = run([KAFKA, "--version", TOOLS_RELEASE, "classpath"]).strip()
    flags = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    flags += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    command = ["java", *flags, "-cp", classes, str(Path(__file__).with_name("ManyTools.java"))]
    pipe = subprocess.PIPE
    with (
        (scratch / "tools.log").open("w") as log,
        running(command, stdin=pipe, stdout=pipe, stderr=log) as process,
    ):
        yield process


@dataclass
class Sides:
    """Lines omit `kafka-` and the address. NAME in a line is an unused topic or group name."""

    broker: Broker
    jvm: subprocess.Popen[str]
    name: str

    def same(self, line: str, shows: str = "", status: int = 0, ordered: bool = True) -> None:
        """Runs a line that may be repeated. With `shows`, two equal failures do not pass."""

        def attempt() -> None:
            self.compare(line, self.kafka(line), self.ottla(line), shows, status, ordered)

        eventually(attempt, SETTLING_SECONDS)

    def twins(
        self, line: str, shows: str = "", status: int = 0, stdin: str = "", ordered: bool = True
    ) -> None:
        """Runs a line once on each side, with TWIN as NAME-k for Kafka and NAME-o for Ottla."""
        theirs = self.kafka(line.replace("TWIN", "NAME-k"), stdin)
        code, text = self.ottla(line.replace("TWIN", "NAME-o"), stdin)
        ours = code, text.replace(f"{self.name}-o", f"{self.name}-k")
        self.compare(line, theirs, ours, shows, status, ordered)

    def left_alike(self, line: str, shows: str, ordered: bool = True) -> None:
        """Inspects both NAME-k and NAME-o with Kafka's tool."""

        def look(twin: str) -> Outcome:
            code, text = self.kafka(line.replace("TWIN", twin))
            text = text.replace(twin.replace("NAME", self.name), f"{self.name}-k")
            return code, re.sub(r"TopicId: \S+", "", text)

        def attempt() -> None:
            self.compare(line, look("NAME-k"), look("NAME-o"), shows, 0, ordered)

        eventually(attempt, SETTLING_SECONDS)

    def given(self, line: str, stdin: str = "") -> None:
        expect(self.ottla(line, stdin)[0], 0)

    def compare(
        self, line: str, theirs: Outcome, ours: Outcome, shows: str, status: int, ordered: bool
    ) -> None:
        if not ordered:
            # kafka-acls puts a space before whichever entry comes first.
            theirs, ours = (
                (code, "".join(sorted(text.replace("\n \t", "\n\t").splitlines(keepends=True))))
                for code, text in (theirs, ours)
            )
        if theirs != ours:
            raise Miss(f"Kafka: {theirs!r}\nOttla: {ours!r}\n`{line}` differs")
        shows = shows.replace("NAME", self.name).replace("TWIN", f"{self.name}-k")
        if ours[0] != status or not re.search(shows, ours[1]):
            raise Miss(f"Both: {ours!r}\n`{line}` should exit with {status} and show {shows!r}")

    def kafka(self, line: str, stdin: str = "") -> Outcome:
        script, *arguments = self.words(line)
        assert self.jvm.stdin and self.jvm.stdout
        request = [stdin, CLASSES[script], *arguments]
        print(*(b64encode(word.encode()).decode() for word in request), file=self.jvm.stdin)
        self.jvm.stdin.flush()
        code, output = self.jvm.stdout.readline().rstrip("\n").split(" ")
        return int(code), b64decode(output).decode(errors="backslashreplace")

    def ottla(self, line: str, stdin: str = "") -> Outcome:
        done = subprocess.run(
            self.link(line),
            input=stdin.encode(),
            capture_output=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        with (self.broker.scratch / "commands.log").open("ab") as log:
            log.write(f"$ {line}\n".encode() + done.stderr)
        return done.returncode, done.stdout.decode(errors="backslashreplace")

    def link(self, line: str) -> list[str]:
        """Returns a command that reaches Ottla under the script's name, as in the image."""
        script, *arguments = self.words(line)
        link = self.broker.scratch / f"{script}.sh"
        if not link.exists():
            os.symlink(binary(), link)
        return [str(link), *arguments]

    def words(self, line: str) -> list[str]:
        tool, *arguments = shlex.split(line.replace("NAME", self.name))
        return [f"kafka-{tool}", *arguments, "--bootstrap-server", self.broker.bootstrap]
