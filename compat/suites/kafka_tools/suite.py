"""Kafka's own administration tools, with their output checked. Each check has its own topic."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from harness.broker import AUTHORIZER, Broker
from harness.checks import Check, Miss, eventually, expect, expect_in, run, running
from harness.peers import install_kafka, kafka_tool

AT_ONCE = 3
SETTINGS = AUTHORIZER

install = install_kafka


def checks(broker: Broker) -> Iterator[Check]:
    for check in (
        topics,
        topics_refusals,
        configs_of_a_topic,
        configs_of_brokers,
        configs_of_groups_and_clients,
        acls,
        consumer_groups,
        consumer_groups_classic_member,
        consumer_groups_kip848_member,
        get_offsets,
        delete_records,
        log_dirs,
        cluster,
        features,
        metadata_quorum,
        broker_api_versions,
    ):
        name = check.__name__.replace("_", "-")
        yield Check(f"kafka-{name}", partial(check, Tools(broker, name)))


@dataclass
class Tools:
    """Runs the tools against one cluster. `name` is an unused topic and group name."""

    broker: Broker
    name: str

    def command(self, line: str) -> list[str]:
        """Takes a command line without `kafka-` and the address, and with NAME for the name."""
        tool, *arguments = line.replace("NAME", self.name).split()
        address = ["--bootstrap-server", self.broker.bootstrap]
        # Only kafka-cluster wants its verb before the address.
        arguments = arguments + address if tool == "cluster" else address + arguments
        return [str(word) for word in kafka_tool(f"kafka-{tool}", *arguments)]

    def run(self, line: str, stdin: str = "") -> str:
        return run(self.command(line), stdin)

    def refused(self, line: str, reason: str, status: int = 1) -> None:
        output = run(self.command(line), status=status, with_stderr=True)
        expect_in(reason.replace("NAME", self.name), output)

    def prints(self, line: str, *patterns: str) -> None:
        """Waits until the output matches each pattern. A space stands for any white space."""

        def attempt() -> None:
            output = self.run(line)
            for pattern in patterns:
                if not re.search(pattern.replace("NAME", self.name).replace(" ", r"\s+"), output):
                    raise Miss(f"{output}\n`{line}` did not print {pattern!r}")

        eventually(attempt, patience=60)

    def changes(self, line: str, confirmation: str = "") -> None:
        expect(self.run(line).strip(), confirmation.replace("NAME", self.name))

    def fill(self) -> None:
        """Creates the topic, with ten records in its one partition."""
        self.run("console-producer --topic NAME", "".join(f"{number}\n" for number in range(10)))


def topics(tools: Tools) -> None:
    create = "topics --create --topic NAME --partitions 2 --replication-factor 1"
    tools.changes(f"{create} --config retention.ms=60000", "Created topic NAME.")
    tools.prints("topics --list", "(?m)^NAME$")
    tools.changes("topics --alter --topic NAME --partitions 3")
    tools.prints(
        "topics --describe --topic NAME",
        r"Topic: NAME TopicId: \S{22} PartitionCount: 3 ReplicationFactor: 1"
        r" Configs: min.insync.replicas=1,retention.ms=60000\n",
        r"Partition: 2 Leader: (\d) Replicas: \1 Isr: \1 Elr: LastKnownElr:",
    )
    tools.changes("topics --delete --topic NAME")
    tools.prints("topics --list", r"(?ms)\A(?!.*^NAME$)")


def topics_refusals(tools: Tools) -> None:
    create = "topics --create --topic NAME --partitions 2"
    tools.refused(f"{create} --replication-factor 9", "replication factor of 9 cannot be reached")
    tools.refused(f"{create} --config no.such=1", "Unknown topic config name: no.such")
    tools.run(create)
    tools.refused(create, "Topic 'NAME' already exists.")
    tools.refused("topics --alter --topic NAME --partitions 1", "1 would not be an increase")


def configs_of_a_topic(tools: Tools) -> None:
    tools.run("topics --create --topic NAME")
    alter, describe = "configs --topic NAME --alter", "configs --topic NAME --describe"
    done = "Completed updating config for topic NAME."
    tools.changes(f"{alter} --add-config cleanup.policy=[compact,delete],segment.ms=60000", done)
    tools.changes(f"{alter} --delete-config segment.ms", done)
    tools.prints(
        describe,
        r"\ADynamic configs for topic NAME are: cleanup.policy=compact,delete sensitive=false"
        r" synonyms={DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete,"
        r" DEFAULT_CONFIG:log.cleanup.policy=delete}\n\Z",
    )
    tools.prints(f"{describe} --all", " segment.ms=604800000 ", " max.message.bytes=1048588 ")
    tools.refused(f"{alter} --add-config segment.ms=soon", "Not a number of type LONG")


def configs_of_brokers(tools: Tools) -> None:
    everyone, one = "configs --entity-type brokers --entity-default", "configs --broker 1"
    tools.run(f"{everyone} --alter --add-config log.cleaner.backoff.ms=14000")
    tools.run(f"{one} --alter --add-config log.cleaner.backoff.ms=13000")
    tools.prints(f"{everyone} --describe", " log.cleaner.backoff.ms=14000 ")
    tools.prints(
        f"{one} --describe --all",
        " log.cleaner.backoff.ms=13000 sensitive=false"
        " synonyms={DYNAMIC_BROKER_CONFIG:log.cleaner.backoff.ms=13000,"
        " DYNAMIC_DEFAULT_BROKER_CONFIG:log.cleaner.backoff.ms=14000,"
        " DEFAULT_CONFIG:log.cleaner.backoff.ms=15000}",
        " num.partitions=1 ",
    )
    tools.refused(
        f"{one} --alter --add-config node.id=7", "Cannot update these configs dynamically"
    )


def configs_of_groups_and_clients(tools: Tools) -> None:
    tools.run("configs --group NAME --alter --add-config consumer.session.timeout.ms=50000")
    tools.prints("configs --group NAME --describe", " consumer.session.timeout.ms=50000 ")
    tools.run("configs --client NAME --alter --add-config producer_byte_rate=1024")
    quota = "Quota configs for client-id 'NAME' are producer_byte_rate=1024.0"
    tools.prints("configs --entity-type clients --describe", quota)


def consumer_groups(tools: Tools) -> None:
    tools.fill()
    tools.run("console-consumer --topic NAME --group NAME --from-beginning --max-messages 4")
    group = "consumer-groups --group NAME"
    tools.prints("consumer-groups --list --state", "(?m)^NAME Empty")
    tools.prints(f"{group} --describe", "NAME NAME 0 4 10 6 - - -")
    tools.prints(f"{group} --reset-offsets --topic NAME --to-offset 7 --execute", "NAME NAME 0 7")
    tools.prints(f"{group} --describe", "NAME NAME 0 7 10 3 - - -")
    tools.prints(f"{group} --delete-offsets --topic NAME", "NAME 0 Successful")
    deleted = "Deletion of requested consumer groups ('NAME') was successful."
    tools.changes(f"{group} --delete", deleted)
    tools.refused(f"{group} --delete", "GroupIdNotFoundException", status=0)


def consumer_groups_classic_member(tools: Tools) -> None:
    describe_a_live_group(tools, "classic", "range")


def consumer_groups_kip848_member(tools: Tools) -> None:
    describe_a_live_group(tools, "consumer", "uniform")


def describe_a_live_group(tools: Tools, protocol: str, assignor: str) -> None:
    tools.run("topics --create --topic NAME --partitions 2")
    member = "console-consumer --topic NAME --group NAME --consumer-property group.protocol="
    group = "consumer-groups --group NAME"
    with running(tools.command(member + protocol)):
        tools.prints(
            "consumer-groups --list --type --state", f"(?m)^NAME {protocol.title()} Stable"
        )
        tools.prints(f"{group} --describe --state", rf"NAME \S+ \(\d\) {assignor} Stable 1")
        owner = r"/127.0.0.1 console-consumer 2 \S+ NAME:0,1"
        tools.prints(f"{group} --describe --members --verbose", owner)
        tools.refused(f"{group} --delete", "GroupNotEmptyException", status=0)


def get_offsets(tools: Tools) -> None:
    tools.fill()
    for time, offset in {"latest": 10, "earliest": 0, "1": 0}.items():
        tools.prints(f"get-offsets --topic NAME --time {time}", rf"\ANAME:0:{offset}\n\Z")
    tools.prints("get-offsets --topic NAME --time max-timestamp", r"\ANAME:0:\d\n\Z")


def delete_records(tools: Tools) -> None:
    tools.fill()
    file = tools.broker.scratch / "offsets.json"
    partitions = [{"topic": tools.name, "partition": 0, "offset": 6}]
    file.write_text(json.dumps({"version": 1, "partitions": partitions}))
    tools.prints(f"delete-records --offset-json-file {file}", "partition: NAME-0 low_watermark: 6")
    left = tools.run("console-consumer --topic NAME --from-beginning --max-messages 4")
    expect(left.split(), ["6", "7", "8", "9"])


def log_dirs(tools: Tools) -> None:
    tools.fill()
    report = json.loads(tools.run("log-dirs --describe --topic-list NAME").splitlines()[-1])
    folders = [folder for broker in report["brokers"] for folder in broker["logDirs"]]
    expect([folder["error"] for folder in folders], [None] * tools.broker.count)
    segments = list(tools.broker.data_dir.rglob(f"{tools.name}-0/*.log"))
    replica = {"partition": f"{tools.name}-0", "offsetLag": 0, "isFuture": False}
    wanted = [replica | {"size": segment.stat().st_size} for segment in segments]
    expect(len(wanted), min(3, tools.broker.count))
    expect([partition for folder in folders for partition in folder["partitions"]], wanted)


def cluster(tools: Tools) -> None:
    tools.prints("cluster cluster-id", r"\ACluster ID: [\w-]{22}\n\Z")
    ports = [address.split(":")[1] for address in tools.broker.bootstrap.split(",")]
    rows = [f"{node} 127.0.0.1 {port} null unfenced broker" for node, port in enumerate(ports, 1)]
    tools.prints("cluster list-endpoints", *rows)


def features(tools: Tools) -> None:
    # The tools have no name for a level that their own release lacks.
    lowest, level = {
        "3.9": ("UNKNOWN 1", "3.9-IV0"),
        "4.1": ("3.3-IV3", "4.1-IV1"),
        "4.4": ("3.3-IV3", "UNKNOWN 33"),
    }[tools.broker.release]
    lines = [
        f"Feature: metadata.version SupportedMinVersion: {lowest}"
        f" SupportedMaxVersion: {level} FinalizedVersionLevel: {level}",
        "Feature: kraft.version SupportedMinVersion: 0"
        " SupportedMaxVersion: 1 FinalizedVersionLevel: 0",
    ]
    tools.prints("features describe", *lines)
    tools.refused("features upgrade --feature group.version=9", "Invalid update version 9")


def acls(tools: Tools) -> None:
    tools.run("topics --create --topic NAME")
    tools.run("acls --add --allow-principal User:ANONYMOUS --operation Read --topic NAME")
    tools.prints(
        "acls --list --topic NAME",
        "resourceType=TOPIC, name=NAME, patternType=LITERAL",
        r"principal=User:ANONYMOUS, host=\*, operation=READ, permissionType=ALLOW",
    )
    tools.refused("topics --alter --topic NAME --partitions 2", "TopicAuthorizationException")
    tools.run("acls --remove --force --topic NAME")
    tools.prints("acls --list --topic NAME", r"\A\Z")
    tools.run("topics --alter --topic NAME --partitions 2")


def metadata_quorum(tools: Tools) -> None:
    tools.prints(
        "metadata-quorum describe --status",
        r"ClusterId: [\w-]{22} LeaderId: \d+ LeaderEpoch: \d+ HighWatermark: \d+ MaxFollowerLag: 0",
        r'CurrentVoters: \[{"id": \d+',
    )
    tools.prints("metadata-quorum describe --replication", r"(?m)^\d+ \S+ \d+ 0 \d+ \d+ Leader")


def broker_api_versions(tools: Tools) -> None:
    tools.prints(
        "broker-api-versions",
        r"127.0.0.1:\d+ \(id: 1 rack: null isFenced: false\) -> \(",
        r"Produce\(0\): 0 to 13 \[usable: 13\]",
        r"Fetch\(1\): 4 to 18 \[usable: 18\]",
        r"ConsumerGroupHeartbeat\(68\): 0 to 1 \[usable: 1\]",
    )
