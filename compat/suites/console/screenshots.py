"""Writes a picture of each page, in both themes, of an empty cluster and of a busy one."""

import json
import math
import random
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from playwright.sync_api import Page, expect

from suites.console.stage import Cluster, browser, cluster

SHOP = "--brokers 3 --topic orders:6:3 --topic payments:3:3 --topic clicks:12:2 --topic refunds:3:3"
SHOP += " --topic customers:3:3:cleanup.policy=compact --set replica.lag.time.max.ms=2000"
CHART_SECONDS = 27

EMPTY_PAGES = {"overview": "", "topics": "/topics", "groups": "/groups", "faults": "/faults"}
BUSY_PAGES = {
    "topics": "/topics",
    "topic": "/topics/clicks",
    "configs": "/topics/customers/configs",
    "record": "/topics/orders/records/0/0",
    "groups": "/groups",
    "group": "/group?id=billing",
    "lagging-group": "/group?id=analytics",
    "missing": "/topics/nothing",
}
DIALOGS = {"new-topic": "/topics", "new-record": "/topics/orders/records", "new-fault": "/faults"}


def shoot(page: Page, folder: Path, name: str) -> None:
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        page.screenshot(path=folder / f"{name}-{theme}.png", animations="disabled")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{name} is wide"


def tour(page: Page, folder: Path, pages: dict[str, str], prefix: str = "") -> None:
    for name, path in pages.items():
        page.goto(f"/console{path}")
        shoot(page, folder, prefix + name)


def empty(folder: Path) -> None:
    with cluster() as kafka, browser(kafka) as page:
        tour(page, folder, EMPTY_PAGES, "empty-")
        kafka.call("/v1/topics", {"name": "orders", "partitions": 3})
        tour(
            page, folder, {"topic": "/topics/orders", "records": "/topics/orders/records"}, "empty-"
        )
        kafka.call("/v1/brokers/1/crash", {})
        tour(page, folder, {"overview": "", "groups": "/groups"}, "down-")
    with cluster(token="sesame") as kafka, browser(kafka) as page:
        tour(page, folder, {"sign-in": ""})
        page.locator("[data-open=keys]").click()
        shoot(page, folder, "keys")


def busy(folder: Path) -> None:
    with cluster(SHOP) as kafka, browser(kafka) as page, shop(kafka):
        page.goto("/console")
        page.wait_for_timeout(CHART_SECONDS * 1000)
        shoot(page, folder, "overview")
        tour(page, folder, BUSY_PAGES)
        refund(kafka)
        page.goto("/console/topics/refunds/records")
        page.locator(".record summary").nth(5).click()
        shoot(page, folder, "records")
        for name, path in DIALOGS.items():
            page.goto(f"/console{path}")
            page.keyboard.press("n")
            shoot(page, folder, name)
        kafka.call("/v1/faults", {"api": "Fetch", "topic": "clicks", "delay": "50ms", "times": 3})
        kafka.call("/v1/brokers/2/crash", {})
        kafka.call("/v1/brokers/3/stall", {})
        page.goto("/console/faults?filter=orders")
        expect(page.locator(".cell.behind").first).to_be_visible()
        shoot(page, folder, "faults")
        kafka.call("/v1/brokers/3/resume", {})
        page.set_viewport_size({"width": 420, "height": 860})
        tour(page, folder, {"overview": "", "group": "/group?id=billing"}, "narrow-")


@contextmanager
def shop(kafka: Cluster) -> Iterator[None]:
    """One group keeps up, one has more members than partitions, and one falls behind."""
    done = threading.Event()
    thread = threading.Thread(target=trade, args=(kafka, done))
    with ExitStack() as stack:
        thread.start()
        stack.callback(thread.join)
        stack.callback(done.set)
        for number in range(1, 5):
            stack.enter_context(kafka.member("billing", f"billing-{number}", "payments"))
            kafka.call(f"/v1/wait/groups/billing?members={number}")
        for number in range(1, 3):
            stack.enter_context(kafka.member("shipping", f"shipping-{number}", "orders"))
            stack.enter_context(kafka.member("analytics", f"warehouse-{number}", "clicks", 0.014))
        yield


def trade(kafka: Cluster, done: threading.Event) -> None:
    producer, dice = kafka.producer({"linger.ms": 50}), random.Random(1)
    while not done.wait(0.1):
        swell = 1.2 + math.sin(time.monotonic() / 3)
        for _ in range(round(4 + 3 * swell)):
            customer, number = f"c-{dice.randrange(500)}", dice.randrange(10**6)
            items = [{"sku": f"SKU-{dice.randrange(999)}", "quantity": dice.randrange(1, 4)}]
            order = {"id": number, "customer": customer, "items": items, "gift": False}
            producer.produce("orders", json.dumps(order), customer, headers={"source": "web"})
        for _ in range(round(8 + 9 * swell)):
            path = "/" if dice.random() < 0.15 else f"/products/{dice.randrange(300)}"
            producer.produce("clicks", json.dumps({"path": path}), path)
        producer.produce("payments", json.dumps({"order": number, "amount": 19.5}), customer)
        producer.poll(0)
    producer.flush()


def refund(kafka: Cluster) -> None:
    producer = kafka.producer({"transactional.id": "till"})
    producer.init_transactions()
    for number in range(12):
        producer.begin_transaction()
        amount = {"order": 7000 + number, "amount": {"value": 19.5 + number, "currency": "EUR"}}
        headers = {"trace-id": f"4bf92f35{number:04x}", "content-type": "application/json"}
        producer.produce("refunds", json.dumps(amount), f"p-{number}", headers=headers)
        producer.flush()
        producer.abort_transaction() if number % 4 == 2 else producer.commit_transaction()
    binary = {"key": "p-12", "value_base64": "AAAAAAcYb3JkZXItNzAxMgIGRVVS"}
    kafka.write("refunds", binary, {"key": "p-3", "value": None}, {"value": "called the customer"})


if __name__ == "__main__":
    empty(Path(sys.argv[1]))
    busy(Path(sys.argv[1]))
