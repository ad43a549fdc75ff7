"""franz-go's own tests of SCRAM and OAUTHBEARER."""

from collections.abc import Iterator
from functools import partial

from harness import sasl
from harness.broker import Broker
from harness.checks import Check, eventually, expect_in, run
from harness.peers import install_kafka, kafka_tool
from suites.franz_go import suite

LISTENER = sasl.LISTENER
SETTINGS = sasl.SETTINGS
# This one also passes with no broker, so no list names it, and it runs beside another.
BAD_CREDENTIALS = "TestSCRAMAuthBadCredentials"


def install() -> None:
    install_kafka()
    suite.install()


def outside_tests(broker: Broker, limit: float) -> Iterator[Check]:
    yield Check("TestSCRAMAuth", partial(scram, broker, limit))
    env = {"KGO_TEST_OAUTH_SEEDS": broker.bootstrap}
    yield Check("TestOAuthAuth", partial(suite.run_test, "TestOAuthAuth", broker, limit, env))


def scram(broker: Broker, limit: float) -> None:
    properties = broker.scratch / "tool.properties"
    properties.write_text(sasl.TOOL_PROPERTIES)
    configs = kafka_tool("kafka-configs", "--bootstrap-server", broker.bootstrap)
    configs = [*configs, "--command-config", properties, "--user", sasl.USER]
    credential = f"SCRAM-SHA-256=[password={sasl.PASSWORD}]"
    run([*configs, "--alter", "--add-config", credential], timeout=limit)
    eventually(lambda: expect_in("SCRAM-SHA-256", run([*configs, "--describe"])))
    env = {
        "KGO_TEST_SCRAM_SEEDS": broker.bootstrap,
        "KGO_TEST_SCRAM": f"{sasl.USER}:{sasl.PASSWORD}",
    }
    for name in ("TestSCRAMAuth", BAD_CREDENTIALS):
        suite.run_test(name, broker, limit, env)
