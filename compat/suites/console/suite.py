"""The web console in Chromium. Each check has a cluster and a browser of its own."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness.broker import Broker, ottla_binary
from harness.checks import Check, run
from harness.peers import COMPAT, CONFLUENT_KAFKA, python_peer

SCENARIOS = Path(__file__).with_name("scenarios.py")


def install() -> Path:
    return python_peer("console", "playwright==1.66.1", CONFLUENT_KAFKA)


def checks(broker: Broker) -> Iterator[Check]:
    for name in re.findall(r"^def check_(\w+)", SCENARIOS.read_text(), re.MULTILINE):
        yield Check(name, partial(run_module, "scenarios", name))
    folder = Path(os.environ.get("OTTLA_SCREENSHOTS", broker.scratch)).resolve()
    yield Check("screenshots", partial(run_module, "screenshots", str(folder)))


def run_module(name: str, argument: str) -> None:
    command = [str(install()), "-m", f"suites.console.{name}", argument]
    run(command, cwd=COMPAT, env={"OTTLA_BIN": str(ottla_binary())}, timeout=900)
