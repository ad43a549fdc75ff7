"""franz-go's own tests of its client package."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from harness.broker import Broker
from harness.checks import Check, Miss, expect_in, run
from harness.peers import build, cached

MODULE = "github.com/twmb/franz-go@v1.22.3"
AT_ONCE = 4
# This test relies on a sequential one to have asked which APIs the broker has.
COMPANIONS = {"TestGroupSimple": ["TestClient_ProduceLargeMessages"]}


def install() -> Path:
    return cached("franz-go", [MODULE], compile_tests) / "source/pkg/kgo"


def compile_tests(home: Path) -> None:
    download = subprocess.check_output(["go", "mod", "download", "-json", MODULE], cwd=home)
    source = shutil.copytree(json.loads(download)["Dir"], home / "source")
    build(["chmod", "-R", "u+w", source], home)
    build(["go", "test", "-c", "-mod=mod", "-vet=off", "-o", "suite.test"], source / "pkg/kgo")


def outside_tests(broker: Broker, limit: float) -> Iterator[Check]:
    for name in test_names():
        yield Check(name, partial(run_test, name, broker, limit, {}))


@cache
def test_names() -> list[str]:
    return run([install() / "suite.test", "-test.list", "^Test"]).split()


def run_test(name: str, broker: Broker, limit: float, env: dict[str, str]) -> None:
    package = install()
    env = env | {
        "KGO_SEEDS": broker.bootstrap,
        "KGO_TEST_RF": str(min(3, broker.count)),
        "KGO_TEST_RECORDS": "20000",
    }
    names = "|".join([name, *COMPANIONS.get(name, [])])
    command = [str(package / "suite.test"), "-test.v", "-test.run", f"^({names})$"]
    output = run(command, with_stderr=True, env=env, cwd=package, timeout=limit)
    expect_in(f"--- PASS: {name} ", output)
    # Parts skip themselves where a broker does not advertise an API.
    if "--- SKIP" in output:
        raise Miss(f"{output}\na part of the test was skipped")
