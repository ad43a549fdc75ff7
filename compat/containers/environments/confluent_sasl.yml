# For confluentinc/cp-kafka 8.1, with a JAAS entry for each mechanism and re-authentication.
services:
  kafka:
    image: ottla
    env_file: confluent_sasl.env
    ports: ["9002:9092"]
    healthcheck:
      test: /usr/bin/kafka-broker-api-versions --bootstrap-server kafka:19092
      interval: 1s
      retries: 120
  init:
    image: ottla
    depends_on:
      kafka: { condition: service_healthy }
    command:
      - bash
      - -ec
      - |
        for mechanism in SCRAM-SHA-256 SCRAM-SHA-512; do
          kafka-configs --bootstrap-server kafka:19092 --alter --entity-type users --entity-name bob \
            --add-config "$$mechanism=[iterations=4096,password=secret]"
        done
