"""What the image promises by itself: its size, its user, its exit, its volumes and its scripts."""

import gzip
import json
import os
import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from containers.clients import from_host
from containers.engine import await_health, broker, inside, logs, state, topics
from harness.checks import Check, Miss, expect, expect_in, run

MOST_BYTES_ADDED = 20_000_000


def checks(scratch: Path) -> Iterator[Check]:
    for function in (size, user, kafkas_data, mounted_properties):
        yield Check(f"image/{function.__name__}", partial(function, scratch))
    for plain in (restart, read_only, scripts, server_start, other_host_port):
        yield Check(f"image/{plain.__name__}", plain)


def size(scratch: Path) -> None:
    """Counts the layers above the base image's one, compressed as a registry holds them."""
    run(["docker", "save", f"--output={scratch / 'image.tar'}", "ottla:latest"])
    with tarfile.open(scratch / "image.tar") as archive:

        def read(name: str) -> bytes:
            file = archive.extractfile(name)
            assert file
            return file.read()

        layers = json.loads(read("manifest.json"))[0]["Layers"][1:]
        added = sum(len(gzip.compress(read(layer), compresslevel=6)) for layer in layers)
    print(f"     {len(layers)} layers add {added / 1e6:.1f} MB")
    if added > MOST_BYTES_ADDED:
        raise Miss(f"the layers add {added} bytes, which is more than {MOST_BYTES_ADDED}")


def user(scratch: Path) -> None:
    def volume(owner: int, mount_point: str) -> str:
        folder = scratch / f"owned-by-{owner}"
        folder.mkdir()
        os.chown(folder, owner, 0)
        return f"--volume={folder}:{mount_point}"

    for options, wanted in [
        ((), 1000),
        (("--user=1234",), 1234),
        (("--env=OTTLA_EPHEMERAL=true",), 1000),
        (("--env=KAFKA_LOG_DIRS=/srv/new/logs",), 1000),
        ((volume(1001, "/bitnami/kafka"),), 1001),
        ((volume(0, "/var/lib/kafka/data"),), 0),
    ]:
        with broker(*options) as kafka:
            user_ids = inside(kafka, "grep ^Uid: /proc/1/status").split()[1:]
            expect((options, set(user_ids)), (options, {str(wanted)}))
    expect((scratch / "owned-by-1001/data/ottla.format").stat().st_uid, 1001)


def kafkas_data(scratch: Path) -> None:
    volume = scratch / "kafkas"
    volume.mkdir()
    (volume / "meta.properties").touch()
    command = ["docker", "run", "--rm", f"--volume={volume}:/var/lib/kafka/data", "ottla"]
    expect_in("holds Apache Kafka's data", run(command, status=1, with_stderr=True))
    expect((os.listdir(volume), volume.stat().st_uid), (["meta.properties"], os.getuid()))


def mounted_properties(scratch: Path) -> None:
    file = scratch / "server.properties"
    file.write_text("node.id=7\nlog.dirs=/tmp/from-file\n")
    with broker(f"--volume={file}:/mnt/shared/config/server.properties:ro") as kafka:
        expect_in("[KafkaServer id=7] started", logs(kafka))
        expect_in("broker-7", inside(kafka, "ls /tmp/from-file"))


def restart() -> None:
    """Docker kills a container that has not exited in time, and the exit code is then 137."""
    with broker(command=("--topic=first",)) as kafka:
        inside(kafka, "kafka-topics --bootstrap-server :9092 --create --topic second")
        run(["docker", "stop", "--time=10", kafka])
        expect(state(kafka, "ExitCode"), "0")
        run(["docker", "start", kafka])
        await_health(kafka)
        expect(topics(kafka), ["first", "second"])


def read_only() -> None:
    options = ("--read-only", "--user=1234", "--cap-drop=ALL", "--volume=/var/lib/ottla")
    with broker(*options, command=("--topic=orders",)) as kafka:
        expect(topics(kafka), ["orders"])


def scripts() -> None:
    """Each script works under the name and path that it has in each of the four images."""
    servers = "--bootstrap-server localhost:9092"
    with broker() as kafka:
        for name in (
            "/usr/bin/{}",
            "{}.sh",
            "/opt/kafka/bin/{}.sh",
            "/opt/bitnami/kafka/bin/{}.sh",
        ):
            for script, arguments, wanted in [
                ("kafka-console-producer", f"{servers} --topic t", ""),
                ("kafka-topics", f"{servers} --describe --topic t", "PartitionCount: 1"),
                (
                    "kafka-console-consumer",
                    f"{servers} --topic t --group g --from-beginning --max-messages 1",
                    name,
                ),
                ("kafka-consumer-groups", f"{servers} --list", "g"),
                ("kafka-configs", f"{servers} --describe --topic t", "configs for topic t"),
                ("kafka-acls", "--version", "4.1"),
                ("kafka-broker-api-versions", servers, "Produce(0)"),
                ("kafka-cluster", f"cluster-id {servers}", "Cluster ID: "),
                ("kafka-storage", "format -t any", '"any"'),
            ]:
                expect_in(wanted, inside(kafka, f"{name.format(script)} {arguments}", f"{name}\n"))


def server_start() -> None:
    """A custom start-up command formats and starts the server with Kafka's scripts."""
    script = (
        "echo node.id=3 >my.properties && kafka-storage format -t mine -c my.properties"
        " && exec kafka-server-start my.properties --override node.id=5"
    )
    with broker(command=("sh", "-c", script)) as kafka:
        expect_in("[KafkaServer id=5] started", logs(kafka))
        expect(inside(kafka, "kafka-cluster cluster-id -b :9092"), "Cluster ID: mine")


def other_host_port() -> None:
    """The two ways that docs/image.md gives."""
    same_on_both_sides = ["--publish=19092:19092", "--env=OTTLA_LISTEN=:19092"]
    listener_each = [
        "--publish=19092:29092",
        "--env=KAFKA_LISTENERS=PLAINTEXT://:9092,HOST://:29092",
        "--env=KAFKA_ADVERTISED_LISTENERS=HOST://localhost:19092",
        "--env=KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT",
    ]
    for options in (same_on_both_sides, listener_each):
        with broker(*options):
            from_host("localhost:19092")
