"""Six client libraries each create a topic, fill it, read it through a group, and resume.

Each program takes `ACTION BOOTSTRAP NAME [COUNT]`, where NAME is both the topic and the group:

    create    creates the topic, with three partitions
    produce   sends each `KEY=VALUE` line of its input
    consume   prints COUNT records as such lines, commits them, and leaves the group
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness.broker import Broker
from harness.checks import Check, Command, expect, run
from harness.peers import go_peer, java_peer, node_peer, python_peer

HERE = Path(__file__).parent
AT_ONCE = 3
HEALTHY = True


def install() -> dict[str, Command]:
    python = python_peer("python-clients", "kafka-python==3.0.13", "aiokafka==0.15.0")
    node = ["env", f"NODE_PATH={node_peer(HERE / 'kafkajs')}", "node"]
    return {
        "kafka-python": [python, HERE / "with_kafka_python.py"],
        "aiokafka": [python, HERE / "with_aiokafka.py"],
        "kafkajs": [*node, HERE / "kafkajs/main.js"],
        "sarama": [go_peer(HERE / "sarama")],
        "kafka-go": [go_peer(HERE / "kafka_go")],
        "spring-kafka": [*java_peer(HERE / "spring/pom.xml"), "RoundTrip"],
    }


def checks(broker: Broker) -> Iterator[Check]:
    for name, program in install().items():
        yield Check(name, partial(round_trip, program, broker, name))


def round_trip(program: Command, broker: Broker, name: str) -> None:
    """The second consumer sees only the second round if the first one's commit held."""
    run([*program, "create", broker.bootstrap, name])
    for round_name in ("first", "second"):
        sent = [f"key-{number % 10}={round_name}-{number}" for number in range(100)]
        run([*program, "produce", broker.bootstrap, name], "\n".join(sent) + "\n")
        received = run([*program, "consume", broker.bootstrap, name, str(len(sent))])
        expect(by_key(received.splitlines()), by_key(sent))


def by_key(lines: list[str]) -> list[str]:
    """Keeps the order within each key, which is all that Kafka promises."""
    return sorted(lines, key=lambda line: line.split("=")[0])
