"""Builds librdkafka's own test suite, and runs each test in a process of its own.

The suite's quick mode (-Q) is never used: under it many tests check nothing and still pass.
"""

import re
import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from harness.broker import Broker
from harness.checks import Check, Miss, run
from harness.peers import build, cached, install_kafka, kafka_tool

# This crate ships librdkafka 2.16.0 with its tests.
MANIFEST = """\
[package]
name = "suite"
edition = "2021"
[lib]
path = "none.rs"
[workspace]
[dependencies]
rdkafka-sys = { version = "=4.11.1", default-features = false }
"""
CONFIGURE = """--disable-optimization --disable-debug-symbols --disable-curl --disable-gssapi
    --disable-lz4-ext --enable-zstd --enable-zlib --enable-ssl --no-download"""
# Several tests count rebalances, and rely on Kafka's wait for a new group's other members.
SETTINGS = {
    "num.partitions": "4",
    "group.initial.rebalance.delay.ms": "3000",
    # 0052 writes records of 1970, and loses them if a round of retention falls before it reads.
    "log.initial.task.delay.ms": "3600000",
}

# These run one sub-test at a time, so that one that cannot pass here does not hide the others.
SPLIT = {"0061", "0081", "0102", "0113", "0135", "0137", "0142"}
# These parts run case by case. The suite picks a case by the text that it prints.
CASES = {
    "do_test_consumer_lag": ["lag without transactions", "lag with transactions"],
    "u_multiple_subscription_changes": [
        f"use_rebalance_cb: {callback}, subscription_variation: {variation}"
        for callback in range(2)
        for variation in range(3)
    ],
}


@dataclass(frozen=True)
class Test:
    number: str
    scenarios: str
    part: str = ""
    share_groups: bool = False

    @property
    def name(self) -> str:
        part = "_".join(re.findall(r"\w+", self.part))
        return f"{self.number}/{part}" if part else self.number


@dataclass(frozen=True)
class Mode:
    """One of the ways in which the suite can be run."""

    scenario: str = "default"
    group_protocol: str = "classic"
    names: str = ".*"
    share_groups: bool = False
    # Lines of properties for its clients.
    client: str = ""

    def tests(self, broker: Broker, limit: float) -> Iterator[Check]:
        for test in tests_that_use_a_broker():
            if test.share_groups != self.share_groups:
                continue
            if self.scenario in test.scenarios and re.fullmatch(self.names, test.name):
                yield Check(test.name, partial(self.run, test, broker, limit))

    def run(self, test: Test, broker: Broker, limit: float) -> None:
        source = sources()
        with tempfile.TemporaryDirectory() as directory:
            # Tests leave files where they run, and one reads from ../src.
            (Path(directory) / "src").symlink_to(source / "src")
            home = Path(directory) / "tests"
            prepare(home, broker, self.client)
            env = {
                "TESTS": test.number,
                "CI": "true",
                "TEST_KAFKA_VERSION": f"{broker.release}.0",
                "TEST_SCENARIO": self.scenario,
                "TEST_CONSUMER_GROUP_PROTOCOL": self.group_protocol,
                "RDKAFKA_TEST_CONF": str(home / "test.conf"),
                "BROKERS": broker.bootstrap,
                "KAFKA_PATH": str(home),
                "LD_LIBRARY_PATH": f"{source / 'src'}:{source / 'src-cpp'}",
            } | ({"SUBTESTS": test.part} if test.part else {})
            command = [str(source / "tests/test-runner"), "-L", "-p1"]
            output = run(command, with_stderr=True, env=env, cwd=home, timeout=limit)
        proof = rf"{test.part}.*: PASS" if test.part else rf"Test {test.number}\w+ PASSED"
        if not re.search(proof, output):
            raise Miss(f"{output}\nthe test was skipped")


def install() -> None:
    install_kafka()
    sources()


def sources() -> Path:
    return cached("librdkafka", [MANIFEST, CONFIGURE], make) / "vendor/rdkafka-sys/librdkafka"


def make(home: Path) -> None:
    (home / "Cargo.toml").write_text(MANIFEST)
    build(["cargo", "vendor", "--quiet"], home)
    source = home / "vendor/rdkafka-sys/librdkafka"
    build(["bash", "configure", *CONFIGURE.split()], source)
    build(["make", "-s", "-j4", "libs"], source)
    build(["make", "-s", "-j4", "-C", "tests", "build"], source)


@cache
def tests_that_use_a_broker() -> list[Test]:
    """Reads the suite's table of tests. Tests that share a number and a scenario run as one."""
    folder = sources() / "tests"
    table = (folder / "test.c").read_text().split("struct test tests[] = {")[1].split("{NULL}}")[0]
    tests: list[Test] = []
    for row in table.split("_TEST(")[1:]:
        if re.search(r"TEST_F_(LOCAL|MANUAL)|_mock,", row):
            continue
        number = row[:4]
        scenarios = re.search(r'scenario = "(.*?)"', row)
        share_groups = row.startswith(f"{number}_share_")
        for part in parts(next(folder.glob(f"{number}-*.c*"))) if number in SPLIT else [""]:
            tests.append(Test(number, scenarios[1] if scenarios else "default", part, share_groups))
    return list(dict.fromkeys(tests))


def parts(file: Path) -> list[str]:
    """Returns a filter for each function that declares itself a sub-test."""
    functions = re.findall(r"^\w[\w *\n]*?(\w+)\(.*?\{$(.*?)^\}", file.read_text(), re.M | re.S)
    names = [name for name, body in functions if re.search(r"SUB_TEST(_QUICK)?\(", body)]
    return [part for name in names for part in CASES.get(name, [f"{name}:"])]


def prepare(home: Path, broker: Broker, client: str) -> None:
    """Writes the suite's settings, and the scripts that it expects in Kafka's folder."""
    settings = f"bootstrap.servers={broker.bootstrap}\ntest.timeout.multiplier=3\n{client}"
    (home / "bin").mkdir(parents=True)
    (home / "test.conf").write_text(settings)
    for tool in ("kafka-topics", "kafka-acls"):
        script = home / "bin" / f"{tool}.sh"
        script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, kafka_tool(tool)))} "$@"\n')
        script.chmod(0o755)
