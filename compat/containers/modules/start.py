"""Starts the image with the Kafka module of Testcontainers for Python."""

import sys

from testcontainers.community.kafka import KafkaContainer

if __name__ == "__main__":
    image, mode = sys.argv[1:]
    container = KafkaContainer(image)
    with container.with_kraft() if mode == "kraft" else container as kafka:
        print(kafka.get_bootstrap_server(), flush=True)
        sys.stdin.read()
