# For confluentinc/cp-kafka 7.8 with KRaft. It binds by the service's name.
services:
  kafka:
    image: ottla
    env_file: confluent_kraft.env
    ports: ["9092:9092"]
    healthcheck:
      test: kafka-topics --bootstrap-server kafka:29092 --list || exit 1
      interval: 1s
      retries: 120
