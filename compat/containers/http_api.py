"""Who reaches the image's HTTP API: other containers, the host, and the users of `docker exec`."""

from collections.abc import Iterator

from containers.engine import broker, inside, logs
from harness.checks import Check, expect, expect_in, run


def checks() -> Iterator[Check]:
    for function in (published_on_request, as_wide_as_the_listeners, snapshot, token, any_user):
        yield Check(f"image/http/{function.__name__}", function)


def address(container: str) -> str:
    template = "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
    return run(["docker", "inspect", template, container]).strip()


def from_sibling(container: str, arguments: str, *options: str, status: int = 0) -> str:
    """Runs one of Ottla's commands in another container."""
    url = f"--env=OTTLA_URL=http://{address(container)}:9080"
    command = ["docker", "run", "--rm", url, *options, "ottla", "ottla", *arguments.split()]
    return run(command, status=status, with_stderr=True)


def published_on_request() -> None:
    template = "--format={{json .Config.ExposedPorts}}"
    expect(run(["docker", "image", "inspect", template, "ottla"]).strip(), '{"9092/tcp":{}}')


def as_wide_as_the_listeners() -> None:
    with broker("--env=KAFKA_LISTENERS=PLAINTEXT://localhost:9092") as kafka:
        expect_in("no Ottla answers", from_sibling(kafka, "health", status=1))
    for options in ((), ("--hostname=kafka", "--env=KAFKA_LISTENERS=PLAINTEXT://kafka:9092")):
        with broker(*options) as kafka:
            expect_in("running", from_sibling(kafka, "broker list"))


def snapshot() -> None:
    with broker() as kafka:
        expect_in("OTTLA_HTTP_TOKEN", from_sibling(kafka, "snapshot /tmp/copy", status=1))
        expect_in("wrote", inside(kafka, "ottla snapshot /tmp/copy"))
    with broker("--env=OTTLA_HTTP_TOKEN=sesame") as kafka:
        answer = from_sibling(kafka, "snapshot /tmp/copy", "--env=OTTLA_HTTP_TOKEN=sesame")
        expect_in("wrote", answer)


def token() -> None:
    """Root and the broker's user find the token. Any other user gets only the health."""
    with broker("--env=OTTLA_SASL_USER=ann:secret") as kafka:
        for user, status in (("root", 0), ("appuser", 0), ("1234", 1)):
            ottla = ["docker", "exec", f"--user={user}", kafka, "ottla"]
            run([*ottla, "health"])
            run([*ottla, "broker", "list"], status=status)
        expect_in("bearer token", from_sibling(kafka, "broker list", status=1))
        printed = logs(kafka).split("#token=")[1].split()[0]
        from_sibling(kafka, "broker list", f"--env=OTTLA_HTTP_TOKEN={printed}")


def any_user() -> None:
    """Without a token, any user controls the container's cluster from any directory."""
    with broker() as kafka:
        run(["docker", "exec", "--user=1234", "--workdir=/", kafka, "ottla", "broker", "list"])
