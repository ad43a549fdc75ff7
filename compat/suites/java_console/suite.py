"""Kafka's console producer and consumer, and its readers of segments and of __consumer_offsets."""

import ctypes
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

from harness.broker import Broker
from harness.checks import Check, expect, expect_in, run
from harness.peers import KAFKA, install_kafka
from harness.round_trip import round_trip

VERSIONS = ["4.1.2", "4.4.0"]
FORMATTERS = "org.apache.kafka.tools.consumer"
OFFSETS_PARTITIONS = 50
HEALTHY = True


def install() -> None:
    for version in VERSIONS:
        install_kafka(version)


def checks(broker: Broker) -> Iterator[Check]:
    for version in VERSIONS:
        console = Console(broker, version)
        trip = partial(round_trip, f"orders-{version}", console.produce, console.consume)
        yield Check(f"{version} round trip", trip)
        yield Check(f"{version} DumpLogSegments", partial(dump_log_reads_a_segment, console))
        yield Check(f"{version} formatters", partial(formatters_read_a_group, console))


@dataclass
class Console:
    broker: Broker
    version: str

    def produce(self, topic: str, lines: str, *options: str) -> None:
        self.client("kafka-console-producer", topic, *options, stdin=lines)

    def consume(self, topic: str, count: int) -> str:
        options = ["--group", topic, "--from-beginning", "--max-messages", str(count)]
        return self.client("kafka-console-consumer", topic, *options)

    def client(self, name: str, topic: str, *options: str, stdin: str = "") -> str:
        where = ["--bootstrap-server", self.broker.bootstrap, "--topic", topic]
        return self.tool(name, *where, *options, stdin=stdin)

    def tool(self, name: str, *arguments: str | Path, stdin: str = "") -> str:
        return run([KAFKA, "--version", self.version, "tool", name, *arguments], stdin)


def dump_log_reads_a_segment(console: Console) -> None:
    topic = f"dumped-{console.version}"
    console.produce(topic, "a\nb\n")
    console.produce(topic, "c\n", "--compression-codec", "zstd")
    segment = next(console.broker.data_dir.rglob(f"{topic}-0/{0:020}.log"))

    dump = console.tool("kafka-dump-log", "--files", segment, "--print-data-log")

    records = re.findall(r"\| offset: (\d+) .* payload: (.*)", dump)
    expect(records, [("0", "a"), ("1", "b"), ("2", "c")])
    expect(set(re.findall(r"isvalid: (\w+)", dump)), {"true"})
    expect_in("compresscodec: zstd", dump)


def formatters_read_a_group(console: Console) -> None:
    name = f"formatted-{console.version}"
    console.produce(name, "a\nb\n")
    console.consume(name, 2)

    key, commit = records_of_group(console, name, "OffsetsMessageFormatter")[-1]
    expect((key, commit["offset"]), ({"group": name, "topic": name, "partition": 0}, 2))

    states = [
        state for _, state in records_of_group(console, name, "GroupMetadataMessageFormatter")
    ]
    clients = [[member["clientId"] for member in state["members"]] for state in states]
    expect(clients[-2:], [["console-consumer"], []])


def records_of_group(console: Console, group: str, formatter: str) -> list[tuple[Any, Any]]:
    """Returns the group's keys and values, from its partition of __consumer_offsets."""
    topic, partition = "__consumer_offsets", abs(java_hash(group)) % OFFSETS_PARTITIONS
    ends = console.client("kafka-get-offsets", topic, f"--partitions={partition}")
    options = [
        f"--partition={partition}",
        "--offset=0",
        f"--max-messages={ends.split(':')[2].strip()}",
    ]
    output = console.client(
        "kafka-console-consumer", topic, *options, f"--formatter={FORMATTERS}.{formatter}"
    )
    # The formatters print nothing between records.
    records = [json.loads(text) for text in re.split(r'(?={"key":)', output) if text.strip()]
    pairs = [(record["key"]["data"], record["value"]["data"]) for record in records]
    return [(key, value) for key, value in pairs if key["group"] == group]


def java_hash(text: str) -> int:
    return ctypes.c_int32(reduce(lambda total, letter: total * 31 + ord(letter), text, 0)).value
