"""librdkafka's own tests of its share consumer."""

from suites.librdkafka import runner

RELEASE = "4.4"
SETTINGS = runner.SETTINGS | {"group.share.min.record.lock.duration.ms": "1000"}
# Most of the tests sleep, so many can run at once.
AT_ONCE = 16

install = runner.install
outside_tests = runner.Mode(share_groups=True).tests
