"""Settings and files that Kafka judges only after `KafkaConfig` has accepted them."""

import codecs
import itertools
from collections.abc import Iterator
from pathlib import Path

from harness.checks import run
from suites.settings.combinations import PLAIN
from suites.settings.verdicts import Properties

BEARER = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
THIRD_LISTENER = (
    "listeners=PLAINTEXT://127.0.0.1:{1},CONTROLLER://127.0.0.1:{2},THIRD://127.0.0.1:{3}"
)
MAP = "listener.security.protocol.map=PLAINTEXT:PLAINTEXT"
# One case on each line.
LATER_FAILURES = """
    log.cleaner.min.compaction.lag.ms=2 log.cleaner.max.compaction.lag.ms=1
    log.flush.interval.ms=-1
    log.dirs={0},{0}
    metadata.log.segment.ms=0
    metrics.recording.level=LOUD
    metrics.recording.level=debug
    socket.send.buffer.bytes=0
    socket.receive.buffer.bytes=-2
    socket.send.buffer.bytes=-1 socket.receive.buffer.bytes=-1
    initial.broker.registration.timeout.ms=0
    server.max.startup.time.ms=0
    controller.quorum.voters=1@0.0.0.0:{2}
    remote.log.storage.system.enable=true
    broker.heartbeat.interval.ms=-1
    controller.socket.timeout.ms=0
    request.timeout.ms=-1
    socket.connection.setup.timeout.max.ms=-1
    max.connections=0
    max.connection.creation.rate=0
    offsets.topic.replication.factor=2
    offsets.topic.segment.bytes=1000
    transaction.state.log.replication.factor=2
    transaction.state.log.segment.bytes=1000
    transaction.state.log.min.isr=3 min.insync.replicas=2
    offsets.commit.required.acks=2
    group.consumer.assignors=
    group.consumer.assignors= group.coordinator.rebalance.protocols=classic,consumer
    cordoned.log.dirs=/elsewhere
"""


def later_failures(scratch: Path) -> Iterator[Properties]:
    yield from map(parse, LATER_FAILURES.strip().splitlines())
    sasl = parse(f"{MAP},CONTROLLER:SASL_PLAINTEXT sasl.enabled.mechanisms=PLAIN")
    login = PLAIN.replace(";", ' username="ann" password="secret";')
    sasl["listener.name.controller.plain.sasl.jaas.config"] = login
    for mechanism in ("PLAIN", "SCRAM-SHA-256"):
        yield sasl | {"sasl.mechanism.controller.protocol": mechanism}
    bearer = parse(f"{THIRD_LISTENER} {MAP},CONTROLLER:PLAINTEXT,THIRD:SASL_PLAINTEXT")
    bearer["sasl.enabled.mechanisms"] = "OAUTHBEARER"
    for option in ("", "unsecuredValidatorRequiredScope=a", "unsecuredLoginStringClaim_sub=a"):
        yield bearer | {"listener.name.third.oauthbearer.sasl.jaas.config": f"{BEARER} {option};"}
    own, other = keystore(scratch / "own.jks"), keystore(scratch / "other.jks")
    tls = parse(
        f"{THIRD_LISTENER} {MAP},CONTROLLER:PLAINTEXT,THIRD:SSL ssl.keystore.location={own}"
    )
    tls |= parse("ssl.keystore.password=secret ssl.endpoint.identification.algorithm=")
    yield tls
    tls = tls | {"inter.broker.listener.name": "THIRD"}
    yield tls
    for trusted in (own, other):
        yield tls | parse(f"ssl.truststore.location={trusted} ssl.truststore.password=secret")


def parse(line: str) -> Properties:
    return dict(word.split("=", 1) for word in line.split())


def keystore(file: Path) -> Path:
    """Makes a store with a self-signed certificate."""
    options = f"-genkeypair -keyalg EC -storetype JKS -dname CN={file.stem}"
    run(["keytool", *f"{options} -storepass secret -keypass secret -keystore".split(), file])
    return file


def with_jaas_file(jaas: Path) -> Properties:
    listeners = "listeners=PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0"
    rest = {"java.security.auth.login.config": str(jaas)}
    return parse(f"{listeners} sasl.enabled.mechanisms=PLAIN") | rest


def jaas_files() -> Iterator[bytes]:
    """Yields each layout of a file, with each way to write a value, in each encoding."""
    layouts = [
        "KafkaServer { LOGIN };",
        "// It's a comment\r\nKafkaServer {\r\n LOGIN\r\n};\r\n",
        "Client { LOGIN }; /* 'two' */ KafkaServer { LOGIN };",
        "sasl_plaintext.KafkaServer { LOGIN };",
        "sasl_plaintext.KafkaServer { }; KafkaServer { LOGIN };",
        "KafkaServer { LOGIN }",
        "Client { LOGIN };",
    ]
    values = ['"secret"', "'secret'", '"it\'s"', "secret", "1secret"]
    encodings = [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]
    for layout, value, (mark, encoding) in itertools.product(layouts, values, encodings):
        yield mark + layout.replace("LOGIN", PLAIN.replace('"secret"', value)).encode(encoding)
