"""Java's consumer and a Spring listener live through resets, and get each new record once."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness.broker import Broker, ottla_binary
from harness.checks import Check, Command, expect_in, run
from harness.peers import java_peer

HERE = Path(__file__).parent
JUNIT = ["org.junit.platform.console.ConsoleLauncher", "execute", "-c", "ResetTest"]

EARLIEST = "kafka.auto.offset.reset=earliest"
KIP_848 = "kafka.group.protocol=consumer"
COOPERATIVE = (
    "kafka.partition.assignment.strategy="
    "org.apache.kafka.clients.consumer.CooperativeStickyAssignor"
)

# The number of brokers, and the system properties of Application.java. Java starts at the latest
# offset unless it is told otherwise.
CASES = {
    "classic/spring": (1, ["style=spring", EARLIEST]),
    "classic/spring_latest": (1, ["style=spring"]),
    "classic/spring_two_members": (3, ["style=spring", "members=2", EARLIEST]),
    "classic/auto_commit": (1, ["style=auto", EARLIEST]),
    "classic/manual_commit": (1, ["style=manual", EARLIEST]),
    "classic/cooperative_static": (3, ["style=never", "members=2", "static=true", COOPERATIVE]),
    "kip848/spring": (1, ["style=spring", KIP_848, EARLIEST]),
    "kip848/spring_latest": (1, ["style=spring", KIP_848]),
    "kip848/auto_commit": (1, ["style=auto", KIP_848]),
    "kip848/manual_commit": (1, ["style=manual", KIP_848, EARLIEST]),
    "kip848/two_static_members": (3, ["style=never", "members=2", "static=true", KIP_848]),
}


def install() -> list[str]:
    return java_peer(HERE / "reset_consumers/pom.xml")


def checks(_: Broker) -> Iterator[Check]:
    for name, (brokers, properties) in CASES.items():
        yield Check(name, partial(passes, brokers, properties))


def passes(brokers: int, properties: list[str]) -> None:
    cluster = [f"--brokers={brokers}", f"--topic=orders:2:{brokers}"]
    junit = [*install(), *(f"-D{setting}" for setting in properties), *JUNIT]
    command: Command = [ottla_binary(), "run", *cluster, "--", *junit]
    expect_in(" 3 tests successful", run(command, with_stderr=True))
