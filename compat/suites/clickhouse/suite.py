"""ClickHouse's Kafka engine, run by chdb, with the SQL of docs/clickhouse.md."""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from harness.broker import Broker
from harness.checks import Check, Miss, eventually, expect, expect_in, run, running
from harness.peers import COMPAT, install_kafka, kafka_tool, python_peer

GUIDE = COMPAT.parent / "docs/clickhouse.md"
ROWS = 1200
AT_ONCE = 3
ROUND_ROBIN = [
    "--producer-property",
    "partitioner.class=org.apache.kafka.clients.producer.RoundRobinPartitioner",
]
HEALTHY = True


def install() -> Path:
    install_kafka()
    return python_peer("chdb", "chdb==3.7.2")


def checks(broker: Broker) -> Iterator[Check]:
    yield Check("writes and reads back", partial(round_trip, broker))
    yield Check("four partitions load evenly", partial(share, broker, 4, [600, 600]))
    yield Check("three partitions load two to one", partial(share, broker, 3, [400, 800]))


def round_trip(broker: Broker) -> None:
    with clickhouse(broker, "round-trip") as engine:
        engine.follow_guide("Write to a topic")
        engine.follow_guide("Read from a topic")
        wanted = [[number, f"event {number}"] for number in range(1000)]
        query = "SELECT id, name FROM events ORDER BY id"
        eventually(lambda: expect(engine.query(query), wanted))


def share(broker: Broker, partitions: int, shares: list[int]) -> None:
    """Two processes in one group load every row once between them."""
    topic = f"shared-{partitions}"
    where = ["--bootstrap-server", broker.bootstrap, "--topic", topic]
    run(kafka_tool("kafka-topics", *where, "--create", "--partitions", str(partitions)))
    with clickhouse(broker, topic) as first, clickhouse(broker, topic) as second:
        engines = [first, second]
        for engine in engines:
            engine.follow_guide("Read from a topic")
        eventually(lambda: expect_shared(engines, partitions))

        rows = "".join(f'{{"id": {number}, "name": "event"}}\n' for number in range(ROWS))
        run(kafka_tool("kafka-console-producer", *where, *ROUND_ROBIN), rows)

        eventually(lambda: expect(sorted(first.loaded() + second.loaded()), list(range(ROWS))))
        expect(sorted(len(engine.loaded()) for engine in engines), shares)
        if broker.url:
            eventually(lambda: expect_advice(broker, topic, is_even=len(set(shares)) == 1))


def expect_advice(broker: Broker, topic: str, is_even: bool) -> None:
    findings = [found for found in broker.findings() if found["topic"] == topic]
    uneven = [found for found in findings if found["kind"] == "uneven-assignment"]
    expect(len(uneven), 0 if is_even else 1)
    for found in uneven:
        expect_in("among 2 consumers as 2 and 1", found["message"])
        expect_in("2 or 4 partitions, or 1 or 3 consumers", found["remedy"])


@dataclass
class Engine:
    process: subprocess.Popen[str]
    bootstrap: str
    topic: str

    def follow_guide(self, heading: str, registry: str = "") -> None:
        """Runs the SQL under one of the guide's headings, with this broker, topic and group."""
        section = GUIDE.read_text().split(f"## {heading}\n")[1]
        sql = section.split("```sql")[1].split("```")[0]
        sql = sql.replace("127.0.0.1:9092", self.bootstrap)
        sql = sql.replace("http://127.0.0.1:8081", registry)
        sql = re.sub("'(events|orders|clickhouse)'", f"'{self.topic}'", sql)
        for statement in sql.strip().removesuffix(";").split(";"):
            self.query(statement)

    def loaded(self) -> list[int]:
        return [number for [number] in self.query("SELECT id FROM events")]

    def partitions(self) -> list[int]:
        query = "SELECT arrayJoin(assignments.partition_id) FROM system.kafka_consumers"
        return [partition for [partition] in self.query(query)]

    def query(self, statement: str) -> list[list[Any]]:
        assert self.process.stdin and self.process.stdout
        print(" ".join(statement.split()), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise RuntimeError(f"ClickHouse ended on: {statement}")
        return list(json.loads(answer))


@contextmanager
def clickhouse(broker: Broker, topic: str) -> Iterator[Engine]:
    command = [install(), Path(__file__).with_name("engine.py")]
    pipe = subprocess.PIPE
    env = {"TMPDIR": str(broker.scratch)}
    with running(command, env, cwd=broker.scratch, stdin=pipe, stdout=pipe) as process:
        yield Engine(process, broker.bootstrap, topic)


def expect_shared(engines: list[Engine], partitions: int) -> None:
    owned = [engine.partitions() for engine in engines]
    if not all(owned):
        raise Miss(f"a process owns no partition: {owned}")
    expect(sorted(partition for share in owned for partition in share), list(range(partitions)))
