"""Java's client and librdkafka get the byte rates that Kafka gives them under the same quota.

Each program takes a bootstrap address and a count. It produces that many records of 1,000 bytes,
and then consumes them. For both phases it prints a line: the phase, the seconds from the first
record to the last, and the longest throttle that the client was told of, in seconds.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness.broker import Broker, started
from harness.checks import Check, Command, Miss, run
from harness.peers import CONFLUENT_KAFKA, RELEASES, install_kafka, java_peer, python_peer

HERE = Path(__file__).parent
HEALTHY = True
BYTES_PER_SECOND = 100_000
# A quota lets ten seconds' worth through at once, every 11 s. This count ends in the middle of the
# third such burst, so that a few records more or less do not move the end by a whole period.
RECORDS = 2700
TOLERANCE = 0.15


def install() -> dict[str, Command]:
    for release in RELEASES:
        install_kafka(release)
    python = python_peer("confluent-kafka", CONFLUENT_KAFKA)
    return {
        "java": [*java_peer(HERE / "quotas_java/pom.xml"), "Transfer"],
        "librdkafka": [python, HERE / "with_librdkafka.py"],
    }


def checks(broker: Broker) -> Iterator[Check]:
    yield Check("byte rates", partial(compare_with_kafka, broker))


def compare_with_kafka(broker: Broker) -> None:
    programs = install()
    scratch = broker.scratch / "reference"
    scratch.mkdir()
    with started(True, 1, {}, scratch, release=broker.release) as kafka:
        for cluster in (kafka, broker):
            rates = f"producer_byte_rate={BYTES_PER_SECOND},consumer_byte_rate={BYTES_PER_SECOND}"
            cluster.tool(f"kafka-configs --alter --client-defaults --add-config {rates}")
        with ThreadPoolExecutor(2 * len(programs)) as pool:
            runs = {
                client: [pool.submit(transfer, program, cluster) for cluster in (broker, kafka)]
                for client, program in programs.items()
            }
    misses = []
    for client, (actual, wanted) in runs.items():
        for phase in ("produce", "consume"):
            seconds, on_kafka = actual.result()[phase], wanted.result()[phase]
            line = f"{client} took {seconds:.1f} s to {phase}, and {on_kafka:.1f} s on Kafka"
            print(f"     {line}", flush=True)
            if abs(on_kafka / seconds - 1) > TOLERANCE:
                misses.append(line)
    if misses:
        raise Miss("\n".join(misses))


def transfer(program: Command, cluster: Broker) -> dict[str, float]:
    """Returns the seconds of each phase. Raises Miss if the client was not told of a throttle."""
    lines = [line.split() for line in run([*program, cluster.bootstrap, str(RECORDS)]).splitlines()]
    for phase, _, longest_throttle in lines:
        if not float(longest_throttle) > 0:
            raise Miss(f"{program[-1]} was never throttled by {cluster.bootstrap} in {phase}")
    return {phase: float(seconds) for phase, seconds, _ in lines}
