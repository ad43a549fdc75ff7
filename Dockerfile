# The two images must have the same Debian release, since the program links to the builder's libc.
ARG BUILDER=rust:1.95-slim-bookworm
ARG BASE=debian:bookworm-slim

FROM ${BUILDER} AS build
WORKDIR /ottla
COPY . .
RUN cargo build --release --locked

FROM ${BASE}
RUN useradd --uid 1000 ottla && install --directory --owner ottla /var/lib/ottla
COPY --from=build /ottla/target/release/ottla /usr/local/bin/
USER ottla
WORKDIR /var/lib/ottla
ENV OTTLA_LISTEN=0.0.0.0:9092 OTTLA_HTTP=0.0.0.0:9080 OTTLA_DATA_DIR=/var/lib/ottla
EXPOSE 9092 9080
CMD ["ottla"]
