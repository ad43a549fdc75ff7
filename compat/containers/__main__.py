"""`install` fetches the peers, and `check [PATTERN...]` runs the checks."""

import shutil
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

from containers import behaviour, clients, compose, http_api, testcontainers
from harness.report import run_checks


def check(patterns: list[str]) -> int:
    scratch = Path(tempfile.mkdtemp(prefix="ottla-compat-image-"))
    every = [*behaviour.checks(scratch), *http_api.checks()]
    every += [*compose.checks(scratch), *testcontainers.checks()]
    chosen = [it for it in every if any(fnmatchcase(it.name, pattern) for pattern in patterns)]
    if not chosen:
        sys.exit(f"no check matches {' '.join(patterns)}")
    # One at a time, since the compose files publish the same ports.
    passed = sum(seconds is not None for seconds in run_checks(chosen, 1, scratch).values())
    print(f"== image: {passed} of {len(chosen)} passed")
    if passed < len(chosen):
        return 1
    shutil.rmtree(scratch)
    return 0


if __name__ == "__main__":
    if sys.argv[1] == "install":
        clients.client()
        testcontainers.install()
    else:
        sys.exit(check(sys.argv[2:] or ["*"]))
