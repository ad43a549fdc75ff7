# For bitnami/kafka 3.7 with ZooKeeper. Its entrypoint writes a JAAS file, and makes a SCRAM user before the broker starts.
services:
  kafka:
    image: ottla
    env_file: bitnami_sasl.env
    ports: ["9092:9092", "9093:9093"]
    entrypoint:
      - /bin/bash
      - -ec
      - |
        cat >/opt/bitnami/kafka/config/kafka_jaas.conf <<END
        KafkaServer {
          org.apache.kafka.common.security.scram.ScramLoginModule required username="bob" password="secret";
          org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="secret";
        };
        END
        /opt/bitnami/kafka/bin/kafka-configs.sh --zookeeper zookeeper:2181 --alter --entity-type users --entity-name bob \
          --add-config 'SCRAM-SHA-256=[password=secret],SCRAM-SHA-512=[password=secret]'
        exec /entrypoint.sh /run.sh
