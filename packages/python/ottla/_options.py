"""A cluster's options, and the flags that they become."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict


class Options(TypedDict, total=False):
    """The flags of `ottla serve`."""

    brokers: int
    topics: Sequence[str]
    """Each is `NAME[:PARTITIONS[:REPLICAS[:KEY=VALUE,...]]]`."""
    set: Mapping[str, object]
    """Broker properties, by Kafka's names."""
    config: str | PathLike[str]
    listen: str
    advertise: str
    data_dir: str | PathLike[str]
    sasl_users: Mapping[str, str]
    """Each user's password, by name."""
    tls: bool
    registry: bool
    """Serves a schema registry, at `registry_url`."""
    restore: str | PathLike[str]
    kafka_version: str
    """The release of Kafka to answer as, such as `"3.9"`."""
    strict: bool
    """Keeps Kafka's own timing, and loses every race that Kafka sometimes loses."""
    chaos: int
    fail_on: Sequence[str]
    """Kinds of finding that make `stop` raise."""
    args: Sequence[str]
    """Any further flags."""
    start_timeout: float
    """In seconds. The default is 60."""


def flags(options: Mapping[str, Any]) -> list[str]:
    """Returns the flags for these options. An option that is None is left out."""
    given = []
    for name, value in options.items():
        if name not in _FLAGS:
            raise TypeError(
                f"ottla: unknown option {name!r}: use one of {', '.join(_FLAGS)}, "
                "and give any other flag in args"
            )
        if value is not None:
            given += _FLAGS[name](name, value)
    # In `args`, a property may be a word of its own after `--set`.
    if not _has(given, "--listen", "--set=listeners", "listeners"):
        given.append("--listen=127.0.0.1:0")
    if not _has(given, "--http"):
        given.append("--http=127.0.0.1:0")
    if not _has(given, "--data-dir", "--ephemeral"):
        given.append("--ephemeral")
    return given


def _has(given: list[str], *names: str) -> bool:
    return any(f"{flag}=".startswith(f"{name}=") for flag in given for name in names)


def text(value: object) -> str:
    """Returns a value as Kafka's properties spell it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, (list, tuple)):
        return ",".join(map(text, value))
    return str(value.__fspath__() if isinstance(value, PathLike) else value)


_Converter = Callable[[str, Any], list[str]]


def _single(flag: str) -> _Converter:
    return lambda _, value: [f"{flag}={text(value)}"]


def _switch(flag: str) -> _Converter:
    def convert(name: str, value: object) -> list[str]:
        if not isinstance(value, bool):
            raise TypeError(f"ottla: {name} must be True or False, not {value!r}")
        return [flag] if value else []

    return convert


def _repeated(prefix: str) -> _Converter:
    def convert(name: str, values: object) -> list[str]:
        if isinstance(values, (str, bytes, Mapping)) or not isinstance(values, Iterable):
            raise TypeError(f"ottla: {name} must be a list of strings, not {values!r}")
        return [prefix + text(value) for value in values]

    return convert


def _pairs(flag: str, separator: str) -> _Converter:
    def convert(name: str, pairs: object) -> list[str]:
        if not isinstance(pairs, Mapping):
            raise TypeError(f"ottla: {name} must be a dict, not {type(pairs).__name__}")
        for key, value in pairs.items():
            if value is None:
                raise ValueError(f"ottla: {key!r} in {name} is None: give it a value")
            if separator in text(key):
                raise ValueError(f"ottla: the name {key!r} in {name} may not hold {separator!r}")
        return [f"{flag}={key}{separator}{text(value)}" for key, value in pairs.items()]

    return convert


def _seconds(name: str, value: object) -> list[str]:
    if not isinstance(value, (int, float)) or not 0 < value <= 86_400:
        raise ValueError(f"ottla: {name} must be seconds, above 0 and up to a day, not {value!r}")
    return []


_FLAGS: dict[str, _Converter] = {
    "brokers": _single("--brokers"),
    "topics": _repeated("--topic="),
    "set": _pairs("--set", "="),
    "config": _single("--config"),
    "listen": _single("--listen"),
    "advertise": _single("--advertise"),
    "data_dir": _single("--data-dir"),
    "sasl_users": _pairs("--sasl-user", ":"),
    "tls": _switch("--tls"),
    "registry": _switch("--registry=127.0.0.1:0"),
    "restore": _single("--restore"),
    "kafka_version": _single("--kafka-version"),
    "strict": _switch("--strict"),
    "chaos": _single("--chaos"),
    "fail_on": _repeated("--fail-on="),
    "args": _repeated(""),
    "start_timeout": _seconds,
}
