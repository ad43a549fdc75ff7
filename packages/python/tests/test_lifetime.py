"""Options, starting and stopping."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import pytest

from ottla import Cluster

unix_only = pytest.mark.skipif(os.name == "nt", reason="it needs sh or fork")


@pytest.fixture
def temporary(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty folder, in which new processes keep their temporary files."""
    for name in ("TMPDIR", "TMP"):
        monkeypatch.setenv(name, str(tmp_path))
    return tmp_path


def wait_until_empty(folder: Path) -> None:
    deadline = time.monotonic() + 60
    while left := list(folder.iterdir()):
        assert time.monotonic() < deadline, left
        time.sleep(0.01)


def test_a_stop_removes_the_data_and_ends_the_controls(temporary: Path) -> None:
    with Cluster() as kafka:
        assert list(temporary.iterdir())

    assert list(temporary.iterdir()) == []
    kafka.stop()
    with pytest.raises(RuntimeError, match="has been stopped"):
        kafka.reset()


@pytest.mark.parametrize(
    "then", ["pass", pytest.param("os.fork() or (input(), os._exit(0))", marks=unix_only)]
)
def test_a_killed_process_leaves_no_data(temporary: Path, then: str) -> None:
    script = f"import os, ottla; kafka = ottla.Cluster(); {then}; print(flush=True); input()"
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe) as runner:
        assert runner.stdout and runner.stdout.readline()
        assert list(temporary.iterdir())

        runner.kill()

        wait_until_empty(temporary)


def test_data_dir_outlives_the_cluster(tmp_path: Path) -> None:
    with Cluster(data_dir=tmp_path, topics=["orders"]) as kafka:
        kafka.write_records("orders", [{"value": "tea"}])
    with Cluster(args=["--data-dir", str(tmp_path)]) as kafka:
        assert len(kafka.read_records("orders")) == 1
        kafka.reset()


def test_a_secured_cluster_is_controlled_with_its_token() -> None:
    with Cluster(sasl_users={"ann": "a:b"}, tls=True, set={"num.partitions": 3}) as kafka:
        kafka.create_topic("orders")

        assert kafka.brokers()[0]["leads"] == 3
        assert kafka.ca_file and "CERTIFICATE" in Path(kafka.ca_file).read_text()
        assert kafka.token and kafka.token not in kafka.log()


def test_a_strict_cluster_of_another_release_starts() -> None:
    with Cluster(strict=True, kafka_version="3.9") as kafka:
        kafka.wait_until_ready()


def test_listeners_fix_the_brokers_port_and_leave_the_http_port_free() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with Cluster(set={"listeners": f"PLAINTEXT://{address}"}) as kafka:
        assert kafka.bootstrap_servers == address
        assert not kafka.url.endswith(":9080")
    with Cluster(args=["--set", f"listeners=PLAINTEXT://{address}"]) as kafka:
        assert kafka.bootstrap_servers == address


def test_the_runners_variables_change_nothing(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OTTLA_BROKERS", "3")
    monkeypatch.setenv("OTTLA_HTTP", "off")
    monkeypatch.setenv("http_proxy", "http://[")

    with Cluster() as kafka:
        assert len(kafka.brokers()) == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"broker": 3}, TypeError, "unknown option 'broker': use one of brokers, .* in args"),
        ({"topics": "orders"}, TypeError, "topics must be a list"),
        ({"set": ["a=b"]}, TypeError, "set must be a dict"),
        ({"set": {"a": None}}, ValueError, "'a' in set is None"),
        ({"tls": "false"}, TypeError, "tls must be True or False"),
        ({"sasl_users": {"a:b": "c"}}, ValueError, "may not hold ':'"),
        ({"start_timeout": -1}, ValueError, "start_timeout must be seconds"),
        ({"kafka_version": "2.8"}, RuntimeError, "^ottla: .*'2.8'.*3.9"),
        ({"strict": True, "args": ["--strict"]}, RuntimeError, "^ottla: .*'--strict'.*multiple"),
        ({"args": ["--http=off"]}, ValueError, "need the HTTP API"),
        ({"args": ["--brokrs=3"]}, RuntimeError, "^ottla: .*'--brokrs'.*'--brokers'"),
        ({"topics": ["orders:1:3"]}, RuntimeError, "^ottla: .*orders"),
    ],
)
def test_a_bad_option_is_named(
    options: dict[str, Any], error: type[Exception], message: str
) -> None:
    with pytest.raises(error, match=message):
        Cluster(**options)


def test_a_missing_program_is_named(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OTTLA_BIN", str(tmp_path / "nothing"))

    with pytest.raises(FileNotFoundError, match="OTTLA_BIN is .*nothing"):
        Cluster()


@unix_only
def test_a_program_that_cannot_run_or_hangs_fails_the_start(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    program = tmp_path / "ottla"
    program.write_text("#!/bin/sh\nexec sleep 600\n")
    monkeypatch.setenv("OTTLA_BIN", str(program))

    with pytest.raises(RuntimeError, match="^ottla: cannot run the program: .*denied"):
        Cluster()
    program.chmod(0o755)
    with pytest.raises(TimeoutError, match="not ready within 0.05 s"):
        Cluster(start_timeout=0.05)
