"""Containers of the image, through Docker's command line."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.checks import Miss, eventually, expect, run


@contextmanager
def broker(*options: str, command: tuple[str, ...] = ()) -> Iterator[str]:
    """Yields the id of a container that its own health check finds healthy."""
    container = run(["docker", "run", "--detach", *options, "ottla", *command]).strip()
    try:
        await_health(container)
        yield container
    finally:
        run(["docker", "rm", "--force", "--volumes", container])


def await_health(container: str) -> None:
    def has_settled() -> None:
        if state(container, "Status") == "running":
            expect(state(container, "Health.Status"), "healthy")

    eventually(has_settled)
    if state(container, "Status") != "running":
        raise Miss(f"{logs(container)}\nthe container has stopped")


def state(container: str, field: str) -> str:
    return run(["docker", "inspect", "--format={{.State." + field + "}}", container]).strip()


def logs(container: str) -> str:
    return run(["docker", "logs", container], with_stderr=True)


def inside(container: str, script: str, stdin: str = "") -> str:
    return run(["docker", "exec", "-i", container, "sh", "-ec", script], stdin).strip()


def topics(container: str) -> list[str]:
    listing = "kafka-topics --bootstrap-server localhost:9092 --list --exclude-internal"
    return inside(container, listing).split()
