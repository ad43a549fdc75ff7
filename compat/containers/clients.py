"""A round trip with confluent-kafka, from the host or from another container."""

import sys
from collections.abc import Sequence
from pathlib import Path

from harness.checks import Command, run
from harness.peers import CACHE, COMPAT
from harness.round_trip import round_trip
from harness.stores import stores
from suites.confluent_kafka.suite import install


def client() -> Command:
    return [install(), COMPAT / "suites/confluent_kafka/client.py"]


def login(mechanism: str, user: str, protocol: str = "SASL_PLAINTEXT") -> list[str]:
    """Every user's password is `secret`."""
    common = [f"security.protocol={protocol}", f"sasl.mechanism={mechanism}"]
    if mechanism == "OAUTHBEARER":
        unsecured = "enable.sasl.oauthbearer.unsecure.jwt=true"
        return [*common, unsecured, f"sasl.oauthbearer.config=principal={user}"]
    return [*common, f"sasl.username={user}", "sasl.password=secret"]


def trust() -> list[str]:
    return [f"ssl.ca.location={stores() / 'ca.crt'}"]


def certificate() -> list[str]:
    files = [f"ssl.{part}.location={stores() / 'ann.pem'}" for part in ("key", "certificate")]
    return ["security.protocol=SSL", *trust(), *files]


def from_host(servers: str, topic: str = "from-host", settings: Sequence[str] = ()) -> None:
    through([*client(), *settings], servers, topic)


def from_sibling(network: str, servers: str, settings: Sequence[str] = ()) -> None:
    """The container borrows this machine's Python, since no image can be pulled."""
    borrowed = {Path("/usr"), Path(sys.base_prefix), CACHE, COMPAT}
    mounts = [f"--volume={path}:{path}:ro" for path in sorted(borrowed)]
    sibling = ["docker", "run", "--rm", "-i", f"--network={network}", *mounts, "stand-in/debian"]
    through([*sibling, *client(), *settings], servers, "from-sibling")


def through(program: Command, servers: str, name: str) -> None:
    def consume(topic: str, count: int) -> str:
        """Some environments give a topic several partitions, among which there is no order."""
        return "\n".join(
            sorted(run([*program, "consume", servers, topic, str(count)]).splitlines())
        )

    round_trip(
        name, lambda topic, lines: run([*program, "produce", servers, topic], lines), consume
    )
