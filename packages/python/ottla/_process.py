"""Starts and stops the `ottla` program.

The program ends when its standard input closes, so it cannot outlive this process.
"""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections import deque
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import IO, Any, cast
from weakref import WeakSet

from . import _program

LOG_LINES = 50
STOP_TIMEOUT = 30

_open_inputs: WeakSet[IO[bytes]] = WeakSet()


class Process:
    """A running program. `ready` is the content of its ready file."""

    def __init__(self, flags: list[str], timeout: float) -> None:
        ready_file = Path(tempfile.gettempdir(), f"ottla-ready-{os.urandom(12).hex()}.json")
        self._program = _program.find()
        own_flags = ["--exit-with-stdin", f"--ready-file={ready_file}"]
        self._child = _launch([self._program, *own_flags, *flags])
        self._input = cast(IO[bytes], self._child.stdin)
        _open_inputs.add(self._input)
        self._stopped = False
        self._log: deque[bytes] = deque(maxlen=LOG_LINES)
        self._log_reader = Thread(target=self._read_log, name="ottla-log", daemon=True)
        self._log_reader.start()
        try:
            self.ready = self._wait_until_ready(ready_file, timeout)
        except BaseException:
            self._input.close()
            raise
        finally:
            with suppress(OSError):
                ready_file.unlink()

    def log(self) -> str:
        return b"".join(self._log.copy()).decode(errors="replace").rstrip()

    def stop(self) -> None:
        """Raises if the program has failed. A second call does nothing."""
        if not self._input.closed and (status := self._end(STOP_TIMEOUT)) != 0:
            raise self._failure(f"exited with status {status}")

    def check_running(self) -> None:
        if self._stopped:
            raise RuntimeError("ottla: the cluster has been stopped")
        if (status := self._child.returncode) is not None:
            raise self._failure(f"exited with status {status}")

    def _wait_until_ready(self, ready_file: Path, timeout: float) -> dict[str, Any]:
        # Ottla prints its start-up message once the ready file is there. Windows cannot read a
        # pipe with a time-out, so a thread reads it.
        reader = Thread(target=self._read_first_output, name="ottla-start", daemon=True)
        reader.start()
        reader.join(timeout)
        if reader.is_alive():
            with suppress(TimeoutError):
                self._end(1)
            raise TimeoutError(
                f"ottla: not ready within {timeout} s: raise start_timeout\n{self.log()}".rstrip()
            )
        try:
            return dict(json.loads(ready_file.read_bytes()))
        except FileNotFoundError:
            status = self._end(STOP_TIMEOUT)
        raise self._failure(f"{self._program!r} exited with status {status} at its start")

    def _read_first_output(self) -> None:
        with cast(IO[bytes], self._child.stdout) as output:
            output.readline()

    def _read_log(self) -> None:
        with cast(IO[bytes], self._child.stderr) as lines:
            for line in lines:
                self._log.append(line)
        self._child.wait()

    def _end(self, timeout: float) -> int:
        """Closes the program's input and returns its exit status. Kills it after the time-out."""
        self._stopped = True
        self._input.close()
        # The thread ends with the program. Popen.wait with a time-out would poll, which is slower.
        self._log_reader.join(timeout)
        if self._child.poll() is None:
            self._child.kill()
            self._log_reader.join(timeout)
            raise TimeoutError(f"ottla: killed, as it did not stop in {timeout} s\n{self.log()}")
        return self._child.returncode

    def _failure(self, summary: str) -> RuntimeError:
        """Returns an error that begins with Ottla's own last line, if it printed one."""
        *earlier, last = self.log().split("\n")
        lines = (
            [last, *earlier] if last.startswith("ottla: ") else [f"ottla: {summary}", self.log()]
        )
        return RuntimeError("\n".join(lines).rstrip())


def _launch(command: list[str]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=_environment(),
            # If the runner's whole process group is killed, Ottla must live to remove its data.
            start_new_session=True,
        )
    except OSError as error:
        raise RuntimeError(f"ottla: cannot run the program: {error}") from error


def _environment() -> dict[str, str]:
    """Leaves out Ottla's option variables, which were meant for some other cluster."""
    return {
        name: value
        for name, value in os.environ.items()
        if name == "OTTLA_LOG" or not name.startswith("OTTLA_")
    }


def _close_inputs() -> None:
    """A forked child, as of `multiprocessing`, would otherwise keep its parent's clusters up."""
    for pipe in _open_inputs:
        pipe.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inputs)
