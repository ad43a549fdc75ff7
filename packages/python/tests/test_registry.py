"""The schema registry, and records as data."""

from __future__ import annotations

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from ottla import Cluster

pytestmark = pytest.mark.ottla(topics=["orders"], registry=True)

ORDER = {"type": "record", "name": "Order", "fields": [{"name": "order_id", "type": "long"}]}


def register(kafka: Cluster) -> int:
    """Returns the response's status."""
    connection = HTTPConnection(urlsplit(kafka.registry_url or "").netloc)
    body, headers = json.dumps({"schema": json.dumps(ORDER)}), {"Content-Type": "application/json"}
    try:
        connection.request("POST", "/subjects/orders-value/versions", body, headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_records_are_written_and_read_as_data(kafka_cluster: Cluster) -> None:
    register(kafka_cluster)

    kafka_cluster.write_records(
        "orders", [{"value": {"order_id": 21}, "value_schema": {}}, {"value": b"\0\0\0\0\x01"}]
    )

    assert kafka_cluster.read_records("orders")[0]["value"] == "\0\0\0\0\x01\x2a"
    good, bad = kafka_cluster.read_decoded_records("orders")
    assert (good["value"], good["value_schema"]) == ({"order_id": 21}, {"id": 1, "type": "AVRO"})
    assert (bad["value"], "order_id" in bad["value_error"]) == (b"\0\0\0\0\x01", True)
    with pytest.raises(RuntimeError, match="order_id"):
        kafka_cluster.write_records("orders", [{"value": {}, "value_schema": {"id": 1}}])


def test_a_fault_fails_a_registration(kafka_cluster: Cluster) -> None:
    kafka_cluster.add_fault(api="RegisterSchema", error="503")

    assert [register(kafka_cluster), register(kafka_cluster)] == [503, 200]


@pytest.mark.ottla(registry=False)
def test_without_the_option_there_is_no_url(kafka_cluster: Cluster) -> None:
    assert kafka_cluster.registry_url is None
