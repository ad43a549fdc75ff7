"""`kafka-transactions` on a transaction that a Java producer has left open."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness.broker import Broker
from harness.checks import Check, expect, run
from harness.peers import install_kafka, java_peer
from suites.kafka_tools.suite import Tools

POM = Path(__file__).with_name("pom.xml")
AT_ONCE = 3


def install() -> None:
    install_kafka()
    java_peer(POM)


def checks(broker: Broker) -> Iterator[Check]:
    for check in (list_and_describe, abort, force_terminate):
        name = check.__name__.replace("_", "-")
        yield Check(name, partial(with_open_transaction, check, Tools(broker, name)))


def with_open_transaction(check: Callable[[Tools], None], tools: Tools) -> None:
    """The topic holds a committed record, its marker, an uncommitted record and a plain one."""
    run([*java_peer(POM), "OpenTransaction", tools.broker.bootstrap, tools.name])
    tools.run("console-producer --topic NAME", "plain\n")
    check(tools)


def list_and_describe(tools: Tools) -> None:
    tools.prints("transactions list", r"NAME \d+ \d+ Ongoing")
    tools.prints(
        "transactions list --transactional-id-pattern list-.*", r"State NAME \d+ \d+ Ongoing $"
    )
    tools.prints(
        "transactions describe --transactional-id NAME",
        r"\d+ NAME \d+ 1 Ongoing 900000 \d+ \d+ NAME-0",
    )
    tools.prints("transactions describe-producers --topic NAME --partition 0", r"\d+ 1 0 0 \d+ 2 ")
    # The coordinator knows of it, so it does not hang.
    tools.prints(
        "transactions find-hanging --topic NAME --max-transaction-timeout 0", r"Duration\(min\) $"
    )


def abort(tools: Tools) -> None:
    tools.changes("transactions abort --topic NAME --partition 0 --start-offset 2")
    expect_open_record_gone(tools)


def force_terminate(tools: Tools) -> None:
    tools.changes("transactions forceTerminateTransaction --transactionalId NAME")
    tools.prints("transactions describe --transactional-id NAME", r"NAME \d+ 3 Empty")
    expect_open_record_gone(tools)


def expect_open_record_gone(tools: Tools) -> None:
    options = "--from-beginning --isolation-level read_committed --max-messages 2"
    expect(tools.run(f"console-consumer --topic NAME {options}").split(), ["committed", "plain"])
