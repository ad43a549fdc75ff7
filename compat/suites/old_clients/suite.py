"""Clients that Kafka 4 turns away produce, consume in a group, and resume from their commit on 3.9.

Each program takes the version of Kafka that its client is to assume, and a codec. Below 0.10 it
sends and fetches message format 0, and below 0.11 format 1.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness.broker import Broker
from harness.checks import Check, Command
from harness.peers import go_peer, python_peer
from harness.round_trip import round_trip_of_program

HERE = Path(__file__).parent
RELEASE = "3.9"
AT_ONCE = 3
CODECS = {
    ("kafka-python", "0.9"): ["none", "gzip", "lz4"],
    ("kafka-python", "0.10.1"): ["none", "gzip", "lz4"],
    ("sarama", "0.10.2.0"): ["none", "gzip", "snappy", "lz4"],
    # Sarama's default. It has message format 2, but commits with OffsetCommit 1.
    ("sarama", "1.0.0"): ["none"],
}


def install() -> dict[str, Command]:
    python = python_peer("old-kafka-python", "kafka-python==2.0.2", "lz4==4.4.4", "xxhash==3.5.0")
    return {
        "kafka-python": [python, HERE / "with_kafka_python.py"],
        "sarama": [go_peer(HERE / "old_sarama")],
    }


def checks(broker: Broker) -> Iterator[Check]:
    programs = install()
    for (client, version), codecs in CODECS.items():
        for codec in codecs:
            topic, program = f"{client}-{version}-{codec}", [*programs[client], version, codec]
            check = partial(round_trip_of_program, broker, topic, *program)
            yield Check(f"{client}/{version}/{codec}", check)
