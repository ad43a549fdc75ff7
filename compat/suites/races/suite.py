"""Six tests that race on Kafka, each in its racy and in its corrected form, with confluent-kafka.

A racy form must pass every time by default, and never under `--strict`. A corrected form must
always pass, on Kafka too.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness.broker import Broker
from harness.checks import Check, expect, run
from harness.peers import CONFLUENT_KAFKA, python_peer

CLIENT = Path(__file__).with_name("client.py")
REPETITIONS = 100
# The tests that read inside a window, each with a part of the finding that must name its client.
STALE_READS = {
    "create-then-list": "the creation of the topic",
    "delete-then-list": "the deletion of the topic",
    "alter-then-describe": "a change to the configs",
    "commit-then-end-offset": "before its marker was written",
}
TESTS = [*STALE_READS, "subscribe-then-poll", "second-member"]


def install() -> Path:
    return python_peer("confluent-kafka", CONFLUENT_KAFKA)


def checks(broker: Broker) -> Iterator[Check]:
    for test in TESTS:
        # On Kafka, how often a racy form passes is a matter of chance.
        if broker.url:
            wanted = 0 if broker.is_strict else REPETITIONS
            name = f"{test}/racy passes {wanted} of {REPETITIONS}"
            yield Check(name, partial(racy, broker, test, wanted))
        name = f"{test}/corrected passes {REPETITIONS} of {REPETITIONS}"
        yield Check(name, partial(repeat, broker, test, "corrected", REPETITIONS))


def racy(broker: Broker, test: str, wanted: int) -> None:
    # A cluster keeps only so many findings of a kind.
    broker.reset()
    repeat(broker, test, "racy", wanted)
    named = {
        found["client_id"]
        for found in broker.findings()
        if found["kind"] == "stale-read" and STALE_READS.get(test, "") in found["message"]
        if found["client_id"] == test
    }
    expect(named, {test} if broker.is_strict and test in STALE_READS else set())


def repeat(broker: Broker, test: str, form: str, wanted: int) -> None:
    passes = run([install(), CLIENT, broker.bootstrap, test, form, str(REPETITIONS)])
    expect(int(passes), wanted)
