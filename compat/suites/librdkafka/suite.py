"""librdkafka's own tests."""

from suites.librdkafka import runner

SETTINGS = runner.SETTINGS
# Most of them sleep.
AT_ONCE = 16

install = runner.install
outside_tests = runner.Mode().tests
