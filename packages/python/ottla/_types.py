"""The forms that the HTTP API takes and gives. They are plain dicts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypedDict


class Fault(TypedDict, total=False):
    """The flags of `ottla fault add`."""

    api: str
    topic: str
    partition: int
    group: str
    client_id: str
    broker: int
    error: str
    applied: bool
    delay: float | str
    """Seconds, or a duration such as `250ms`."""
    disconnect: bool
    lose_reply: bool
    times: int
    always: bool
    probability: float


class AddedFault(TypedDict):
    id: int
    fired: int
    fault: Fault


class Broker(TypedDict):
    id: int
    state: Literal["running", "stalled", "stopped", "crashed"]
    address: str | None
    rack: str | None
    leads: int
    replicas: int
    in_sync: int


class Finding(TypedDict):
    kind: str
    severity: Literal["note", "warning"]
    message: str
    remedy: str
    topic: str | None
    group: str | None
    client_id: str | None
    first_seen_ms: int
    last_seen_ms: int


class Header(TypedDict):
    key: str | bytes
    value: str | bytes | None


class Schema(TypedDict, total=False):
    """A schema of the registry. Empty, it is the latest of `TOPIC-key` or `TOPIC-value`."""

    subject: str
    version: int
    id: int
    guid: str
    """The record names its schema in a header."""
    message: str
    """The full name of a Protobuf message. The default is the schema's first."""
    type: Literal["AVRO", "PROTOBUF", "JSON"]


class NewRecord(TypedDict, total=False):
    """A key or value is text, bytes or None. Anything else is written as JSON.

    With a schema it is data, which is written as that schema's serializer would.
    """

    key: object
    key_schema: Schema
    value: object
    value_schema: Schema
    headers: Sequence[Header]
    partition: int
    timestamp: int | None


class Position(TypedDict):
    partition: int
    offset: int


class Record(Position):
    """A key or value is text if it is UTF-8, and otherwise bytes."""

    topic: str
    timestamp: int | None
    key: str | bytes | None
    value: str | bytes | None
    headers: list[Header]


class _Decoding(TypedDict, total=False):
    key_schema: Schema
    key_error: str
    value_schema: Schema
    value_error: str


class DecodedRecord(Position, _Decoding):
    """A key or value with a schema is data. An error says why one is text or bytes instead."""

    topic: str
    timestamp: int | None
    key: Any
    value: Any
    headers: list[Header]
