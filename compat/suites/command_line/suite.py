"""Ottla's client commands print what Kafka's tools print, and exit as they do."""

import os
import pty
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from harness.broker import AUTHORIZER, Broker
from harness.checks import Check, eventually, expect, expect_in, run, running
from harness.peers import KAFKA, RELEASES, install_kafka, kafka_tool
from suites.command_line.acls import acl_changes, acl_listings, acl_refusals
from suites.command_line.sides import Sides, binary, jvm

install = install_kafka

SETTINGS = AUTHORIZER | {"super.users": "User:ANONYMOUS"}
READ = "console-consumer --from-beginning --timeout-ms 30000"
SERIALIZATION = "org.apache.kafka.common.serialization"


def checks(broker: Broker) -> Iterator[Check]:
    def check(name: str, *parts: Callable[[Sides], None]) -> Check:
        return Check(name, partial(in_one_jvm, broker, parts))

    yield check("topics", topic_changes, topic_listings, topic_refusals, probes)
    yield check("configs", resource_configs, quota_configs)
    yield check("users", user_configs)
    yield check("acls", acl_changes, acl_listings, acl_refusals)
    yield check("records", produced_lines, produced_keys, printed_records, commits)
    yield check("groups", idle_groups, resets)
    yield check("members", classic_members, modern_members, mixed_members)
    yield Check("terminal", partial(terminal, broker))


def in_one_jvm(broker: Broker, parts: Iterable[Callable[[Sides], None]]) -> None:
    with jvm(broker.scratch) as process:
        for part in parts:
            part(Sides(broker, process, part.__name__.replace("_", "-")))


def topic_changes(sides: Sides) -> None:
    create = "topics --create --topic TWIN --replica-assignment 1,1"
    sides.twins(
        f"{create} --config retention.ms=5 --config cleanup.policy=compact,delete", "Created"
    )
    sides.left_alike("topics --describe --topic TWIN", "retention.ms=5")
    sides.twins(create, "already exists", status=1)
    sides.twins(f"{create} --if-not-exists", "^$")
    sides.twins("topics --alter --topic TWIN --partitions 3 --replica-assignment 1,1,1", "^$")
    sides.left_alike("topics --describe --topic TWIN", "PartitionCount: 3")
    sides.twins("topics --alter --topic TWIN --partitions 2", "partition", status=1)
    sides.twins(
        "topics -create -topic TWIN_x --partitions=2 --replication-factor 1 stray", "WARNING"
    )
    sides.left_alike("topics --list --topic TWIN_x", "TWIN_x")
    sides.twins("topics --delete --topic TWIN.*", "^$")
    sides.same("topics --list --topic NAME.*", "^\n$")


def topic_listings(sides: Sides) -> None:
    for index, name in enumerate(["orders", "payments", "audit", "z", "events"]):
        overrides = "--config segment.ms=600000 --config max.message.bytes=9000" * (index % 2)
        sides.given(f"topics --create --topic NAME-{name} --partitions {index + 1} {overrides}")
    sides.same("topics --list", "NAME-events")
    sides.same("topics --list --exclude-internal --topic 'NAME-z, NAME-a.*'", "audit\nNAME-z")
    sides.same("topics --describe --topic NAME.*", "PartitionCount: 5")
    sides.same("topics --describe --topic NAME.* --partition-size-limit-per-response 2", "Elr")
    sides.same("topics --describe --topic NAME.* --topics-with-overrides", "segment.ms")
    for health in ["under-replicated", "unavailable", "under-min-isr"]:
        sides.same(f"topics --describe --{health}-partitions", "^$")
    sides.given("topics --create --topic NAME-single --replication-factor 1")
    sides.same("topics --describe --topic NAME-single --at-min-isr-partitions", "^\tTopic")
    topic_id = sides.kafka("topics --describe --topic NAME-z")[1].split()[3]
    sides.same(f"topics --describe --topic-id {topic_id}", "NAME-z")


def topic_refusals(sides: Sides) -> None:
    create = "topics --create --topic NAME"
    for line in [
        f"{create} --partitions 0",
        f"{create} --replication-factor -1",
        f"{create} --replication-factor 9",
        f"{create} --replica-assignment 1:1",
        f"{create} --replica-assignment 1,1:2",
        f"{create} --replica-assignment x",
        f"{create} --config retention.ms",
        f"{create} --config retention.ms=soon",
        f"{create} --config nonsense=1",
        "topics --create --topic 'a b'",
        "topics --describe --topic NAME",
        "topics --describe --topic-id AAAAAAAAAAAAAAAAAAAAAg",
        "topics --delete --topic NAME",
        "topics --alter --topic NAME --partitions 2",
        "topics --list --topic '('",
    ]:
        sides.same(line, "^Error while executing topic command", status=1)
    for misuse in [
        "",
        "--list --describe",
        "--create",
        "--list --partitions 1",
        "--list --nonsense",
    ]:
        sides.same(f"topics {misuse}", "^$", status=1)
    sides.same("topics --delete --topic NAME --if-exists", "^$")
    sides.same("topics --version", "^4.1.2")


def probes(sides: Sides) -> None:
    # This command knows the APIs of the newest release, so that it can name all that Ottla serves.
    line = "broker-api-versions"
    theirs = run([KAFKA, "--version", RELEASES[0], "tool", *sides.words(line)])
    ordered = sides.broker.count == 1
    sides.compare(line, (0, theirs), sides.ottla(line), r"Produce\(0\)", 0, ordered)
    sides.same("cluster cluster-id", "^Cluster ID")


def resource_configs(sides: Sides) -> None:
    sides.twins("topics --create --topic TWIN")
    sides.left_alike("topics --list --topic TWIN", "TWIN")
    added = "--add-config 'cleanup.policy=[compact,delete], retention.ms = 7000,segment.ms=90000'"
    sides.twins(f"configs --alter --entity-type topics --entity-name TWIN {added}", "Completed")
    sides.left_alike("configs --describe --topic TWIN", "segment.ms=90000")
    file = sides.broker.scratch / "added.properties"
    file.write_text("# a comment\nflush.ms: 5\n")
    sides.twins(f"configs --alter --topic TWIN --add-config-file {file} --delete-config segment.ms")
    sides.left_alike("configs --describe --topic TWIN", "flush.ms=5")
    sides.same("configs --describe --topic NAME-o --all", "DEFAULT_CONFIG")
    sides.same("configs --describe --entity-type topics", "NAME-o")
    for entity, config in [
        ("--broker 1", "log.cleaner.threads=2"),
        ("--entity-type brokers --entity-default", "log.retention.ms=99000000"),
        ("--group NAME", "consumer.session.timeout.ms=50000"),
        ("--client-metrics NAME", "interval.ms=2000"),
    ]:
        sides.same(f"configs --alter {entity} --add-config {config}", "Completed")
        sides.same(f"configs --describe {entity}", config)
    sides.same("configs --describe --broker 1 --all", "sensitive=true")
    for kind in ["brokers", "client-metrics"]:
        sides.same(f"configs --describe --entity-type {kind}", "Dynamic configs")
    sides.same("configs --describe --entity-type groups", "NAME", ordered=False)
    sides.same("configs --describe --broker-logger 1", "root=")
    for entity in ["--topic absent", "--broker 77", "--group absent"]:
        sides.same(f"configs --describe {entity}", "doesn't exist")
    for change in [
        "--add-config retention.ms=x",
        "--add-config a",
        "--delete-config segment.ms",
        "",
    ]:
        sides.same(f"configs --alter --topic NAME-o {change}", "^$", status=1)
    sides.same("configs --alter --topic absent --add-config retention.ms=1", "^$", status=1)


def quota_configs(sides: Sides) -> None:
    rates = "producer_byte_rate=1024,consumer_byte_rate=20971520,request_percentage=12.5"
    for entity in [
        "--user-defaults",
        "--client app",
        "--entity-type users --entity-default --entity-type clients --entity-name app",
    ]:
        sides.same(f"configs --alter {entity} --add-config {rates}", "Completed")
        sides.same(f"configs --describe {entity}", "2.097152E7")
    sides.same("configs --describe --entity-type clients", "client-id 'app'")
    sides.same("configs --alter --ip 127.0.0.9 --add-config connection_creation_rate=50", "ip")
    sides.same("configs --describe --entity-type ips", "=50.0")
    sides.twins(f"configs --alter --client TWIN --add-config {rates}")
    sides.left_alike("configs --describe --client TWIN", "request_percentage")
    sides.twins("configs --alter --client TWIN --delete-config request_percentage", "Completed")
    sides.left_alike("configs --describe --client TWIN", r"are \w+_rate=\S+, \w+_rate=\S+\n")
    for change in ["--add-config nonsense=1", "--add-config producer_byte_rate=x"]:
        sides.same(f"configs --alter --client app {change}", "^$", status=1)
    # This one would throttle the other checks.
    keys = "producer_byte_rate,consumer_byte_rate,request_percentage"
    expect(sides.kafka(f"configs --alter --user-defaults --delete-config {keys}")[0], 0)


def user_configs(sides: Sides) -> None:
    for user in ["ann", "bob"]:
        sides.same(f"configs --alter --user {user} --add-config producer_byte_rate=1", "Completed")
    for scram in ["SCRAM-SHA-256=[password=x]", "SCRAM-SHA-512=[iterations=5000,password=x]"]:
        sides.same(f"configs --alter --user bob --add-config {scram}", "Completed")
    sides.same("configs --describe --user ann", "^Quota.*\n$")
    sides.same("configs --describe --entity-type users", "SCRAM-SHA-512=iterations=5000")


def produced_lines(sides: Sides) -> None:
    sides.twins("topics --create --topic TWIN --partitions 1")
    write = "console-producer --topic TWIN"
    parsed = f"{write} --property parse.key=true --property parse.headers=true"
    sides.twins(write, stdin="plain\n\nZoë\r\nmac\rlast")
    sides.twins(f"{parsed} --property null.marker=N", stdin="a:1,a:N,b:\tk\tv\tw\nN\tN\tN\n")
    sides.twins(f"{parsed} --property ignore.error=true", stdin="bare\nh\tvalue\n")
    sides.twins(parsed, status=1, stdin="h:1\tk\tbefore\nbad\nh:1\tk\tafter\n")
    for codec in ["", "snappy", "lz4", "zstd"]:
        sides.twins(f"{write} --compression-codec {codec} --sync", stdin=f"in {codec}\n")
    fields = "--property print.key=true --property print.headers=true --property print.offset=true"
    sides.left_alike(f"{READ} --topic TWIN --max-messages 14 {fields}", "13.*in zstd")
    sides.same(f"{READ} --topic NAME-k --max-messages 14 {fields}", "13.*in zstd")


def produced_keys(sides: Sides) -> None:
    sides.twins("topics --create --topic TWIN --partitions 7")
    lines = "".join(f"{'kü' * (n % 5)}{n * 37}={n}\n" for n in range(200)) + "=empty\n"
    keyed = "--property parse.key=true --property key.separator=="
    sides.twins(f"console-producer --topic TWIN {keyed}", stdin=lines)
    read = f"{READ} --topic TWIN --max-messages 201 --property print.partition=true"
    sides.left_alike(read, "Partition:6", ordered=False)


def printed_records(sides: Sides) -> None:
    sides.given("topics --create --topic NAME --partitions 1")
    sides.given(
        "console-producer --topic NAME --json",
        '{"key_base64":"AAAAAAAAAQA=","value_base64":"/wAb","timestamp":1700000000000}\n'
        '{"key":"12345678","value":null,"headers":[{"key":"h","value":null},{"key":"h","value":1}]}\n'
        '{"key":"short","value":"c"}\n',
    )
    read = f"{READ} --topic NAME --max-messages 3"
    fields = ["timestamp", "partition", "offset", "delivery", "epoch", "headers", "key"]
    every = " ".join(f"--property print.{field}=true" for field in fields)
    sides.same(f"{read} {every}", "CreateTime:1700000000000")
    separators = "--property key.separator=' | ' --property line.separator=';'"
    separators += " --property headers.separator=+ --property null.literal=nil"
    sides.same(f"{read} {every} {separators} --property print.value=false", r"h:nil\+h:1")
    longs = f"--property print.key=true --key-deserializer {SERIALIZATION}.LongDeserializer"
    sides.same(f"{read} {longs}", "^256", status=1)
    sides.same(f"{read} {longs} --skip-message-on-error", "^256")
    sides.same(f"{read} --value-deserializer {SERIALIZATION}.StringDeserializer", "\ufffd")
    sides.same(f"{READ} --include 'NAME|other' --max-messages 3", "c\n$")
    sides.same("console-consumer --topic NAME --partition 0 --offset 2 --max-messages 1", "^c\n$")
    sides.same("console-consumer --topic NAME --timeout-ms 1000", "^$")
    for misuse in ["", "--topic NAME --offset 1", "--topic NAME --partition 0 --group g"]:
        sides.same(f"console-consumer {misuse}", "^$", status=1)


def commits(sides: Sides) -> None:
    sides.given("topics --create --topic NAME --partitions 1")
    sides.given("console-producer --topic NAME", "a\nb\nc\nd\ne\n")
    sides.twins(f"{READ} --topic NAME --group TWIN --max-messages 2", "^a\nb\n$")
    sides.left_alike("consumer-groups --describe --group TWIN", r" 2 +5 +3 ")
    modern = "--consumer-property group.protocol=consumer"
    sides.twins(f"{READ} --topic NAME --group TWIN --max-messages 3 {modern}", "^c\nd\ne\n$")
    sides.left_alike("consumer-groups --describe --group TWIN --verbose", r" 0 +5 +5 +0 ")


def fill(sides: Sides, *groups: str) -> None:
    """Makes two topics with records of known times, and groups that are at their start."""
    for topic in ["NAME-a", "NAME-b"]:
        sides.given(f"topics --create --topic {topic} --partitions 3")
        lines = [
            f'{{"partition":{n % 2},"timestamp":{1_700_000_000 + n}000,"value":0}}'
            for n in range(9)
        ]
        sides.given(f"console-producer --topic {topic} --json", "\n".join(lines))
    sides.same("topics --describe --topic NAME-.*", "(?s)(PartitionCount: 3.*){2}")
    for group in groups:
        reset = "--reset-offsets --to-earliest --topic NAME-a --topic NAME-b --execute"
        sides.same(f"consumer-groups --group {group} {reset}", "NAME-b +2 +0")


def idle_groups(sides: Sides) -> None:
    fill(sides, "NAME-k", "NAME-o", "NAME-with-quite-a-long-name")
    for view in [
        "",
        "--verbose",
        "--members",
        "--members --verbose",
        "--state",
        "--state --verbose",
    ]:
        sides.same(f"consumer-groups --describe --all-groups {view}", "GROUP")
    for view in ["", "--state", "--type", "--state empty,stable --type classic"]:
        sides.same(f"consumer-groups --list {view}", "NAME-k")
    sides.same("consumer-groups --list --state dead", r"^GROUP +STATE +\n$")
    sides.same("consumer-groups --describe --group absent", "not found")
    sides.same("consumer-groups --delete --group absent", "does not exist")
    sides.same("consumer-groups --delete-offsets --group absent --topic NAME-a", "does not exist")
    deletion = "consumer-groups --delete-offsets --group TWIN"
    sides.twins(f"{deletion} --topic NAME-a --topic NAME-b:0,2 --topic absent", "Successful")
    sides.twins(f"{deletion} --topic NAME-b:9", "partition-level")
    sides.left_alike("consumer-groups --describe --group TWIN", r"ID\nTWIN +NAME-b +1 .*\n$")
    sides.twins("consumer-groups --delete --group TWIN --group absent", "successfully: 'TWIN'")
    for pattern in ["a.*", "(a", "[a"]:
        sides.same(f"consumer-groups --validate-regex '{pattern}'", "valid")
    for misuse in ["", "--describe", "--list --state odd", "--describe --group g --state stable"]:
        sides.same(f"consumer-groups {misuse}", "^$", status=1)


def resets(sides: Sides) -> None:
    fill(sides, "NAME", "NAME-k", "NAME-o")
    reset = "consumer-groups --reset-offsets --group NAME"
    for target in [
        "--to-latest",
        "--to-current --dry-run",
        "--to-offset 4",
        "--shift-by 2",
        "--shift-by -2",
    ]:
        sides.same(f"{reset} --all-topics {target}", "NEW-OFFSET")
    for target in [
        "--by-duration P1DT2H",
        "--to-datetime 2023-11-14T22:13:23.000",
        "--to-datetime 2023-11-14T23:13:28.000+01:00",
    ]:
        # The order of Kafka's warnings about empty partitions differs from one JVM to the next.
        sides.same(f"{reset} --all-topics {target}", "is empty", ordered=False)
    sides.same(f"{reset} --topic NAME-a:0,1 --to-latest --export", "NAME-a,0,5")
    sides.same(f"{reset} --group NAME-k --all-topics --to-latest --export", "NAME-k,NAME-a,0,5")
    sides.same(f"{reset} --topic absent --to-latest", "does not host")
    for misuse in ["--to-latest", "--all-topics", "--all-topics --to-latest --to-earliest"]:
        sides.same(f"{reset} {misuse}", "^$", status=1)
    plan = sides.broker.scratch / "plan.csv"
    plan.write_text(f"{sides.name}-a,0,3\n{sides.name}-b,1,99\n")
    sides.twins(f"consumer-groups --reset-offsets --group TWIN --from-file {plan} --execute")
    sides.left_alike("consumer-groups --describe --group TWIN", "NAME-a +0 +3 ")


def classic_members(sides: Sides) -> None:
    live_group(sides, "group.protocol=classic")


def modern_members(sides: Sides) -> None:
    live_group(sides, "group.protocol=consumer")


def live_group(sides: Sides, protocol: str) -> None:
    fill(sides)
    line = f"console-consumer --include NAME-. --group NAME --consumer-property {protocol}"
    line += (
        " --consumer-property group.instance.id=one --consumer-property auto.commit.interval.ms=100"
    )
    with running(sides.link(line), stdout=subprocess.DEVNULL):
        describe = "consumer-groups --describe --group NAME"
        sides.same(f"{describe} --members --verbose", "NAME-a:0,1,2;NAME-b:0,1,2")
        sides.same(f"{describe} --members", "GROUP-INSTANCE-ID")
        sides.same(f"{describe} --verbose", "5 +5 +0 +.*console-consumer")
        sides.same(f"{describe} --state --verbose", "Stable")
        sides.same("consumer-groups --list --type --state", "NAME +C[a-z]+ +Stable")
        sides.same("consumer-groups --delete --group NAME", "not empty")
        sides.same("consumer-groups --delete-offsets --group NAME --topic NAME-a", "subscribed")
        sides.same(
            "consumer-groups --reset-offsets --group NAME --all-topics --to-latest", "Stable"
        )


def mixed_members(sides: Sides) -> None:
    """Ottla's consumer leads a group that Kafka's is in, and the other way round."""
    fill(sides)
    line = "console-consumer --include NAME-. --group NAME"
    line += " --consumer-property heartbeat.interval.ms=200"
    ours = partial(running, sides.link(line), stdout=subprocess.DEVNULL)

    def assigned(*wanted: str) -> None:
        table = sides.kafka("consumer-groups --describe --group NAME --members --verbose")[1]
        expect(sorted(re.findall(r"-a:([\d,]+);", table)), list(wanted))

    with ours() as first:
        eventually(partial(assigned, "0,1,2"))
        with running(kafka_tool(*sides.words(line)), stdout=subprocess.DEVNULL):
            eventually(partial(assigned, "0,1", "2"))
            first.terminate()
            expect(first.wait(), 143)
            eventually(partial(assigned, "0,1,2"))
            with ours():
                eventually(partial(assigned, "0,1", "2"))


def terminal(broker: Broker) -> None:
    """Where the commands go beyond Kafka's: a terminal gets progress, and no record's escapes."""

    def shown(line: str) -> str:
        screen, device = pty.openpty()
        env = {"OTTLA": str(binary()), "OTTLA_BOOTSTRAP": broker.bootstrap, "TERM": "xterm"}
        streams = {"stdin": device, "stdout": device, "stderr": device}
        with running(["sh", "-c", line], env, cwd=broker.scratch, **streams) as process:
            os.close(device)
            output = b""
            with suppress(OSError):
                while chunk := os.read(screen, 4096):
                    output += chunk
            os.close(screen)
            expect(process.wait(), 0)
        return output.decode()

    (broker.scratch / "escapes").write_text("\x1b[2J\x9b\n")
    expect_in("7 B read", shown('"$OTTLA" produce --topic terminal < escapes'))
    consume = '"$OTTLA" consume --topic terminal --from-beginning --max-messages 1'
    expect_in("\\u001b[2J\\u009b\r\n", shown(consume))
    expect_in('"value":"\\u001b[2J\\u009b"', shown(f"{consume} --json"))
    expect_in("1 records", shown(f"{consume} > saved"))
    expect((broker.scratch / "saved").read_text(), "\x1b[2J\x9b\n")
