"""librdkafka's own tests that use groups, with `group.protocol=consumer`."""

from suites.librdkafka import runner

# Kafka's own interval. Tests that count assignments rely on one heartbeat seeing several changes.
SETTINGS = runner.SETTINGS | {"group.consumer.heartbeat.interval.ms": "5000"}
AT_ONCE = 16
GROUP_TESTS = (
    "00(18|19|20|26|29|30|31|33|40|45|49|50|56|60|69|83|84|89|91|93|99)|01(12|18|22|30|32|40)"
    "|0081.*(Group|Offset).*|0102.*|0113.*"
)

install = runner.install
outside_tests = runner.Mode(group_protocol="consumer", names=GROUP_TESTS).tests
