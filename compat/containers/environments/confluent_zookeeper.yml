# For confluentinc/cp-kafka 7.6 with ZooKeeper, and a listener each for the host and for siblings.
services:
  zookeeper:
    image: ottla
    command: ["bash", "-c", "echo clientPort=2181 >zoo.cfg && exec zookeeper-server-start zoo.cfg"]
    healthcheck:
      test: ["CMD-SHELL", "echo ruok | nc localhost 2181 | grep imok && cub zk-ready localhost:2181 5"]
      interval: 1s
      retries: 120
  kafka:
    image: ottla
    depends_on:
      zookeeper: {condition: service_healthy}
    env_file: confluent_zookeeper.env
    ports: ["9092:9092"]
    healthcheck:
      test: ["CMD", "cub", "kafka-ready", "1", "30", "-b", "localhost:9092"]
      interval: 1s
      retries: 120
  init:
    image: ottla
    depends_on:
      kafka: {condition: service_healthy}
    command:
      - bash
      - -ec
      - |
        kafka-topics --bootstrap-server kafka:29092 --create --if-not-exists --topic orders --partitions 3 --replication-factor 1
        kafka-topics --bootstrap-server kafka:29092 --create --if-not-exists --topic payments --config retention.ms=60000
        kafka-topics --bootstrap-server kafka:29092 --list
