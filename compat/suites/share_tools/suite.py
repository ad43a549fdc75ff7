"""The tools of Kafka 4.4 for share groups, with their output checked."""

from collections.abc import Iterator
from functools import partial

from harness.broker import Broker
from harness.checks import Check, expect, running
from harness.peers import KAFKA, install_kafka
from suites.kafka_tools import suite as kafka_tools

RELEASE = "4.4"
AT_ONCE = 2
CONSUMER = "console-share-consumer --topic NAME --group NAME"
GROUP = "share-groups --group NAME"


class Tools(kafka_tools.Tools):
    def command(self, line: str) -> list[str]:
        tool, *arguments = line.replace("NAME", self.name).split()
        address = ["--bootstrap-server", self.broker.bootstrap]
        return [str(KAFKA), "--version", RELEASE, "tool", f"kafka-{tool}", *address, *arguments]

    def fill_for_group(self) -> None:
        """Gives the topic ten records, and makes the group start at the first."""
        self.fill()
        earliest = "--add-config share.auto.offset.reset=earliest"
        self.run(f"configs --alter --entity-type groups --entity-name NAME {earliest}")

    def consume(self, count: int, options: str = "") -> list[int]:
        output = self.run(f"{CONSUMER} --max-messages {count} {options}")
        return [int(word) for word in output.split() if word.isdigit()]


def install() -> None:
    install_kafka(RELEASE)


def checks(broker: Broker) -> Iterator[Check]:
    for check in (live_group, offsets, release_and_reject):
        name = check.__name__.replace("_", "-")
        yield Check(name, partial(check, Tools(broker, name)))


def live_group(tools: Tools) -> None:
    tools.run("topics --create --topic NAME --partitions 2")
    with running(tools.command(CONSUMER)):
        owner = r"NAME \S+ /127.0.0.1 console-share-consumer 2 NAME:0,1"
        tools.prints(f"{GROUP} --describe --members", owner)
        tools.prints(f"{GROUP} --describe --state", r"NAME \S+ \(\d\) Stable 1")
        tools.prints("share-groups --list --state", "(?m)^NAME Stable")
        tools.prints("groups --list", "(?m)^NAME Share share")
        tools.prints("consumer-groups --list", r"\A(?![\s\S]*NAME)")
        tools.prints(f"{GROUP} --delete", "not EMPTY|GroupNotEmptyException")


def offsets(tools: Tools) -> None:
    tools.fill_for_group()
    expect(tools.consume(10), list(range(10)))
    tools.prints(f"{GROUP} --describe", r"NAME NAME 0 \d+ 0")
    tools.prints(f"{GROUP} --reset-offsets --topic NAME --to-earliest --execute", "NAME NAME 0 0")
    tools.prints(f"{GROUP} --describe", "NAME NAME 0 0 10")
    expect(tools.consume(10), list(range(10)))
    tools.prints(f"{GROUP} --delete-offsets --topic NAME", "NAME Successful")
    tools.prints(f"{GROUP} --describe", "has no offset information")
    tools.prints(f"{GROUP} --delete", "was successful")
    tools.prints("groups --list --share", r"\A(?![\s\S]*NAME)")


def release_and_reject(tools: Tools) -> None:
    """A released record comes again, and a rejected one does not."""
    tools.fill_for_group()
    expect(tools.consume(10, "--release"), list(range(10)))
    expect(tools.consume(10, "--reject"), list(range(10)))
    tools.run("console-producer --topic NAME", "10\n")
    expect(tools.consume(1), [10])
