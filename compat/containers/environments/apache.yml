# For apache/kafka. The host's port is not the bound one.
services:
  kafka:
    image: ottla
    container_name: shared-kafka
    env_file: apache.env
    ports: ["9094:29092"]
    volumes: ["data:/var/lib/kafka/data"]
    healthcheck:
      test: ["CMD-SHELL", "/opt/kafka/bin/kafka-cluster.sh cluster-id --bootstrap-server :9092 | grep MkU3OEVBNTcwNTJENDM2Qk"]
      interval: 1s
      retries: 120
  init:
    image: ottla
    depends_on: [kafka]
    entrypoint: ["/bin/sh", "-ec"]
    command:
      - |
        until /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server shared-kafka:9092; do sleep 1; done
        for topic in orders payments shipments; do
          /opt/kafka/bin/kafka-topics.sh --create --if-not-exists --topic $$topic --partitions 2 --replication-factor 1 \
            --bootstrap-server shared-kafka:9092
        done
volumes:
  data:
