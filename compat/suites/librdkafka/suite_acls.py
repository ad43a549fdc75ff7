"""librdkafka's own tests for a broker with an authorizer."""

from suites.librdkafka import runner

FEATURE = "security"
SETTINGS = runner.SETTINGS | {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
}

install = runner.install
outside_tests = runner.Mode(names="0109|0115|0119|0081.*Acls").tests
