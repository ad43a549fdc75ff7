# For wurstmeister/kafka 2.4. It has no health check of its own, so the image's applies.
services:
  kafka:
    image: ottla
    env_file: wurstmeister.env
    ports: ["9092:9092"]
