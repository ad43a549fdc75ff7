# For confluentinc/cp-kafka 7.6 with ZooKeeper. It names no bound listener and no broker id.
services:
  kafka:
    image: ottla
    env_file: confluent_one_listener.env
    ports: ["9092:9092"]
    ulimits:
      nofile: {soft: 4096, hard: 4096}
    volumes:
      - data:/var/lib/kafka/data
      - log:/var/lib/kafka/log
      - secrets:/etc/kafka/secrets
    healthcheck:
      test: ["CMD-SHELL", "nc -z localhost 9092"]
      interval: 1s
      retries: 120
volumes:
  data:
  log:
  secrets:
