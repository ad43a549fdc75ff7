# For bitnami/kafka 4.0, with node id 0 and Bitnami's start path.
services:
  kafka:
    image: ottla
    entrypoint: ["/opt/bitnami/scripts/kafka/entrypoint.sh", "/opt/bitnami/scripts/kafka/run.sh"]
    env_file: bitnami.env
    ports: ["9092:9092"]
    volumes: ["data:/bitnami/kafka"]
    healthcheck:
      test: kafka-topics.sh --list --bootstrap-server :9092 && /opt/bitnami/kafka/bin/kafka-topics.sh --version
      interval: 1s
      retries: 120
volumes:
  data:
