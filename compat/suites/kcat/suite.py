"""Debian's kcat, whose librdkafka is some years old."""

import shutil
from collections.abc import Iterator
from functools import partial

from harness.broker import Broker
from harness.checks import Check, run
from harness.peers import COMPAT, build
from harness.round_trip import round_trip

HEALTHY = True


def install() -> None:
    if not shutil.which("kcat"):
        build(["apt-get", "update"], COMPAT)
        build(["apt-get", "install", "--yes", "--no-install-recommends", "kcat"], COMPAT)


def checks(broker: Broker) -> Iterator[Check]:
    kcat = ["kcat", "-b", broker.bootstrap]

    def produce(topic: str, lines: str) -> None:
        run([*kcat, "-P", "-t", topic], lines)

    def consume(topic: str, _count: int) -> str:
        return run([*kcat, "-G", topic, "-X", "auto.offset.reset=earliest", "-e", topic])

    yield Check("round trip", partial(round_trip, "orders", produce, consume))
