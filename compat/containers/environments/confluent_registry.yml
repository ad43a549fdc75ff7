# For confluentinc/cp-kafka and confluentinc/cp-schema-registry 7.8. The registry starts first, and waits for Kafka.
services:
  kafka:
    image: ottla
    env_file: confluent_kraft.env
    ports: ["9092:9092"]
    depends_on: [schema-registry]
  schema-registry:
    image: ottla
    hostname: schema-registry
    ports: ["8081:8081"]
    environment:
      SCHEMA_REGISTRY_HOST_NAME: schema-registry
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: PLAINTEXT://kafka:29092
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_SCHEMA_COMPATIBILITY_LEVEL: full
      SCHEMA_REGISTRY_LOG4J_ROOT_LOGLEVEL: WARN
  init:
    image: ottla
    depends_on: [kafka]
    healthcheck:
      disable: true
    command:
      - bash
      - -ec
      - |
        cub sr-ready schema-registry 8081 120
        curl --fail http://schema-registry:8081/subjects/orders-value/versions --json '{"schema": "\"long\""}'
        echo 42 | ottla produce --bootstrap-server kafka:29092 --topic orders \
          --value-subject orders-value --registry-url http://schema-registry:8081
