"""The first thing that anyone does with a client: produce, consume in a group, and resume."""

from collections.abc import Callable
from pathlib import Path

from harness.broker import Broker
from harness.checks import expect, run

# Each value is a line. Both take the topic's name first, which is also the group's.
Produce = Callable[[str, str], object]
Consume = Callable[[str, int], str]


def round_trip(name: str, produce: Produce, consume: Consume) -> None:
    """The topic is created by its first record. The second read shows that the first committed."""
    for values in (["a", "b", "c"], ["d", "e"]):
        produce(name, "".join(f"{value}\n" for value in values))
        expect(consume(name, len(values)).splitlines(), values)


def round_trip_of_program(broker: Broker, name: str, *program: str | Path) -> None:
    """For a program that takes `produce SERVERS TOPIC` and `consume SERVERS TOPIC COUNT`."""
    round_trip(
        name,
        lambda topic, lines: run([*program, "produce", broker.bootstrap, topic], lines),
        lambda topic, count: run([*program, "consume", broker.bootstrap, topic, str(count)]),
    )
