"""Produces records and consumes them with confluent-kafka, as suite.py describes."""

import sys
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, ThrottleEvent, TopicPartition

TOPIC = "librdkafka"
BATCH_BYTES = 16_384
bootstrap, count = sys.argv[1], int(sys.argv[2])
throttles = [0.0]


def on_throttle(event: ThrottleEvent) -> None:
    throttles.append(event.throttle_time)


def report(phase: str, start: float) -> None:
    print(phase, time.monotonic() - start, max(throttles))
    del throttles[1:]


settings = {"bootstrap.servers": bootstrap, "client.id": TOPIC, "throttle_cb": on_throttle}
producer = Producer(settings | {"batch.size": BATCH_BYTES, "linger.ms": 100})
producer.produce(TOPIC, bytes(1000), partition=0)
producer.flush()
start = time.monotonic()
for _ in range(1, count):
    producer.produce(TOPIC, bytes(1000), partition=0)
producer.flush()
report("produce", start)

own = {"group.id": TOPIC, "enable.auto.commit": False, "max.partition.fetch.bytes": BATCH_BYTES}
consumer = Consumer(settings | own)
consumer.assign([TopicPartition(TOPIC, 0, OFFSET_BEGINNING)])
for offset in range(count):
    message = consumer.poll(60)
    if message is None or message.offset() != offset:
        sys.exit(f"record {offset} did not arrive")
    if offset == 0:
        start = time.monotonic()
report("consume", start)
consumer.close()
