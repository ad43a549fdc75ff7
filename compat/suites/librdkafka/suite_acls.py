"""librdkafka's own tests for a broker with an authorizer."""

from harness.broker import AUTHORIZER
from suites.librdkafka import runner

SETTINGS = runner.SETTINGS | AUTHORIZER

install = runner.install
outside_tests = runner.Mode(names="0109|0115|0119|0081.*Acls").tests
