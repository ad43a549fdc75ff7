"""Produces the lines of its input, or prints a number of records that it consumes in a group.

Arguments of the form KEY=VALUE are settings of the client.
"""

import sys

from confluent_kafka import Consumer, Producer


def produce(settings: dict[str, str], servers: str, topic: str) -> None:
    producer = Producer({"bootstrap.servers": servers, **settings})
    errors = []
    for line in sys.stdin.read().splitlines():
        producer.produce(topic, line, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    if any(errors):
        sys.exit(f"not delivered: {errors}")


def consume(settings: dict[str, str], servers: str, topic: str, count: str) -> None:
    group = {"group.id": topic, "auto.offset.reset": "earliest"}
    consumer = Consumer({"bootstrap.servers": servers, **group, **settings})
    consumer.subscribe([topic])
    for _ in range(int(count)):
        record = consumer.poll()
        if record.error():
            sys.exit(str(record.error()))
        print(record.value().decode())
    consumer.close()


if __name__ == "__main__":
    action, *arguments = (word for word in sys.argv[1:] if "=" not in word)
    given = dict(word.split("=", 1) for word in sys.argv[1:] if "=" in word)
    if action == "produce":
        produce(given, *arguments)
    else:
        consume(given, *arguments)
