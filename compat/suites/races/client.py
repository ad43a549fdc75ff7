"""Repeats one test, and prints how many times it passed: `client.py SERVERS TEST FORM COUNT`.

Each test ends in a question to the cluster. Its `racy` form asks once, and its `corrected` form
asks until the answer is yes. Whatever fails before that question ends the program.
"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

from confluent_kafka import Consumer, IsolationLevel, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)

PATIENCE_SECONDS = 60
# How long the racy forms give a group.
GROUP_SECONDS = 2

Question = Callable[[], bool]
Ask = Callable[[Question], bool]


def once(question: Question) -> bool:
    return question()


def until_true(question: Question) -> bool:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        if question():
            return True
        time.sleep(0.1)
    return False


def prepare(question: Question) -> None:
    if not until_true(question):
        raise TimeoutError("the test's set-up did not take effect")


class Tests:
    """Each test takes a name that nothing else uses, for its topic, group or transactional id."""

    def __init__(self, servers: str, client_id: str, ask: Ask) -> None:
        self.settings = {"bootstrap.servers": servers, "client.id": client_id}
        self.ask = ask
        self.admin = AdminClient(self.settings)
        # Findings about the set-up must not pass for findings about the test.
        self.set_up_settings = self.settings | {"client.id": "set-up"}
        self.set_up = AdminClient(self.set_up_settings)

    def create_then_list(self, name: str) -> bool:
        self.admin.create_topics([NewTopic(name, 1)])[name].result()
        return self.ask(lambda: name in self.admin.list_topics().topics)

    def delete_then_list(self, name: str) -> bool:
        self.create(name)
        self.admin.delete_topics([name])[name].result()
        return self.ask(lambda: name not in self.admin.list_topics().topics)

    def alter_then_describe(self, name: str) -> bool:
        self.create(name)
        entry = ConfigEntry("retention.ms", "1234", incremental_operation=AlterConfigOpType.SET)
        change = ConfigResource("topic", name, incremental_configs=[entry])
        self.admin.incremental_alter_configs([change])[change].result()
        topic = ConfigResource("topic", name)

        def is_described() -> bool:
            configs = self.admin.describe_configs([topic])[topic].result()
            return bool(configs["retention.ms"].value == "1234")

        return self.ask(is_described)

    def commit_then_end_offset(self, name: str) -> bool:
        self.create(name)
        # This also connects to the leader, so that the question is one request.
        prepare(lambda: end_offset(self.admin, name) == 0)
        producer = Producer(self.set_up_settings | {"transactional.id": name})
        producer.init_transactions()
        producer.begin_transaction()
        producer.produce(name, b"record")
        producer.commit_transaction()
        # The record and its marker.
        return self.ask(lambda: end_offset(self.admin, name) == 2)

    def subscribe_then_poll(self, name: str) -> bool:
        self.create(name)
        producer = Producer(self.set_up_settings)
        producer.produce(name, b"record")
        producer.flush()
        prepare(lambda: end_offset(self.set_up, name) == 1)
        with closing(self.consumer(name, "classic")) as consumer:

            def has_a_record() -> bool:
                record = consumer.poll(GROUP_SECONDS)
                return record is not None and record.value() == b"record"

            return self.ask(has_a_record)

    def second_member(self, name: str) -> bool:
        self.create(name, partitions=2)
        with closing(self.consumer(name, "consumer")) as first:
            prepare(lambda: gets_partitions(first))
            with closing(self.consumer(name, "consumer")) as second:
                return self.ask(lambda: gets_partitions(second, first))

    def create(self, name: str, partitions: int = 1) -> None:
        self.set_up.create_topics([NewTopic(name, partitions)])[name].result()
        # librdkafka would remember an unknown topic if it were asked for by name.
        prepare(lambda: name in self.set_up.list_topics().topics)

    def consumer(self, name: str, protocol: str) -> Any:
        group = {"group.id": name, "group.protocol": protocol, "auto.offset.reset": "earliest"}
        consumer = Consumer(self.settings | group)
        consumer.subscribe([name])
        return consumer


def end_offset(admin: Any, topic: str) -> int | None:
    """Returns None while the partition has no leader."""
    partition = TopicPartition(topic, 0)
    offsets = admin.list_offsets(
        {partition: OffsetSpec.latest()}, isolation_level=IsolationLevel.READ_COMMITTED
    )
    try:
        return int(offsets[partition].result().offset)
    except KafkaException:
        return None


def gets_partitions(member: Any, *others: Any) -> bool:
    deadline = time.monotonic() + GROUP_SECONDS
    while not member.assignment() and time.monotonic() < deadline:
        for consumer in (member, *others):
            consumer.poll(0.05)
    return bool(member.assignment())


def main(servers: str, test: str, form: str, count: str) -> None:
    # Each worker has clients of its own. The tests of groups mostly wait, so more run side by side.
    workers = {"subscribe-then-poll": 20, "second-member": 10}.get(test, 5)
    ask = {"racy": once, "corrected": until_true}[form]

    def work(worker: int) -> int:
        run = partial(getattr(Tests, test.replace("-", "_")), Tests(servers, test, ask))
        return sum(run(f"{test}-{form}-{number}") for number in range(worker, int(count), workers))

    with ThreadPoolExecutor(workers) as pool:
        print(sum(pool.map(work, range(workers))))


if __name__ == "__main__":
    main(*sys.argv[1:])
