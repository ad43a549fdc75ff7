"""librdkafka's own tests of re-authentication with OAUTHBEARER's unsecured tokens."""

from harness import sasl
from suites.librdkafka import runner

LISTENER = sasl.LISTENER
# Some tokens last half of this, and the client renews them only in their last fifth.
SETTINGS = runner.SETTINGS | sasl.SETTINGS | {"connections.max.reauth.ms": "30000"}

install = runner.install
outside_tests = runner.Mode(
    names=r"0142/(?!.*share).*oauth.*",
    client=f"""security.protocol={LISTENER}
sasl.mechanism=OAUTHBEARER
enable.sasl.oauthbearer.unsecure.jwt=true
sasl.oauthbearer.config=principal={sasl.USER}
""",
).tests
