"""Runs checks, and prints a line for each as it ends."""

import re
import time
import traceback
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.checks import Check, Miss

LINES_SHOWN_OF_A_MISS = 8


def run_checks(checks: Iterable[Check], at_once: int, logs: Path) -> dict[str, float | None]:
    """Returns the seconds that each check took to pass, or None for a miss."""
    with ThreadPoolExecutor(at_once) as pool:
        return dict(pool.map(lambda check: (check.name, run_check(check, logs)), checks))


def run_check(check: Check, logs: Path) -> float | None:
    start = time.monotonic()
    try:
        check.function()
    except Exception as error:
        evidence = str(error) if isinstance(error, Miss) else traceback.format_exc()
        log = logs / (re.sub(r"\W+", "-", check.name) + ".log")
        log.write_text(evidence)
        ending = evidence.splitlines()[-LINES_SHOWN_OF_A_MISS:]
        shown = "".join(f"\n       {line[:300]}" for line in ending)
        print(f"MISS {check.name} ({log}){shown}\n", end="", flush=True)
        return None
    seconds = time.monotonic() - start
    print(f"ok   {check.name} ({seconds:.0f} s)\n", end="", flush=True)
    return seconds
