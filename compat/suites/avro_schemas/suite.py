"""The registry must store and compare Avro schemas exactly as Confluent's Java client does."""

import json
import os
import re
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from typing import Any
from urllib.parse import urlsplit

from harness.broker import Broker
from harness.checks import PATIENCE_SECONDS, Check, Miss, expect, run
from harness.peers import java_peer
from suites.avro_schemas.pairs import Pair, pair

REGISTRY = True
PAIRS = int(os.environ.get("OTTLA_PAIRS", "10000"))
SEED = int(os.environ.get("OTTLA_SEED", "1"))
BATCH = 2000
SHOWN = 10
QUESTIONS = ["old text", "new text", "normalized", "forward", "backward"]
INVALID, COMPATIBLE = "invalid", "compatible"
# Under `normalize`, Avro 1.11 crashes on a default of a recursive record or of an empty union. It
# also tries only a union's first branch, where Confluent 8 and Ottla try all.
NO_ANSWER = re.compile(
    "invalid: .*(Schema fields not set yet|IndexOutOfBoundsException"
    r'|Invalid default .* not a (.*"(type|items|values)":)?\[)'
)

# The answer to each question that has one.
Answers = dict[str, str]


def install() -> list[str]:
    return java_peer(Path(__file__).with_name("pom.xml"))


def checks(broker: Broker) -> Iterator[Check]:
    seen = set[tuple[str, str]]()
    for first in range(0, PAIRS, BATCH):
        count, random = min(BATCH, PAIRS - first), Random(f"{SEED}/{first}")
        name = f"pairs {first + 1} to {first + count}"
        yield Check(name, partial(expect_agreement, broker, random, count, seen))


def expect_agreement(
    broker: Broker, random: Random, count: int, seen: set[tuple[str, str]]
) -> None:
    """Goes on until `count` new pairs are valid. The invalid ones are compared on the way."""
    if not broker.registry:
        raise Miss("only Ottla has a schema registry")
    address, differences, counts = urlsplit(broker.registry).netloc, list[str](), Counter[str]()
    while missing := count - counts["backward"]:
        pairs = [pair(random) for _ in range(missing + missing // 10 + 10)]
        for each, javas in zip(pairs, ask_java(pairs), strict=True):
            if counts["backward"] == count or (each.old, each.new) in seen:
                continue
            seen.add((each.old, each.new))
            # The registry closes a connection that is idle, as it would be while Java runs.
            with closing(HTTPConnection(address, timeout=PATIENCE_SECONDS)) as api:
                ottlas = Questions(api, f"pair-{len(seen)}", each).answers()
            differences += describe_differences(each, javas, ottlas)
            counts.update([*javas, *(it for it in javas.values() if it in (INVALID, COMPATIBLE))])
    if differences:
        raise Miss(f"{''.join(differences[:SHOWN])}{len(differences)} answers differ")
    # A generator that gave nearly always one verdict would prove little.
    expect(count / 2 < counts[COMPATIBLE] < 3 * count / 2, True)
    print(
        f"     {counts[COMPATIBLE]} of {2 * count} verdicts are compatible;"
        f" {counts['normalized']} answers on normalizing; {counts[INVALID]} refusals of a text"
    )


def describe_differences(asked: Pair, javas: Answers, ottlas: Answers) -> list[str]:
    return [
        f"{asked}\n  {question} in Java:  {answer}\n  {question} in Ottla: {ottlas.get(question)}\n"
        for question, answer in javas.items()
        if answer != ottlas.get(question)
    ]


def ask_java(pairs: list[Pair]) -> Iterator[Answers]:
    texts = ([each.old, each.new, *each.references] for each in pairs)
    lines = ("\t".join(b64encode(text.encode()).decode() for text in each) for each in texts)
    for line in run([*install(), "Answers"], "\n".join(lines)).splitlines():
        said = dict(zip(QUESTIONS, (b64decode(each).decode() for each in line.split("\t"))))
        answers = {
            question: INVALID if said[question].startswith("invalid: ") else said[question]
            for question in QUESTIONS[:3]
            if not NO_ANSWER.match(said[question])
        }
        if INVALID not in (answers["old text"], answers["new text"]):
            answers |= {question: verdict(said[question]) for question in QUESTIONS[3:]}
        yield answers


def verdict(messages: str) -> str:
    """Returns the kinds of error. Java repeats a message for each path that leads to it."""
    kinds = re.findall(r"^(?:\{errorType:'|(?=Unexpected exception))(\w+)", messages, re.MULTILINE)
    return " ".join(sorted(set(kinds))) or messages or COMPATIBLE


class Questions:
    """Asks the registry about one pair, under subjects of its own."""

    def __init__(self, api: HTTPConnection, prefix: str, asked: Pair) -> None:
        self.api, self.prefix, self.asked = api, prefix, asked
        self.references: list[dict[str, object]] = []

    def answers(self) -> Answers:
        for number, text in enumerate(self.asked.references):
            subject = f"{self.prefix}-import{number}"
            if self.store(f"import{number}", text) == INVALID:
                return dict.fromkeys(QUESTIONS[:3], INVALID)
            self.references.append({"name": subject, "subject": subject, "version": 1})
        answers = {
            "old text": self.store("old", self.asked.old),
            "new text": self.store("new", self.asked.new),
            "normalized": self.store("normalized", self.asked.new, "?normalize=true"),
        }
        if INVALID not in (answers["old text"], answers["new text"]):
            answers["forward"] = self.check(self.asked.old, "new")
            answers["backward"] = self.check(self.asked.new, "old")
        return answers

    def store(self, subject: str, text: str, query: str = "") -> str:
        answer = self.post(f"/subjects/{self.prefix}-{subject}/versions{query}", text)
        return INVALID if answer.get("error_code") == 42201 else str(answer.get("schema", answer))

    def check(self, reader: str, subject: str) -> str:
        path = f"/compatibility/subjects/{self.prefix}-{subject}/versions/1?verbose=true"
        answer = self.post(path, reader)
        if answer.get("is_compatible"):
            return COMPATIBLE
        return verdict("\n".join(answer.get("messages", [])) or str(answer))

    def post(self, path: str, schema: str) -> dict[str, Any]:
        body = json.dumps({"schema": schema, "references": self.references}).encode()
        self.api.request("POST", path, body, {"Content-Type": "application/json"})
        return dict(json.load(self.api.getresponse()))
