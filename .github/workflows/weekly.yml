# The checks that are too slow for each push.
name: Weekly

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  compat:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    # The suites install Debian's packages as root, and run in network namespaces.
    container:
      image: rust:1.95-bookworm
      options: --privileged
    steps:
      - run: |
          apt-get update
          apt-get install --yes --no-install-recommends chromium iproute2 kcat libssl-dev libzstd-dev maven \
            openjdk-17-jdk-headless python3-venv rapidjson-dev zlib1g-dev
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache: false
      - uses: actions/setup-node@v7
        with:
          node-version: "20"
      # The suites test the build that is shipped, because `cargo test` cannot show a fault that only optimisation brings out.
      - run: |
          cargo build --locked --profile dist
          echo "OTTLA_BIN=$PWD/target/dist/ottla" >> "$GITHUB_ENV"
      # These outside tests race with the clock, as compat/README.md explains. Any other fails at its first miss.
      - run: >-
          compat/run all --retry 'librdkafka*/0045' librdkafka-kip848/0091
          'librdkafka-kip848/0113/use_rebalance_cb_1_*' franz_go/Test848RegexBrokerResolves
      - run: >-
          compat/run races kcat confluent_kafka java_console round_trips streams streams_groups connect librdkafka
          --strict --retry librdkafka/0040 librdkafka/0045

  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: fuzz/run
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: fuzz-artifacts
          path: fuzz/artifacts
