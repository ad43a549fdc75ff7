"""Kafka Streams with group.protocol=streams (KIP-1071), and the tool for its groups.

Two instances count words under exactly_once_v2. One is killed inside a transaction, and the other
takes over its tasks. Each word must still be counted once.
"""

import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.request import urlopen

from harness.broker import Broker
from harness.checks import (
    PATIENCE_SECONDS,
    Check,
    Miss,
    eventually,
    expect,
    expect_in,
    kill,
    run,
    running,
)
from harness.peers import KAFKA, install_kafka, java_peer

POM = Path(__file__).with_name("pom.xml")
RELEASE = "4.4"
LINES = [f"the w{number % 7} of w{number % 23}" for number in range(200)]
TASKS = [f"{subtopology}_{partition}" for subtopology in (0, 1) for partition in range(3)]
SETTINGS = {
    "group.streams.min.session.timeout.ms": "20000",
    "group.streams.session.timeout.ms": "20000",
    "group.streams.num.standby.replicas": "1",
}
HEALTHY = True
# The kill leaves a transaction open until it times out.
PROVOKED = ["open-transaction"]

Instance = subprocess.Popen[str]


def install() -> None:
    install_kafka(RELEASE)
    java_peer(POM)


def checks(broker: Broker) -> Iterator[Check]:
    yield Check("exact counts after one of two instances is killed", partial(count, broker))
    yield Check("kafka-streams-groups", partial(administer, broker))


@dataclass
class Application:
    broker: Broker
    name: str
    sent: list[str] = field(default_factory=list)

    def tool(self, line: str, stdin: str = "") -> str:
        """Runs one of Kafka's tools, with NAME for the application's id."""
        arguments = [*line.replace("NAME", self.name).split(), "--bootstrap-server"]
        return run([KAFKA, "--version", RELEASE, "tool", *arguments, self.broker.bootstrap], stdin)

    def create_topics(self) -> None:
        for topic in ("lines", "counts"):
            self.tool(f"kafka-topics --create --topic NAME-{topic} --partitions 3")

    @contextmanager
    def instance(self, name: str) -> Iterator[Instance]:
        directory = self.broker.scratch / self.name
        directory.mkdir(exist_ok=True)
        arguments = [self.broker.bootstrap, self.name, name, str(directory)]
        command, pipe = [*java_peer(POM), "WordCount", *arguments], subprocess.PIPE
        with (
            (directory / f"{name}.log").open("a") as log,
            running(command, stdin=pipe, stdout=pipe, stderr=log) as process,
        ):
            yield process

    def send(self, lines: list[str]) -> None:
        keyed = "".join(f"{number}\t{line}\n" for number, line in enumerate(lines))
        self.tool("kafka-console-producer --topic NAME-lines --property parse.key=true", keyed)
        self.sent.extend(" ".join(lines).split())

    def expect_counts(self) -> None:
        """Each word's counts must be 1, 2, 3 and so on, up to its total."""
        options = f"--isolation-level read_committed --max-messages {len(self.sent)}"
        # It commits nothing, so in a classic group it would start again when --chaos rebalances it.
        options += " --command-property group.protocol=consumer"
        counts = self.tool(f"kafka-console-consumer --topic NAME-counts --from-beginning {options}")
        totals = sorted(Counter(self.sent).items())
        wanted = [f"{word}={count}" for word, total in totals for count in range(1, total + 1)]
        expect(sorted(counts.split(), key=lambda count: count.split("=")[0]), wanted)

    def get(self, path: str) -> str:
        with urlopen(f"{self.broker.url}{path.replace('NAME', self.name)}") as response:
            return str(response.read().decode())


def count(broker: Broker) -> None:
    words = Application(broker, "words")
    words.create_topics()
    with ExitStack() as stack:
        instances = {name: stack.enter_context(words.instance(name)) for name in ("ann", "bob")}
        for instance in instances.values():
            eventually(partial(expect_endpoints, instance, {"ann": 3, "bob": 3}))
        words.send(LINES)
        words.expect_counts()
        if broker.url and not broker.is_strict:
            eventually(partial(expect_ottlas_view, words))

        words.send([*LINES, "fatal", *LINES])
        marker = broker.scratch / "words/hung"
        eventually(lambda: expect(marker.exists() and marker.read_text() in instances, True))
        kill(instances.pop(marker.read_text()).pid)

        words.expect_counts()
        [(name, survivor)] = instances.items()
        eventually(partial(expect_endpoints, survivor, {name: 6}))
        # A word that was counted twice would show up before the counts of these last words.
        words.send([*LINES, "fatal"])
        words.expect_counts()


def expect_endpoints(instance: Instance, partition_counts: dict[str, int]) -> None:
    """Asks an instance where interactive queries must go."""
    assert instance.stdin and instance.stdout
    print(file=instance.stdin, flush=True)
    hosts = re.findall(r"(\w+)\.invalid=", instance.stdout.readline())
    expect(dict(Counter(hosts)), partition_counts)


def expect_ottlas_view(words: Application) -> None:
    group = json.loads(words.get("/v1/groups/NAME"))
    expect((group["protocol"], group["state"]), ("streams", "Stable"))
    for role, tasks in (("active", TASKS), ("standby", TASKS[3:])):
        expect(sorted(task for it in group["members"] for task in it["tasks"][role]), tasks)
    words.get("/v1/wait/groups/NAME?caught_up=true&timeout=60s")
    expect_in('group_lag{group="words",topic="words-lines",partition="0"} 0', words.get("/metrics"))
    expect_in(">1_2<", words.get("/console/group?id=NAME"))


def administer(broker: Broker) -> None:
    app = Application(broker, "managed")
    app.create_topics()

    def expect_row(options: str, pattern: str) -> None:
        output = app.tool(f"kafka-streams-groups {options}")
        if not re.search(pattern, output):
            raise Miss(f"{output}\nwanted /{pattern}/ in the above")

    with app.instance("ann") as instance:
        app.send(LINES)
        app.expect_counts()
        expect_row("--list --state Stable", r"managed +Stable")
        expect_in("Streams", app.tool("kafka-groups --list --streams"))
        expect_row("--describe --group NAME --state", r"managed .* Stable +1")
        expect_row("--describe --group NAME --members", r"ACTIVE: 0:\[0,1,2\]; +1:\[0,1,2\]")
        expect_row("--describe --group NAME --offsets", r"managed +managed-lines +2 +0")
        instance.communicate(timeout=PATIENCE_SECONDS)
    eventually(partial(expect_row, "--describe --group NAME --state", r"managed .* Empty +0"))

    reset = "--reset-offsets --group NAME --input-topic NAME-lines"
    expect_row(f"{reset} --to-offset 1 --execute", r"managed +managed-lines +2 +1\b")
    expect_row(f"{reset} --shift-by 2 --dry-run", r"managed +managed-lines +2 +3\b")
    expect_row("--delete-offsets --group NAME --input-topic NAME-lines", "Successful")
    expect_in("managed-totals-changelog", app.tool("kafka-topics --list"))
    expect_row("--delete --group NAME --delete-all-internal-topics", "was successful")
    eventually(lambda: expect("managed-totals" in app.tool("kafka-topics --list"), False))
    expect("managed" in app.tool("kafka-streams-groups --list"), False)
