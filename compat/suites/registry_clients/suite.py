"""Schema registry clients register schemas with a reference, evolve them, and read each other.

Each program takes one job as JSON on its input. It has the fields of `Job`, and an `action`:

    produce   registers the reference and the schema, and sends `records`. If the registry refuses
              the schema with status 409, it prints the message instead
    consume   prints the topic's first `count` records as lines of JSON
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from harness.broker import Broker
from harness.checks import Check, Command, Miss, eventually, expect, expect_in, run
from harness.peers import CONFLUENT_KAFKA, go_peer, java_peer, node_peer, python_peer
from suites.clickhouse import suite as clickhouse
from suites.registry_clients import schemas
from suites.registry_clients.schemas import FIRST, RECORDS, REFUSED, SECOND, Reference

HERE = Path(__file__).parent
REGISTRY = True
HEALTHY = True
PROVOKED = ["incompatible-schema"]
AT_ONCE = 2

ALL_FORMATS = ["AVRO", "PROTOBUF", "JSON"]
FORMATS = {
    "confluent-kafka": ALL_FORMATS,
    "kafkajs": ALL_FORMATS,
    "franz-go": ALL_FORMATS,
    # Maven Central has Confluent's Java client only inside Flink's jar, and there only for Avro.
    "java": ["AVRO"],
}


@dataclass(frozen=True)
class Job:
    bootstrap: str
    registry: str
    topic: str
    format: str
    reference: Reference | None
    # What a producer writes with, and what a consumer that needs a schema of its own reads with.
    schema: str
    # Only confluent-kafka takes these two: the GUID in a header, and `auto.register.schemas`.
    header: bool = False
    register: bool = True
    # Go's compiler refuses the text that is stored for a descriptor with a map.
    has_map: bool = False

    def at(self, version: int) -> "Job":
        inline = self.reference is None
        return replace(self, schema=schemas.order(self.format, version, inline, self.has_map))

    def produce(self, program: Command, version: int) -> str:
        job = {**asdict(self.at(version)), "action": "produce", "records": RECORDS[version]}
        return run(program, json.dumps(job))

    def consume(self, program: Command, count: int) -> list[object]:
        job = {**asdict(self.at(SECOND)), "action": "consume", "count": count}
        return [json.loads(line) for line in run(program, json.dumps(job)).splitlines()]

    def get(self, path: str) -> Any:
        with urlopen(f"{self.registry}/subjects/{self.topic}-value/{path}") as response:
            return json.load(response)


def install() -> dict[str, Command]:
    clickhouse.install()
    serdes = CONFLUENT_KAFKA.replace("==", "[avro,json,protobuf]==")
    pins = ["fastavro==1.15.0", "grpcio-tools==1.86.1", "jsonschema==4.26.0", "protobuf==7.37.1"]
    node = ["env", f"NODE_PATH={node_peer(HERE / 'registry_node')}", "node"]
    return {
        "confluent-kafka": [python_peer("registry-python", serdes, *pins), HERE / "with_serdes.py"],
        "kafkajs": [*node, HERE / "registry_node/main.js"],
        "franz-go": [go_peer(HERE / "registry_go")],
        "java": [*java_peer(HERE / "registry_java/pom.xml"), "RegistryClient"],
    }


def checks(broker: Broker) -> Iterator[Check]:
    def job(name: str, format: str) -> Job:
        if not broker.registry:
            raise Miss("this suite needs Ottla's schema registry")
        topic = f"{name}-{format.lower()}"
        return Job(broker.bootstrap, broker.registry, topic, format, schemas.customer(format), "")

    for client, formats in FORMATS.items():
        for format in formats:
            yield Check(f"{client}/{format.lower()}", partial(evolve, job(client, format), client))
    for format in ALL_FORMATS:
        yield Check(f"guid-header/{format.lower()}", partial(in_header, job("header", format)))
        yield Check(f"look-up/{format.lower()}", partial(look_up, job("look-up", format)))
    yield Check("clickhouse/avro", partial(load, broker, job("clickhouse", "AVRO")))


def evolve(job: Job, writer: str) -> None:
    """One client writes two versions and is refused a third. Every client reads the records."""
    programs = install()
    write_versions(job, programs[writer])
    readers = [client for client, formats in FORMATS.items() if job.format in formats]
    if (writer, job.format) == ("kafkajs", "PROTOBUF"):
        # It writes no message indexes, which every other client needs.
        readers = [writer]
    wanted = RECORDS[FIRST] + RECORDS[SECOND]
    for reader in readers:
        expect((reader, job.consume(programs[reader], len(wanted))), (reader, wanted))


def write_versions(job: Job, program: Command) -> None:
    for version in (FIRST, SECOND, FIRST):
        # The first version is written again last, so that it must be found and not added.
        expect(job.produce(program, version), "")
    expect_in(schemas.REFUSAL[job.format], job.produce(program, REFUSED))
    expect(job.get("versions"), [1, 2])
    references = job.get("versions/2").get("references", [])
    expect([it["name"] for it in references], [job.reference.name] if job.reference else [])


def in_header(job: Job) -> None:
    """The program checks that each record has the header, and reads by its GUID."""
    program, job = install()["confluent-kafka"], replace(job, header=True, has_map=True)
    write_versions(job, program)
    wanted = RECORDS[FIRST] + RECORDS[SECOND]
    expect(job.consume(program, len(wanted)), wanted)


def look_up(job: Job) -> None:
    """A client that may not register finds what another did. For Protobuf that was text, and the
    look-up is a descriptor."""
    programs, job = install(), replace(job, has_map=True)
    expect(job.produce(programs["franz-go"], SECOND), "")
    expect(replace(job, register=False).produce(programs["confluent-kafka"], SECOND), "")
    expect(job.get("versions"), [1])
    wanted = RECORDS[SECOND] * 2
    expect(job.consume(programs["franz-go"], len(wanted)), wanted)


def load(broker: Broker, job: Job) -> None:
    """ClickHouse does not follow references, so this schema has its customer inline."""
    write_versions(replace(job, reference=None), install()["confluent-kafka"])
    records = RECORDS[FIRST] * 2 + RECORDS[SECOND]
    wanted = sorted([it["total"], it["customer"]["name"], it.get("note", "")] for it in records)
    with clickhouse.clickhouse(broker, job.topic) as engine:
        engine.follow_guide("Read Avro with the schema registry", job.registry)
        query = "SELECT total, customer.name, note FROM orders ORDER BY total"
        eventually(lambda: expect(engine.query(query), wanted))
