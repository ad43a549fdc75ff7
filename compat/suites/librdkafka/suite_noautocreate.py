"""librdkafka's own tests for a broker that creates no topic unasked."""

from suites.librdkafka import runner

SETTINGS = runner.SETTINGS | {"auto.create.topics.enable": "false"}
AT_ONCE = 4

install = runner.install
outside_tests = runner.Mode(scenario="noautocreate").tests
