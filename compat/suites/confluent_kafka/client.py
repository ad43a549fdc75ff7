"""Produces the lines of its input, or prints a number of records that it consumes in a group."""

import sys

from confluent_kafka import Consumer, Producer


def produce(servers: str, topic: str) -> None:
    producer = Producer({"bootstrap.servers": servers})
    errors = []
    for line in sys.stdin.read().splitlines():
        producer.produce(topic, line, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    if any(errors):
        sys.exit(f"not delivered: {errors}")


def consume(servers: str, topic: str, count: str) -> None:
    settings = {"bootstrap.servers": servers, "group.id": topic, "auto.offset.reset": "earliest"}
    consumer = Consumer(settings)
    consumer.subscribe([topic])
    for _ in range(int(count)):
        record = consumer.poll()
        if record.error():
            sys.exit(str(record.error()))
        print(record.value().decode())
    consumer.close()


if __name__ == "__main__":
    action, *arguments = sys.argv[1:]
    if action == "produce":
        produce(*arguments)
    else:
        consume(*arguments)
