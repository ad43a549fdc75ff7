# For apache/kafka, with JKS stores by the secrets convention, and client certificates.
services:
  kafka:
    image: ottla
    env_file: apache_tls.env
    ports: ["9093:9093"]
    volumes: ["${SECRETS}:/etc/kafka/secrets:ro"]
