"""Takes each case of its input, as `suite.py` describes."""

import os
import sys
import time
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition


def settings(case: dict[str, str]) -> dict[str, Any]:
    def file(name: str) -> str:
        return f"{case['folder']}/{name}"

    chosen = {"bootstrap.servers": case["servers"], "security.protocol": case["protocol"]}
    if "SSL" in case["protocol"]:
        chosen["ssl.ca.location"] = file(f"{case['authority']}.crt")
    if case["certificate"]:
        chosen["ssl.certificate.location"] = file(f"{case['certificate']}.crt")
        chosen["ssl.key.location"] = file(f"{case['certificate']}.key")
    if case["mechanism"] == "OAUTHBEARER":
        chosen["enable.sasl.oauthbearer.unsecure.jwt"] = "true"
        chosen["sasl.oauthbearer.config"] = f"principal={case['user']} scope={case['password']}"
    elif case["mechanism"]:
        chosen |= {"sasl.username": case["user"], "sasl.password": case["password"]}
    return chosen | ({"sasl.mechanism": case["mechanism"]} if case["mechanism"] else {})


def produce(case: dict[str, str], value: bytes) -> int:
    """Returns the offset of the last record."""
    events: list[Any] = []

    def on_error(error: KafkaError) -> None:
        # A lost connection is tried again, and the alert that ended it may be read next time.
        if error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL) or "alert" in error.str():
            events.append(error)

    producer = Producer(settings(case) | {"error_cb": on_error, "message.timeout.ms": 30000})
    for pause in (0, int(case["pause"])):
        time.sleep(pause)
        events.clear()
        producer.produce("orders", value, on_delivery=lambda error, it: events.append(error or it))
        while not events:
            producer.poll(0.1)
        if isinstance(events[0], KafkaError):
            producer.purge()
            raise KafkaException(events[0])
    return int(events[0].offset())


def round_trip(case: dict[str, str]) -> str:
    value = os.urandom(200_000)
    offset = produce(case, value)
    consumer = Consumer(settings(case) | {"group.id": "unused", "enable.auto.commit": False})
    consumer.assign([TopicPartition("orders", 0, offset)])
    record = consumer.poll(60)
    consumer.close()
    return "ok" if record is not None and record.value() == value else "the record did not return"


if __name__ == "__main__":
    for line in sys.stdin.read().splitlines():
        try:
            print(round_trip(dict(field.split("=", 1) for field in line.split("\t"))))
        except KafkaException as error:
            print(error)
