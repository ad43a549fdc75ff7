"""confluent-kafka for Python."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness.broker import Broker
from harness.checks import Check
from harness.peers import CONFLUENT_KAFKA, python_peer
from harness.round_trip import round_trip_of_program

HEALTHY = True


def install() -> Path:
    return python_peer("confluent-kafka", CONFLUENT_KAFKA)


def checks(broker: Broker) -> Iterator[Check]:
    client = (install(), Path(__file__).with_name("client.py"))
    yield Check("round trip", partial(round_trip_of_program, broker, "orders", *client))
