"""The files of docs/recipes.md, each under its own test runner and its own `ottla run`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness.broker import Broker, ottla_binary
from harness.checks import Check, Command, expect_in, run
from harness.peers import (
    COMPAT,
    CONFLUENT_KAFKA,
    build,
    cached,
    contents,
    java_peer,
    node_peer,
    python_peer,
)

HERE = Path(__file__).parent
CARGO_TEST = ["cargo", "test", "--offline", "--test", "clients"]


def install() -> dict[str, tuple[Command, str]]:
    """Returns each runner's command, and what it prints when all of its tests have run."""
    python = python_peer("pytest-recipe", "pytest==8.3.4", CONFLUENT_KAFKA)
    junit = java_peer(HERE / "junit/pom.xml")
    junit += ["org.junit.platform.console.ConsoleLauncher", "execute", "-c", "OrdersTest"]
    modules = node_peer(HERE / "jest")
    jest: Command = ["env", f"NODE_PATH={modules}", modules / ".bin/jest", "--runInBand"]
    return {
        "pytest": ([python, "-m", "pytest", "-p", "no:cacheprovider"], "2 passed"),
        "junit": (junit, " 2 tests successful"),
        "go": ([go_tests(HERE / "go"), "-test.v"], "--- PASS"),
        "jest": (jest, "1 passed, 1 total"),
    }


def checks(_: Broker) -> Iterator[Check]:
    for name, (command, passed) in install().items():
        under_ottla: Command = [ottla_binary(), "run", "--topic", "orders", "--", *command]
        yield Check(name, partial(passes, under_ottla, HERE / name, passed))
    yield Check("cargo", partial(passes, [*CARGO_TEST, "recipe::"], COMPAT.parent, " 1 passed"))


def passes(command: Command, folder: Path, passed: str) -> None:
    expect_in(passed, run(command, cwd=folder, with_stderr=True, timeout=1200))


def go_tests(module: Path) -> Path:
    def make(home: Path) -> None:
        build(["go", "test", "-c", "-buildvcs=false", "-o", home / "tests"], module)

    return cached("go-recipe", contents(module, "*.go", "go.*"), make) / "tests"
