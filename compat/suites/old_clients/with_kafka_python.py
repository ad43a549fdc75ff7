"""The round trip with kafka-python, as a client of an old Kafka."""

import sys
from itertools import islice

from kafka import KafkaConsumer, KafkaProducer

VERSION = tuple(int(part) for part in sys.argv[1].split("."))
CODEC = None if sys.argv[2] == "none" else sys.argv[2]


def produce(bootstrap: str, name: str) -> None:
    """The values go in one message set. Each is padded, so that compression is worth while."""
    producer = KafkaProducer(
        bootstrap_servers=bootstrap, api_version=VERSION, compression_type=CODEC, linger_ms=60_000
    )
    sent = [producer.send(name, line.ljust(500)) for line in sys.stdin.buffer.read().splitlines()]
    producer.flush()
    for future in sent:
        future.get()
    producer.close()


def consume(bootstrap: str, name: str, count: str) -> None:
    consumer = KafkaConsumer(
        name,
        bootstrap_servers=bootstrap,
        api_version=VERSION,
        group_id=name,
        auto_offset_reset="earliest",
    )
    for record in islice(consumer, int(count)):
        print(record.value.decode().rstrip())
    consumer.commit()
    consumer.close()


if __name__ == "__main__":
    globals()[sys.argv[3]](*sys.argv[4:])
