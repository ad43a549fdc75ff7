"""A round trip with confluent-kafka, from the host or from another container."""

import sys
from pathlib import Path

from harness.checks import Command, run
from harness.peers import CACHE, COMPAT
from harness.round_trip import round_trip
from suites.confluent_kafka.suite import install


def client() -> Command:
    return [install(), COMPAT / "suites/confluent_kafka/client.py"]


def from_host(servers: str, topic: str = "from-host") -> None:
    through(client(), servers, topic)


def from_sibling(network: str, servers: str) -> None:
    """The container borrows this machine's Python, since no image can be pulled."""
    borrowed = {Path("/usr"), Path(sys.base_prefix), CACHE, COMPAT}
    mounts = [f"--volume={path}:{path}:ro" for path in sorted(borrowed)]
    sibling = ["docker", "run", "--rm", "-i", f"--network={network}", *mounts, "stand-in/debian"]
    through([*sibling, *client()], servers, "from-sibling")


def through(program: Command, servers: str, name: str) -> None:
    def consume(topic: str, count: int) -> str:
        """Some environments give a topic several partitions, among which there is no order."""
        return "\n".join(
            sorted(run([*program, "consume", servers, topic, str(count)]).splitlines())
        )

    round_trip(
        name, lambda topic, lines: run([*program, "produce", servers, topic], lines), consume
    )
