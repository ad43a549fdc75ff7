"""Compose files that were written for the four images start as they are, and serve clients.

Where a file advertises only `localhost`, a sibling has to share the broker's network, as it has
to with Kafka.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from containers.clients import from_host, from_sibling
from containers.engine import await_health, logs, topics
from harness.checks import Check, Miss, expect, run


@dataclass(frozen=True)
class Environment:
    name: str
    for_host: str
    for_sibling: str
    # What its init container or its variables create.
    topics: tuple[str, ...] = ()


ENVIRONMENTS = [
    Environment("confluent_one_listener", "kafka:9092", "kafka:9092"),
    Environment("confluent_zookeeper", "localhost:9092", "kafka:29092", ("orders", "payments")),
    Environment("confluent_kraft", "localhost:9092", "kafka:29092"),
    Environment(
        "apache", "localhost:9094", "shared-kafka:9092", ("orders", "payments", "shipments")
    ),
    Environment("bitnami", "localhost:9092", "localhost:9092"),
    Environment("wurstmeister", "localhost:9092", "localhost:9092", ("shop.orders.topic",)),
    Environment("no_settings", "localhost:9092", "kafka:9092"),
    Environment("three_brokers", "localhost:9092", "kafka:9092", ("orders",)),
]


def checks() -> Iterator[Check]:
    for environment in ENVIRONMENTS:
        yield Check(f"compose/{environment.name}", partial(serves, environment))


def serves(environment: Environment) -> None:
    file = Path(__file__).parent / "environments" / f"{environment.name}.yml"
    compose = ["docker-compose", f"--file={file}", f"--project-name={environment.name}"]
    try:
        run([*compose, "up", "--detach"])
        kafka = run([*compose, "ps", "--quiet", "kafka"]).strip()
        await_health(kafka)
        if "init" in run([*compose, "config", "--services"]).split():
            await_success(run([*compose, "ps", "--quiet", "init"]).strip())
        expect(tuple(topics(kafka)), environment.topics)
        from_host(environment.for_host)
        is_local = environment.for_sibling.startswith("localhost:")
        network = f"container:{kafka}" if is_local else f"{environment.name}_default"
        from_sibling(network, environment.for_sibling)
    finally:
        run([*compose, "down", "--volumes"])


def await_success(container: str) -> None:
    if run(["docker", "wait", container]).strip() != "0":
        raise Miss(f"{logs(container)}\nthe init container failed")
