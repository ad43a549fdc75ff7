"""Generates settings around the edges of the rules in Kafka's `KafkaConfig`.

Each starts from a node that Kafka accepts, and names all that Ottla would otherwise fill in. None
has what only Ottla lacks, such as Kerberos. No number here says what Kafka's verdict must be.
"""

from random import Random

from suites.settings.verdicts import Properties

PLAIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="secret";'
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
ASSIGNOR = "org.apache.kafka.coordinator.group.assignor.RangeAssignor"
# A value that removes the property.
UNSET = "(unset)"

# Properties that constrain each other, with the values to draw from, separated by bars.
Family = dict[str, str]


def node(port: int = 9092) -> Properties:
    """Returns the settings of a broker that is its own controller, on this port and the next."""
    return {
        "node.id": "1",
        "process.roles": "broker,controller",
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{port + 1}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@127.0.0.1:{port + 1}",
        "offsets.topic.replication.factor": "1",
        "transaction.state.log.replication.factor": "1",
    }


def bounded(group: str, name: str, values: str) -> Family:
    return {f"group.{group}.{bound}{name}": values for bound in ("", "min.", "max.")}


def timers(group: str) -> Family:
    heartbeat = bounded(group, "heartbeat.interval.ms", "1|200|4999|5000|15000|15001|45000")
    return heartbeat | bounded(group, "session.timeout.ms", "1|5000|5001|44999|45000|60000|60001")


GROUPS = ["consumer", "share", "streams"]
ASSIGNMENT_INTERVALS = [
    bounded(it, "assignment.interval.ms", "0|999|1000|1001|15001") for it in GROUPS
]
CLEANER = {
    "log.cleaner.threads": "0|1|2|3|127|128",
    "log.cleaner.dedupe.buffer.size": "-1|1048576|1048577|2097152|2097154",
}
DURATIONS = {
    "log.retention.ms": "-2|-1|0|1",
    "log.retention.minutes": "-1|0|1",
    "log.retention.hours": "-1|0|1",
    "log.roll.ms": "-1|0|1",
    "log.roll.jitter.ms": "-1|0",
}
LIMITS_PER_ADDRESS = {
    "max.connections.per.ip": "0|1",
    "max.connections.per.ip.overrides": "|localhost|localhost:1|127.0.0.1:5, ::1 : 0|127.0.0.1:1,|"
    "localhost:many|127.0.0.0/8:1|localhost:|127.0.0.1:1,,::1:2|127.0.0.1:2147483648",
}
FAMILIES: list[Family] = [
    *map(timers, GROUPS),
    *ASSIGNMENT_INTERVALS,
    CLEANER,
    DURATIONS,
    LIMITS_PER_ADDRESS,
    bounded("share", "record.lock.duration.ms", "1000|14999|15000|30000|60000|60001"),
    bounded("share", "delivery.count.limit", "2|3|5|6|10"),
    bounded("share", "partition.max.record.locks", "100|101|2000|2001|4000|4001"),
    {"group.share.max.size": "1|200|201", "group.share.max.share.sessions": "199|200|201"},
    {"group.share.assignors": f"|simple|simple,simple|range|{ASSIGNOR}"},
    {"group.consumer.assignors": f"range|uniform,range|range,range|range,{ASSIGNOR}|sticky"},
    {"group.streams.assignors": "|sticky|sticky,sticky|range"},
    {"group.streams.rack.aware.assignment.tags": "|zone|zone,rack|zone, zone"},
    {f"group.streams.{it}.standby.replicas": "0|2|3" for it in ("num", "max")},
    {f"group.streams.{it}.warmup.replicas": "0|1|2|20|21" for it in ("num", "max")},
    {f"group.streams.{it}task.offset.interval.ms": "1|15000|60000|60001" for it in ("", "min.")},
    {"group.coordinator.rebalance.protocols": "|classic|consumer|consumer,classic|CLASSIC|share"},
    {"share.coordinator.snapshot.update.records.per.snapshot": "0|500|501"},
    {f"{it}.topic.compression.codec": "-1|0|4|5" for it in ("offsets", "share.coordinator.state")},
    {
        "replica.fetch.wait.max.ms": "0|499|30000|30001",
        "replica.socket.timeout.ms": "499|500|30001",
        "replica.lag.time.max.ms": "499|500|30001",
    },
    {
        "queued.max.request.bytes": "-1|0|1024|104857599|104857600",
        "socket.request.max.bytes": "1024|1025|104857601",
    },
    {
        "connections.max.idle.ms": "-1|0|100|101",
        "connection.failed.authentication.delay.ms": "0|100|600000",
    },
    {"broker.heartbeat.interval.ms": "1000|9000", "broker.session.timeout.ms": "1000|18000"},
    {"log.dirs": "|/a|/a,/b", "log.dir": "|/b"},
    {
        "node.id": "-1|0|1|2",
        "broker.id": "-1|1|2",
        "process.roles": "broker|controller,broker|broker,broker|broker,voter",
        "controller.quorum.voters": "1@localhost:9093|2@localhost:9093|2@[::1]:9093|localhost:9093|"
        "1@localhost|x@localhost:9093|1@localhost:x|1@localhost:9093,2@localhost:9094",
        "controller.quorum.bootstrap.servers": "localhost:9093|localhost|a:1,b:2|:9093",
        "controller.quorum.auto.join.enable": "true|false",
    },
    {
        "inter.broker.protocol.version": "2.8|3.3|3.9",
        "control.plane.listener.name": "PLAINTEXT",
        "zookeeper.metadata.migration.enable": "true|false",
    },
]
# Each of these is also tried on a running broker.
DYNAMIC_FAMILIES: list[Family] = [
    *ASSIGNMENT_INTERVALS,
    CLEANER,
    DURATIONS,
    LIMITS_PER_ADDRESS,
    {f"log.cleaner.{it}.compaction.lag.ms": "1|2" for it in ("min", "max")},
    {f"log.{it}retention.ms": "-2|-1|1|2" for it in ("", "local.")},
    {f"log.{it}retention.bytes": "-2|-1|0|2" for it in ("", "local.")},
    {"log.flush.interval.ms": "-1|0"},
    {"num.io.threads": "3|4|16|17"},
    {"num.network.threads": "1|6|7"},
    {"num.replica.fetchers": "0|2|3"},
    {"remote.log.reader.threads": "4|5|20|21"},
    {"remote.log.manager.copier.thread.pool.size": "4|5|20|21"},
    {"remote.log.manager.expiration.thread.pool.size": "4|5|20|21"},
    {"cordoned.log.dirs": "|*,/a"},
]
LISTENER_PROPERTIES: Family = {
    "inter.broker.listener.name": f"{UNSET}|PLAINTEXT|INSIDE|inside|OUTSIDE|CONTROLLER",
    "security.inter.broker.protocol": "PLAINTEXT|SASL_PLAINTEXT|SSL",
    "sasl.mechanism.inter.broker.protocol": f"{UNSET}|PLAIN|SCRAM-SHA-256|plain",
    "listener.name.inside.sasl.enabled.mechanisms": "PLAIN|SCRAM-SHA-256",
    "listener.security.protocol.map": f"{UNSET}|PLAINTEXT:PLAINTEXT",
    "controller.listener.names": "|controller|CONTROLLER,OTHER|CONTROLLER,|PLAINTEXT|OTHER",
    "early.start.listeners": "|CONTROLLER|controller|INSIDE,CONTROLLER|OTHER",
    "advertised.listeners": f"{UNSET}|PLAINTEXT://0.0.0.0:1|OTHER://a:1|CONTROLLER://a:1|INSIDE://a:1",
}


def combination(random: Random) -> Properties:
    has_listeners = random.random() < 0.4
    properties = node() | (listeners(random) if has_listeners else {})
    for family in random.sample(FAMILIES, random.choice([0, 0, 1] if has_listeners else [1, 1, 2])):
        properties |= draw(random, family)
    return {name: value for name, value in properties.items() if value != UNSET}


def draw(random: Random, family: Family, at_most: int = 3) -> Properties:
    names = random.sample(list(family), random.randint(1, min(at_most, len(family))))
    return {name: random.choice(family[name].split("|")) for name in names}


def listeners(random: Random) -> Properties:
    """Returns listeners that fit together, with up to three mistakes or harmless changes."""
    names = random.sample(
        ["PLAINTEXT", "SASL_PLAINTEXT", "INSIDE", "OUTSIDE"], random.randint(1, 3)
    )
    either = ["PLAINTEXT", "SASL_PLAINTEXT"]
    protocols = {name: name if name in either else random.choice(either) for name in names}
    is_controller = random.random() < 0.8
    bound = names + ["CONTROLLER"] * (is_controller != (random.random() < 0.1))
    hosts = ["", "127.0.0.1", "localhost", "0.0.0.0"]
    ports = [9092 + index * (random.random() < 0.97) for index in range(len(bound))]
    mappings = [f"{name}:{protocol}" for name, protocol in protocols.items()]
    mappings += ["CONTROLLER:PLAINTEXT"]
    if random.random() < 0.15:
        mappings += [random.choice(["OTHER:ssl", "OTHER:TLS", "OTHER", "controller:PLAINTEXT", ""])]
    properties = {
        "process.roles": "broker,controller" if is_controller else "broker",
        "controller.quorum.voters": f"{1 if is_controller else 2}@localhost:9099",
        "listeners": ",".join(f"{n}://{random.choice(hosts)}:{p}" for n, p in zip(bound, ports)),
        "advertised.listeners": ",".join(f"{name}://kafka:9092" for name in names),
        "listener.security.protocol.map": ",".join(mappings),
        "inter.broker.listener.name": names[0],
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
    }
    for name in [*bound, "CONTROLLER"]:
        properties[f"listener.name.{name.lower()}.plain.sasl.jaas.config"] = PLAIN
        properties[f"listener.name.{name.lower()}.scram-sha-256.sasl.jaas.config"] = SCRAM
    return properties | (draw(random, LISTENER_PROPERTIES) if random.random() < 0.7 else {})
