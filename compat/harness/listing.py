"""The checked-in lists that name the tests of an outside suite that pass on Apache Kafka.

Only a run on Kafka writes a list. It leaves out the tests that also pass with no broker,
and those that a list for fewer brokers names.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from harness.broker import Broker
from harness.checks import Check, Miss
from harness.report import run_checks

HEADER = "# Written by `compat/run --kafka --record`. Do not edit.\n"
# Nothing listens here, since a suite has a network namespace of its own.
NO_BROKER = "127.0.0.1:1"

# Makes every test of a suite, each with this time limit in seconds.
Tests = Callable[[Broker, float], Iterable[Check]]


def listed(*files: Path) -> set[str]:
    lines = [line for file in files if file.exists() for line in file.read_text().splitlines()]
    return {line for line in lines if not line.startswith("#")}


def record(
    file: Path, tests: Tests, chosen: list[Check], broker: Broker, at_once: int
) -> dict[str, float | None]:
    """Lists or unlists each chosen test, and keeps the lines of the suite's other tests."""
    times = run_checks(chosen, at_once, broker.scratch)

    def needs_a_broker(name: str) -> bool:
        seconds = times[name]
        if seconds is None:
            return False
        alone = tests(replace(broker, bootstrap=NO_BROKER), seconds + 15)
        return not passes(next(test for test in alone if test.name == name))

    with ThreadPoolExecutor(at_once) as pool:
        proven = {name for name, needs in zip(times, pool.map(needs_a_broker, times)) if needs}
    others = {test.name for test in tests(broker, 0)} - set(times)
    names = proven | (listed(file) & others)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(HEADER + "".join(f"{name}\n" for name in sorted(names)))
    print(f"{file} lists {len(names)} tests")
    return times


def passes(check: Check) -> bool:
    try:
        check.function()
    except Miss:
        return False
    return True
