"""ottla run --topic orders -- pytest"""

import json
import os
from urllib.request import urlopen

import pytest
from confluent_kafka import Producer


def ottla(route: str, body: object = None) -> dict[str, list[dict[str, object]]]:
    """Calls the HTTP API: a POST if there is a body, and else a GET."""
    data = None if body is None else json.dumps(body).encode()
    with urlopen(os.environ["OTTLA_URL"] + route, data) as response:
        return dict(json.load(response))


@pytest.fixture(autouse=True)
def empty_kafka() -> None:
    ottla("/v1/reset", {})


@pytest.mark.parametrize(("idempotent", "copies"), [(True, 1), (False, 2)])
def test_a_lost_reply(idempotent: bool, copies: int) -> None:
    ottla("/v1/faults", {"api": "Produce", "lose_reply": True})
    servers = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
    producer = Producer({"bootstrap.servers": servers, "enable.idempotence": idempotent})

    producer.produce("orders", "tea")
    assert producer.flush(30) == 0

    records = ottla("/v1/topics/orders/partitions/0/records")["records"]
    assert [record["value"] for record in records] == ["tea"] * copies
