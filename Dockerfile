# The two images must have the same Debian release, since the program links to the builder's libc.
ARG BUILDER=rust:1.95-slim-bookworm
ARG BASE=debian:bookworm-slim

FROM ${BUILDER} AS build
WORKDIR /ottla
COPY Cargo.toml Cargo.lock README.md ./
# Cargo refuses a manifest whose benchmark or test is missing.
COPY benches benches
COPY tests tests
COPY src src
RUN cargo build --profile dist --locked

FROM ${BASE}
# Health checks call nc, and those of a schema registry curl or wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl netcat-openbsd wget \
    && rm -rf /var/lib/apt/lists/* /var/cache/debconf/*-old
COPY docker /usr/local/share/ottla
RUN /usr/local/share/ottla/install
COPY LICENSE NOTICE /usr/share/doc/ottla/
COPY --from=build /ottla/target/dist/ottla /usr/local/bin/

ENV OTTLA_IMAGE_ROOT=/ OTTLA_FROM_ENV=true PATH=$PATH:/opt/kafka/bin
WORKDIR /home/appuser
EXPOSE 9092
HEALTHCHECK --interval=2s --timeout=5s --start-period=60s CMD ["ottla", "health"]
ENTRYPOINT ["/entrypoint.sh"]
CMD ["ottla"]
