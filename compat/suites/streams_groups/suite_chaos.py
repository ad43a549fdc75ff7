"""Two instances of a Streams application count words under exactly_once_v2, through --chaos."""

from collections.abc import Iterator
from functools import partial

from harness.broker import Broker, ottla_binary
from harness.checks import PATIENCE_SECONDS, Check, eventually, expect, run
from suites.streams_groups import suite

RELEASE = suite.RELEASE
SETTINGS = suite.SETTINGS
CHAOS_SEED = 7
ROUNDS = 3


def install() -> None:
    suite.install()


def checks(broker: Broker) -> Iterator[Check]:
    yield Check("exact counts while an instance joins and leaves", partial(count, broker))


def count(broker: Broker) -> None:
    words = suite.Application(broker, "words")
    words.create_topics()

    def count_more() -> None:
        for _ in range(ROUNDS):
            words.send(suite.LINES)
        words.expect_counts()

    with words.instance("ann") as ann:
        count_more()
        with words.instance("bob") as bob:
            eventually(partial(suite.expect_endpoints, bob, {"ann": 3, "bob": 3}))
            count_more()
            bob.communicate(timeout=PATIENCE_SECONDS)
        eventually(partial(expect_takeover, broker, ann))
        count_more()
    if broker.url:
        expect([found for found in broker.findings() if found.get("group") == "words"], [])


def expect_takeover(broker: Broker, survivor: suite.Instance) -> None:
    """A failed leave is not retried, and each move of the coordinator restarts the session."""
    if broker.url:
        run([ottla_binary(), "expire", "group", "words", f"--url={broker.url}"])
    suite.expect_endpoints(survivor, {"ann": 6})
