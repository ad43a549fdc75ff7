# No address is configured, and one port serves the host and siblings.
services:
  kafka:
    image: ottla
    ports: ["9092:9092"]
