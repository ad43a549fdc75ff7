"""MirrorMaker 2 carries a cluster over to Apache Kafka, set up as in docs/moving-to-kafka.md."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.broker import Broker, started
from harness.checks import Check, Miss, eventually, expect, expect_in, running
from harness.peers import COMPAT, install_kafka, java_peer

GUIDE = COMPAT.parent / "docs/moving-to-kafka.md"
MAIN_CLASS = "org.apache.kafka.connect.mirror.MirrorMaker"
RECORDS = 100
# Deleted before the move, so that each record's offset differs between the two clusters.
DELETED = 10
# Where each group stands in the source.
POSITIONS = {"caught-up": RECORDS, "behind": 60}
HEALTHY = True


def install() -> list[str]:
    install_kafka()
    return java_peer(Path(__file__).with_name("pom.xml"))


def checks(broker: Broker) -> Iterator[Check]:
    yield Check("records, topic configs and group offsets arrive", lambda: move(broker))


def move(source: Broker) -> None:
    fill(source)
    scratch = source.scratch / "target"
    scratch.mkdir()
    with started(True, 1, {}, scratch) as target, mirror_maker(source, target):
        eventually(lambda: expect_positions(target))
        expect(records(target), records(source))
        description = target.tool("kafka-topics --describe --topic orders")
        expect_in("PartitionCount: 1", description)
        expect_in("retention.ms=123456789", description)


def fill(source: Broker) -> None:
    source.tool("kafka-topics --create --topic orders --config retention.ms=123456789")
    lines = "".join(f"trace:{number}\tkey-{number}\tvalue\n" for number in range(RECORDS))
    parse = "--property parse.key=true --property parse.headers=true"
    source.tool(f"kafka-console-producer --topic orders {parse}", lines)
    file = source.scratch / "deleted.json"
    file.write_text(
        f'{{"partitions": [{{"topic": "orders", "partition": 0, "offset": {DELETED}}}]}}'
    )
    source.tool(f"kafka-delete-records --offset-json-file {file}")
    for group, offset in POSITIONS.items():
        reset = f"--reset-offsets --topic orders --to-offset {offset} --execute"
        source.tool(f"kafka-consumer-groups --group {group} {reset}")


@contextmanager
def mirror_maker(source: Broker, target: Broker) -> Iterator[None]:
    settings = GUIDE.read_text().split("```properties\n")[1].split("```")[0]
    settings = settings.replace("127.0.0.1:9092", source.bootstrap)
    settings = settings.replace("kafka.example.com:9092", target.bootstrap)
    file = target.scratch / "mm2.properties"
    file.write_text(settings.replace("replication.factor = 3", "replication.factor = 1"))
    command = [*install(), MAIN_CLASS, str(file)]
    with (target.scratch / "mm2.log").open("w") as log, running(command, stdout=log, stderr=log):
        yield


def expect_positions(target: Broker) -> None:
    """A group that has caught up moves exactly. Another may read records again, but loses none."""
    table = target.tool("kafka-consumer-groups --describe --all-groups")
    offsets = {group: int(n) for group, n in re.findall(r"(?m)^(\S+) +orders +0 +(\d+)", table)}
    expect(offsets.get("caught-up"), POSITIONS["caught-up"] - DELETED)
    if not 0 < offsets.get("behind", 0) <= POSITIONS["behind"] - DELETED:
        raise Miss(f"{table}\nthe group that is behind has not arrived, or skips records")


def records(broker: Broker) -> list[str]:
    shown = " ".join(f"--property print.{part}=true" for part in ("timestamp", "headers", "key"))
    which = f"--topic orders --partition 0 --offset earliest --max-messages {RECORDS - DELETED}"
    return broker.tool(f"kafka-console-consumer {which} {shown}").splitlines()
