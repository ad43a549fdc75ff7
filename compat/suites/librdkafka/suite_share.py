"""librdkafka's own tests of its share consumer."""

from suites.librdkafka import runner

RELEASE = "4.4"
SETTINGS = runner.SETTINGS | {"group.share.min.record.lock.duration.ms": "1000"}
# Most of the tests sleep, so many can run at once.
AT_ONCE = 16
# 0174 takes more than six minutes on Kafka.
LIMIT_SECONDS = 1200

install = runner.install
outside_tests = runner.Mode(share_groups=True).tests
