"""Ottla must refuse, or warn of, exactly the settings that Kafka cannot run with."""

import itertools
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

from harness.broker import Broker
from harness.checks import PATIENCE_SECONDS, Check, Miss, expect
from harness.peers import RELEASES, install_kafka
from suites.settings import cases
from suites.settings.combinations import DYNAMIC_FAMILIES, combination, draw, node
from suites.settings.verdicts import ACCEPTED, Kafka, Properties, ask_ottla, kafkas_classes, save

COMBINATIONS = int(os.environ.get("OTTLA_COMBINATIONS", "2000"))
SEED = int(os.environ.get("OTTLA_SEED", "1"))
CHANGES = 600
# How long Kafka must stay stuck where Ottla says that it would hang.
HANG_SECONDS = 10
# Each start of Kafka has ports of its own, since one that failed may still hold them.
PORTS = itertools.count(10_000, 4)
# These make a start of Kafka quick and small.
SMALL = {
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.num.partitions": "1",
    "controller.quorum.election.timeout.ms": "50",
    "broker.heartbeat.interval.ms": "100",
}

# What was asked, Kafka's answer and Ottla's.
Comparison = tuple[object, str, str]


def install() -> None:
    for release in RELEASES:
        install_kafka(release)


def checks(broker: Broker) -> Iterator[Check]:
    for comparisons in (combinations, jaas_files, changes, starts):
        yield Check(comparisons.__name__, partial(expect_agreement, comparisons, broker))


def expect_agreement(
    comparisons: Callable[[Kafka, Broker], Iterator[Comparison]], broker: Broker
) -> None:
    """The answers to a change must be the same text. Other refusals are in each one's own words."""
    scratch = broker.scratch / comparisons.__name__
    scratch.mkdir()
    with kafkas_classes(broker.release) as kafka:
        compared = list(comparisons(kafka, replace(broker, scratch=scratch)))
    gist = str if comparisons is changes else ACCEPTED.__eq__
    differences = [
        f"{asked}\n  Kafka: {kafkas}\n  Ottla: {ottlas}\n"
        for asked, kafkas, ottlas in compared
        if gist(kafkas) != gist(ottlas)
    ]
    if differences:
        raise Miss(f"{''.join(differences)}{len(differences)} of {len(compared)} differ")
    accepted = Counter(kafkas == ACCEPTED for _, kafkas, _ in compared)
    expect(len(accepted), 2)
    print(f"     Kafka accepts {accepted[True]}, and refuses {accepted[False]}")


def combinations(kafka: Kafka, broker: Broker) -> Iterator[Comparison]:
    """Compares generated settings with the verdict of `KafkaConfig`."""
    random, seen = Random(SEED), set[frozenset[tuple[str, str]]]()
    while len(seen) < COMBINATIONS:
        properties = combination(random)
        if (key := frozenset(properties.items())) not in seen:
            seen.add(key)
            file = save(broker.scratch / "server.properties", properties)
            yield unusual(properties), kafka.ask("config", file), ask_ottla(broker.release, file)


def jaas_files(kafka: Kafka, broker: Broker) -> Iterator[Comparison]:
    jaas = broker.scratch / "jaas.conf"
    file = save(broker.scratch / "server.properties", cases.with_jaas_file(jaas))
    for content in cases.jaas_files():
        jaas.write_bytes(content)
        yield content, kafka.ask("jaas", jaas, "SASL_PLAINTEXT"), ask_ottla(broker.release, file)


def changes(kafka: Kafka, broker: Broker) -> Iterator[Comparison]:
    """Has both validate dynamic changes, for one broker and for all."""
    port, random = next(PORTS), Random(SEED)
    expect(kafka.ask("start", PATIENCE_SECONDS, for_kafka(broker.scratch, port, {})), ACCEPTED)
    for _ in range(CHANGES):
        change, target = draw(random, random.choice(DYNAMIC_FAMILIES)), random.choice(["", "1"])
        file = save(broker.scratch / "change.properties", change)
        kafkas = kafka.ask("alter", f"127.0.0.1:{port}", target, file)
        yield (target, change), kafkas, kafka.ask("alter", broker.bootstrap, target, file)


def starts(kafka: Kafka, broker: Broker) -> Iterator[Comparison]:
    """Starts Kafka with settings that `KafkaConfig` may let through, and uses its coordinators."""
    for case in [{}, *cases.later_failures(broker.scratch)]:
        port = next(PORTS)
        file = for_kafka(broker.scratch, port, case)
        ottlas = ask_ottla(broker.release, file)
        patience = PATIENCE_SECONDS if ottlas == ACCEPTED else HANG_SECONDS
        kafkas = kafka.ask("start", patience, file)
        if kafkas == ACCEPTED:
            kafkas = kafka.ask("use", patience, f"127.0.0.1:{port}")
        kafka.ask("stop", HANG_SECONDS)
        shutil.rmtree(broker.scratch / str(port), ignore_errors=True)
        yield case, kafkas, ottlas


def for_kafka(scratch: Path, port: int, case: Properties) -> Path:
    """Saves a node's settings. In `case`, {0} is its log directory, and {1} to {3} its ports."""
    parts = scratch / str(port), port, port + 1, port + 2
    own = {name: value.format(*parts) for name, value in ({"log.dirs": "{0}"} | case).items()}
    return save(scratch / "server.properties", node(port) | SMALL | own)


def unusual(properties: Properties) -> Properties:
    changed = (item for item in properties.items() if item not in node().items())
    return {name: value for name, value in changed if not name.endswith("jaas.config")}
