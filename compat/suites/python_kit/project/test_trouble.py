"""Tests that go wrong on purpose."""

import os
import time
from pathlib import Path

import ottla
import pytest
from test_orders import place_order, values


@pytest.mark.ottla(topics=["orders"])
def test_fails(kafka_cluster: ottla.Cluster) -> None:
    kafka_cluster.add_fault(api="Produce", lose_reply=True)

    place_order(kafka_cluster)

    assert values(kafka_cluster) == ["tea"]


@pytest.mark.ottla(topics=["orders"])
def test_hangs(kafka_cluster: ottla.Cluster) -> None:
    place_order(kafka_cluster)
    Path(os.environ["HANGING"]).touch()
    time.sleep(600)
