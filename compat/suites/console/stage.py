"""A cluster, its clients, and a page of Chromium that is pointed at it."""

import json
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote
from urllib.request import Request, urlopen

from confluent_kafka import Consumer, Producer
from playwright.sync_api import Page, expect, sync_playwright

# Generous, because a loaded machine must not make a check fail.
PATIENCE_MS = 120_000


@dataclass(frozen=True)
class Cluster:
    bootstrap: str
    url: str
    console_link: str
    process: subprocess.Popen[str]
    registry: str | None

    def call(self, path: str, body: object = None) -> Any:
        """A GET, or with a body a POST."""
        data = None if body is None else json.dumps(body).encode()
        with urlopen(Request(self.url + path, data)) as response:
            return json.load(response)

    def write(self, topic: str, *records: object) -> None:
        self.call(f"/v1/topics/{topic}/records", {"records": records})

    def register(self, subject: str, schema: object) -> None:
        """Registers an Avro schema."""
        url = f"{self.registry}/subjects/{quote(subject, safe='')}/versions"
        body = json.dumps({"schema": json.dumps(schema)}).encode()
        urlopen(Request(url, body, {"Content-Type": "application/json"})).close()

    def producer(self, settings: dict[str, object] | None = None) -> Producer:
        return Producer({"bootstrap.servers": self.bootstrap} | (settings or {}))

    def consumer(self, group: str, client: str) -> Consumer:
        settings = {"bootstrap.servers": self.bootstrap, "group.id": group, "client.id": client}
        pace = {"heartbeat.interval.ms": 300, "auto.commit.interval.ms": 300}
        return Consumer(settings | pace | {"auto.offset.reset": "earliest"})

    @contextmanager
    def member(self, group: str, client: str, topic: str, rest: float = 0) -> Iterator[None]:
        """A consumer that reads for as long as the block lasts, and rests after each record."""
        consumer, done = self.consumer(group, client), threading.Event()

        def read() -> None:
            consumer.subscribe([topic])
            while not done.wait(rest):
                consumer.poll(0.1)
            consumer.close()

        thread = threading.Thread(target=read)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


@contextmanager
def cluster(options: str = "", token: str = "") -> Iterator[Cluster]:
    command = [os.environ["OTTLA_BIN"], "--ephemeral", "--listen", "127.0.0.1:0", *options.split()]
    env = os.environ | {"OTTLA_HTTP_TOKEN": token}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            said: dict[str, str] = {}
            for line in process.stdout or []:
                label, text = line.split(maxsplit=1)
                said[label] = text.strip()
                if label == "Data":
                    break
            yield Cluster(
                said["Kafka"], said["HTTP"], said["Console"], process, said.get("Registry")
            )
        finally:
            process.terminate()


@contextmanager
def browser(kafka: Cluster) -> Iterator[Page]:
    """A script's error, a breach of the page's policy, or a request to elsewhere is a miss."""
    chromium = shutil.which("chromium")
    assert chromium, "there is no chromium on the PATH"
    troubles: list[object] = []

    def note_message(message: Any) -> None:
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            troubles.append(message.text)

    def note_request(request: Any) -> None:
        if not request.url.removeprefix("blob:").startswith(kafka.url):
            troubles.append(request.url)

    with sync_playwright() as playwright:
        window = playwright.chromium.launch(executable_path=chromium)
        page = window.new_page(base_url=kafka.url, viewport={"width": 1360, "height": 860})
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", note_message)
        page.on("request", note_request)
        yield page
    assert not troubles, troubles
