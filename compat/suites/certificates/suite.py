"""The broker accepts the client certificates that Java's own trust manager accepts.

One JVM gives each chain of `matrix.py` to the trust manager, and presents it to the broker.
"""

import json
import shutil
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from harness.broker import Broker
from harness.checks import Check, expect, run
from harness.peers import cached, contents
from suites.certificates.issuing import Certificate
from suites.certificates.matrix import Matrix

HERE = Path(__file__).parent
# The suite has a network to itself, so its ports can be fixed.
CLIENT_LISTENERS = "PLAINTEXT://localhost:9100,SSL://localhost:9101"
TLS_PORT = "9101"


def install() -> Path:
    return cached("certificates", contents(HERE, "*.py"), make)


def make(home: Path) -> None:
    def write(name: str, certificates: Iterable[Certificate], key: str = "") -> None:
        (home / name).write_text(key + "".join(it.file.read_text() for it in certificates))

    matrix = Matrix(home)
    cases = list(matrix.cases())
    for number, case in enumerate(cases):
        write(f"chain-{number}.pem", case.chain)
    write("trusted.pem", matrix.trusted)
    write(
        "broker.pem",
        [matrix.leaf(matrix.root, subject="/CN=localhost")],
        matrix.leaf_key.read_text(),
    )
    shutil.copy(matrix.leaf_key, home / "leaf.key")
    rows = [(case.name, case.is_accepted, case.is_known_difference) for case in cases]
    (home / "cases.json").write_text(json.dumps(rows))


def settings() -> dict[str, str]:
    return {
        "listeners": f"{CLIENT_LISTENERS},CONTROLLER://localhost:9102",
        "advertised.listeners": CLIENT_LISTENERS,
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": "1@localhost:9102",
        "inter.broker.listener.name": "PLAINTEXT",
        "connection.failed.authentication.delay.ms": "0",
        "ssl.client.auth": "required",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(install() / "broker.pem"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(install() / "trusted.pem"),
    }


def checks(broker: Broker) -> Iterator[Check]:
    rows = json.loads((install() / "cases.json").read_text())
    for number, (name, is_accepted, is_known_difference) in enumerate(rows):
        differs = is_known_difference and broker.url is not None
        wanted = {"Java": is_accepted, "the broker": is_accepted and not differs}
        yield Check(name, partial(check, number, len(rows), wanted))


def check(number: int, count: int, wanted: dict[str, bool]) -> None:
    expect(dict(zip(wanted, verdicts(count)[number], strict=True)), wanted)


@cache
def verdicts(count: int) -> list[list[bool]]:
    """One run takes all of the chains, since a JVM is slow to start."""
    program = ["java", "-XX:TieredStopAtLevel=1", str(HERE / "Verdicts.java")]
    chains = "".join(f"chain-{number}.pem\n" for number in range(count))
    said = run([*program, TLS_PORT, "trusted.pem", "leaf.key"], chains, cwd=install())
    return [[word == "true" for word in line.split()] for line in said.splitlines()]
