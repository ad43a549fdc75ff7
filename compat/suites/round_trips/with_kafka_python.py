"""The round trip with kafka-python."""

import sys
from itertools import islice

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import NewTopic


def create(bootstrap: str, name: str) -> None:
    admin = KafkaAdminClient(bootstrap_servers=bootstrap)
    admin.create_topics([NewTopic(name, num_partitions=3, replication_factor=1)])
    admin.close()


def produce(bootstrap: str, name: str) -> None:
    producer = KafkaProducer(bootstrap_servers=bootstrap)
    pairs = (line.split(b"=") for line in sys.stdin.buffer.read().splitlines())
    for sent in [producer.send(name, key=key, value=value) for key, value in pairs]:
        sent.get()
    producer.close()


def consume(bootstrap: str, name: str, count: str) -> None:
    consumer = KafkaConsumer(
        name, bootstrap_servers=bootstrap, group_id=name, auto_offset_reset="earliest"
    )
    for record in islice(consumer, int(count)):
        print(f"{record.key.decode()}={record.value.decode()}")
    consumer.commit()
    consumer.close()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
