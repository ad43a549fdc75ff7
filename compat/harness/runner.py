"""The command line: installs each suite's peers, then runs it in a network namespace of its own.

`compat/README.md` says what a suite's module holds.
"""

import argparse
import importlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from types import ModuleType

from harness import listing
from harness.broker import Broker, ottla_binary, started
from harness.checks import Check, Miss, expect, kill_all
from harness.peers import COMPAT, RELEASES, install_kafka
from harness.report import run_checks

SUITES = COMPAT / "suites"
OUTSIDE_TEST_LIMIT_SECONDS = 450
RETRIES = 2
# Kafka's defaults, which `compat/kafka` otherwise replaces with Ottla's.
KAFKAS_OWN_DELAYS = {
    "group.initial.rebalance.delay.ms": "3000",
    "group.consumer.heartbeat.interval.ms": "5000",
    "group.consumer.min.heartbeat.interval.ms": "5000",
    "group.consumer.assignment.interval.ms": "1000",
    "group.share.assignment.interval.ms": "1000",
    "group.share.heartbeat.interval.ms": "5000",
    "group.share.min.heartbeat.interval.ms": "5000",
    "group.streams.assignment.interval.ms": "1000",
    "group.streams.heartbeat.interval.ms": "5000",
    "group.streams.min.heartbeat.interval.ms": "5000",
    "group.streams.initial.rebalance.delay.ms": "3000",
}


def main() -> int:
    options = parse_arguments()
    try:
        if options.isolated:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, abandon)
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            return 0 if run_suite(options.isolated, options) else 1
        if options.kafka:
            for release in {release_of(name, options) for name in options.suites}:
                install_kafka(release)
        else:
            os.environ["OTTLA_BIN"] = str(ottla_binary())
        missed = [name for name in options.suites if not install_and_run(name)]
    except (OSError, subprocess.CalledProcessError, Miss) as error:
        sys.exit(f"compat/run: {error}")
    if missed:
        print("Missed:", *missed)
    return 1 if missed else 0


def abandon(number: int, _frame: object) -> None:
    kill_all()
    os._exit(128 + number)


def parse_arguments() -> argparse.Namespace:
    names = suite_names()
    parser = argparse.ArgumentParser(epilog=f"Suites: {', '.join(names)}.")
    option = parser.add_argument
    option("suites", nargs="+", choices=[*names, "all"], metavar="SUITE", help="or: all")
    option("--kafka", action="store_true", help="run against Apache Kafka, not Ottla")
    option("--kafka-version", choices=RELEASES, help="of Kafka, or of Ottla")
    option("--strict", action="store_true", help="Ottla's --strict, or Kafka's own delays")
    option("--brokers", type=int, default=1, metavar="N")
    option("--only", nargs="+", default=["*"], metavar="CHECK", help="names or glob patterns")
    option("--at-once", type=int, metavar="N", help="how many checks run side by side")
    option("--retry", nargs="+", default=[], metavar="SUITE/CHECK", help="outside tests that race")
    option("--record", action="store_true", help="rewrite an outside suite's list of tests")
    option("--isolated", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.record and not options.kafka:
        parser.error("only Kafka writes the lists: add --kafka")
    if "all" in options.suites:
        options.suites = names
    return options


def suite_names() -> list[str]:
    """`NAME/suite.py` is the suite NAME, and `NAME/suite_VARIANT.py` is NAME-VARIANT."""
    files = SUITES.glob("*/suite*.py")
    return sorted(file.parent.name + file.stem.replace("_", "-")[len("suite") :] for file in files)


def load(name: str) -> ModuleType:
    folder, *variant = name.split("-")
    return importlib.import_module(f"suites.{folder}.{'_'.join(['suite', *variant])}")


def release_of(name: str, options: argparse.Namespace) -> str:
    """An outside suite runs by default under the newest release that has a list of its tests."""
    listed = (release for release in RELEASES if list_of(name, release, 1).exists())
    return str(getattr(load(name), "RELEASE", options.kafka_version or next(listed, RELEASES[0])))


def list_of(name: str, release: str, brokers: int) -> Path:
    return SUITES / name.split("-")[0] / "passing" / release / f"{name}.{brokers}.txt"


def install_and_run(name: str) -> bool:
    """Third-party tests name real hosts, so only the installation may reach the network."""
    load(name).install()
    unshare = ["unshare", "--net", "--map-root-user"]
    return subprocess.call([*unshare, sys.executable, *sys.argv, "--isolated", name]) == 0


def run_suite(name: str, options: argparse.Namespace) -> bool:
    suite = load(name)
    release = release_of(name, options)
    title = f"{name} on {'Kafka' if options.kafka else 'Ottla as'} {release}"
    title += " --strict" if options.strict else ""
    print(f"== {title}", flush=True)
    scratch = Path(tempfile.mkdtemp(prefix=f"ottla-compat-{name}-"))
    properties, listener = settings(suite, options), getattr(suite, "LISTENER", "")
    if hasattr(suite, "CHAOS_SEED"):
        os.environ["OTTLA_CHAOS"] = str(suite.CHAOS_SEED)
    registry = getattr(suite, "REGISTRY", False)
    with started(
        options.kafka, options.brokers, properties, scratch, listener, release, registry
    ) as broker:
        times = run_on(broker, name, options)
        if getattr(suite, "HEALTHY", False) and not options.kafka:
            provoked = getattr(suite, "PROVOKED", [])
            last = Check("raises no warning", lambda: expect_no_warning(broker, provoked))
            times |= run_checks([last], 1, scratch)
    passed = sum(seconds is not None for seconds in times.values())
    print(f"== {title}: {passed} of {len(times)} passed", flush=True)
    if passed == len(times):
        shutil.rmtree(scratch)
    return options.record or passed == len(times)


def expect_no_warning(broker: Broker, provoked: list[str]) -> None:
    warnings = [found for found in broker.findings() if found["severity"] == "warning"]
    expect([found for found in warnings if found["kind"] not in provoked], [])


def settings(suite: ModuleType, options: argparse.Namespace) -> dict[str, str]:
    replicas = {"default.replication.factor": str(min(3, options.brokers))}
    own = suite.settings() if hasattr(suite, "settings") else getattr(suite, "SETTINGS", {})
    strict = KAFKAS_OWN_DELAYS if options.kafka else {"ottla.strict": "true"}
    return (replicas if options.brokers > 1 else {}) | (strict if options.strict else {}) | own


def run_on(broker: Broker, name: str, options: argparse.Namespace) -> dict[str, float | None]:
    suite = load(name)
    at_once = options.at_once or getattr(suite, "AT_ONCE", 1)
    if not hasattr(suite, "outside_tests"):
        return run_checks(choose(suite.checks(broker), options), at_once, broker.scratch)
    lists = [list_of(name, broker.release, count) for count in range(1, options.brokers + 1)]
    limit = getattr(suite, "LIMIT_SECONDS", OUTSIDE_TEST_LIMIT_SECONDS)
    tests = {test.name: test for test in suite.outside_tests(broker, limit)}
    if options.record:
        known = listing.listed(*lists[:-1])
        chosen = choose((test for test in tests.values() if test.name not in known), options)
        return listing.record(lists[-1], suite.outside_tests, chosen, broker, at_once)
    if not lists[0].exists():
        raise Miss(f"Kafka {broker.release} has no list for {name}: write it with --kafka --record")
    chosen = choose((tests[test] for test in sorted(listing.listed(*lists))), options)
    times = run_checks(chosen, at_once, broker.scratch)
    racing = [t for t in chosen if any(fnmatchcase(f"{name}/{t.name}", p) for p in options.retry)]
    for _ in range(RETRIES):
        if missed := [test for test in racing if times[test.name] is None]:
            print("== again, one at a time:", *(test.name for test in missed), flush=True)
            times |= run_checks(missed, 1, broker.scratch)
    return times


def choose(checks: Iterable[Check], options: argparse.Namespace) -> list[Check]:
    named = [check for check in checks if any(fnmatchcase(check.name, p) for p in options.only)]
    if not named:
        raise Miss(f"no check matches {' '.join(options.only)}")
    return named
