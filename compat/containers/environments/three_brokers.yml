# What takes the place of three broker containers.
services:
  kafka:
    image: ottla
    environment:
      OTTLA_BROKERS: 3
      KAFKA_DEFAULT_REPLICATION_FACTOR: 3
      KAFKA_CREATE_TOPICS: orders:6:3
    ports: ["9092-9094:9092-9094"]
