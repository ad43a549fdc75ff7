"""Compose files that were written for the four images start as they are, and serve clients.

Where a file advertises only `localhost`, a sibling has to share the broker's network, as it has
to with Kafka.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from containers.clients import certificate, from_host, from_sibling, login
from containers.engine import await_health, inside, logs, topics
from harness.checks import Check, Miss, expect, run
from harness.stores import KEY_PASSWORD, PASSWORD, stores


@dataclass(frozen=True)
class Environment:
    name: str
    for_host: str
    for_sibling: str
    # The topics that its init container or its variables create.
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
# The user that the compose files with SASL define for each mechanism.
USERS = {"PLAIN": "ann", "SCRAM-SHA-256": "bob", "SCRAM-SHA-512": "bob"}


def checks(scratch: Path) -> Iterator[Check]:
    for environment in ENVIRONMENTS:
        yield Check(f"compose/{environment.name}", partial(serves, environment))
    yield Check("compose/bitnami_sasl", bitnami_sasl)
    yield Check("compose/confluent_sasl", confluent_sasl)
    yield Check("compose/apache_tls", partial(apache_tls, scratch / "secrets"))
    yield Check("compose/confluent_registry", confluent_registry)


def serves(environment: Environment) -> None:
    with started(environment.name) as kafka:
        expect(tuple(topics(kafka)), environment.topics)
        from_host(environment.for_host)
        is_local = environment.for_sibling.startswith("localhost:")
        network = f"container:{kafka}" if is_local else f"{environment.name}_default"
        from_sibling(network, environment.for_sibling)


def bitnami_sasl() -> None:
    with started("bitnami_sasl") as kafka:
        from_host("localhost:9092")
        for mechanism, user in USERS.items():
            from_host("localhost:9093", mechanism, login(mechanism, user))
        from_sibling(f"container:{kafka}", "localhost:9093", login("PLAIN", "ann"))
        acls = "kafka-acls.sh --bootstrap-server localhost:9092"
        inside(kafka, f"{acls} --add --allow-principal User:ann --operation Read --topic PLAIN")
        expect("User:ann" in inside(kafka, f"{acls} --list"), True)


def confluent_sasl() -> None:
    with started("confluent_sasl"):
        for mechanism, user in (USERS | {"OAUTHBEARER": "cat"}).items():
            from_host("localhost:9002", mechanism, login(mechanism, user))
        from_sibling("confluent_sasl_default", "kafka:19092")


def apache_tls(secrets: Path) -> None:
    shutil.copytree(stores(), secrets)
    (secrets / "store-password").write_text(f"{PASSWORD}\n")
    (secrets / "key-password").write_text(f"{KEY_PASSWORD}\n")
    with started("apache_tls", f"SECRETS={secrets}") as kafka:
        from_host("localhost:9093", settings=certificate())
        from_sibling(f"container:{kafka}", "localhost:9093", certificate())


def confluent_registry() -> None:
    """The init container has registered a schema and written a record, by the services' names."""
    with started("confluent_registry") as kafka:
        service = "--filter=label=com.docker.compose.service=schema-registry"
        registry = run(["docker", "ps", "--quiet", service]).strip()
        await_health(registry)
        expect(inside(registry, "grep ^Uid: /proc/1/status").split()[1], "1000")
        expect(inside(registry, "curl -sf http://localhost:8081/"), "{}")
        inside(registry, "wget --quiet --spider http://localhost:8081/subjects")
        expect(tuple(topics(kafka)), ("_schemas", "orders"))

        run(["docker", "restart", kafka, registry])
        await_health(registry)
        expect(run(["curl", "-sf", "http://localhost:8081/subjects"]), '["orders-value"]')
        consume = (
            "ottla consume --bootstrap-server kafka:29092 --topic orders --from-beginning"
            " --max-messages 1 --decode"
        )
        expect(inside(registry, consume), "42")


@contextmanager
def started(name: str, *variables: str) -> Iterator[str]:
    """Yields the broker's container, once it is healthy and the init container has succeeded."""
    file = Path(__file__).parent / "environments" / f"{name}.yml"
    compose = ["env", *variables, "docker-compose", f"--file={file}", f"--project-name={name}"]
    try:
        run([*compose, "up", "--detach"])
        kafka = run([*compose, "ps", "--quiet", "kafka"]).strip()
        await_health(kafka)
        if "init" in run([*compose, "config", "--services"]).split():
            await_success(run([*compose, "ps", "--quiet", "init"]).strip())
        yield kafka
    finally:
        run([*compose, "down", "--volumes"])


def await_success(container: str) -> None:
    if run(["docker", "wait", container]).strip() != "0":
        raise Miss(f"{logs(container)}\nthe init container failed")
