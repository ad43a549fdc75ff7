"""A running cluster and its controls."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from . import _http, _records
from ._http import route
from ._options import Options, flags, text
from ._process import Process

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._types import (
        AddedFault,
        Broker,
        DecodedRecord,
        Fault,
        Finding,
        NewRecord,
        Position,
        Record,
    )

START_TIMEOUT = 60
WAIT_TIMEOUT = 30
PAGE_RECORDS = 10_000


class Cluster:
    """Starts a throwaway Kafka cluster on free ports. End it with `stop`, or use `with`.

    A start or a control that fails raises RuntimeError with Ottla's reason, and a wait that runs
    out raises TimeoutError. Times are in seconds.
    """

    bootstrap_servers: str
    """The brokers' addresses, separated by commas."""
    url: str
    """The address of the HTTP API and the console."""
    token: str | None
    """The bearer token of the HTTP API, which a cluster with SASL or ACLs has."""
    ca_file: str | None
    """With `tls`, the certificate that clients must trust."""
    registry_url: str | None
    """With `registry`, the address of the schema registry."""

    def __init__(self, **options: Unpack[Options]) -> None:
        self._process = Process(flags(options), options.get("start_timeout") or START_TIMEOUT)
        ready = self._process.ready
        if ready["http"] is None:
            self.stop()
            raise ValueError("ottla: the controls need the HTTP API: leave out --http off")
        self.bootstrap_servers = ready["bootstrap"]
        self.url = ready["http"]
        self.token = ready["token"]
        self.ca_file = ready.get("ca_file")
        self.registry_url = ready.get("registry")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<ottla.Cluster {self.bootstrap_servers} {self.url}>"

    def stop(self) -> None:
        """Ends the cluster and removes its data. Raises if it failed, as by `fail_on`."""
        self._process.stop()

    def log(self) -> str:
        """Returns the last 50 lines of Ottla's log."""
        return self._process.log()

    def findings(self) -> list[Finding]:
        """Returns what clients did wrong since the start or the last reset, warnings first."""
        return list(self._call("GET", route("insights")))

    def add_fault(self, **fault: Unpack[Fault]) -> int:
        """Makes matching requests fail, come late or lose their replies. Returns the fault's id."""
        body: dict[str, object] = dict(fault)
        if isinstance(delay := fault.get("delay"), (int, float)):
            body["delay"] = _duration(delay)
        return int(self._call("POST", route("faults"), body)["id"])

    def faults(self) -> list[AddedFault]:
        """Returns the faults, with how often each has fired."""
        return list(self._call("GET", route("faults")))

    def clear_fault(self, fault_id: int) -> None:
        self._call("DELETE", route("faults", fault_id))

    def clear_faults(self) -> None:
        self._call("DELETE", route("faults"))

    def wait_until_ready(self, *, timeout: float = WAIT_TIMEOUT) -> None:
        """Waits until any broker is up."""
        self._wait(route("wait", "ready"), timeout)

    def wait_for_topic(
        self, topic: str, records: int = 0, *, timeout: float = WAIT_TIMEOUT
    ) -> None:
        """Waits until the topic exists, and a `read_committed` consumer can read `records`."""
        self._wait(route("wait", "topics", topic), timeout, records=records)

    def wait_for_members(self, group: str, members: int, *, timeout: float = WAIT_TIMEOUT) -> None:
        """Waits until the group is stable with exactly this many members."""
        self._wait(route("wait", "groups", group), timeout, members=members)

    def wait_until_caught_up(self, group: str, *, timeout: float = WAIT_TIMEOUT) -> None:
        """Waits until the group has committed past the last record of each of its partitions."""
        self._wait(route("wait", "groups", group), timeout, caught_up="true")

    def brokers(self) -> list[Broker]:
        """Returns every broker, up or down."""
        return list(self._call("GET", route("brokers")))

    def stop_broker(self, broker: int) -> None:
        """Stops a broker in order: its partitions get other leaders first."""
        self._call("POST", route("brokers", broker, "stop"))

    def crash_broker(self, broker: int) -> None:
        """Stops a broker abruptly: its sockets close, and only its files remain."""
        self._call("POST", route("brokers", broker, "crash"))

    def start_broker(self, broker: int) -> None:
        """Starts a broker that is down, and returns once it has caught up."""
        self._call("POST", route("brokers", broker, "start"))

    def stall_broker(self, broker: int) -> None:
        """Stops a broker from copying from leaders. It still serves clients."""
        self._call("POST", route("brokers", broker, "stall"))

    def resume_broker(self, broker: int) -> None:
        """Lets a stalled broker copy again."""
        self._call("POST", route("brokers", broker, "resume"))

    def lead(self, broker: int, topic: str, partition: int) -> None:
        """Makes a broker that is in the partition's ISR its leader."""
        body = {"topic": topic, "partition": partition}
        self._call("POST", route("brokers", broker, "lead"), body)

    def expire_group(self, group: str) -> int:
        """Expires the members whose connections have closed. Returns how many there were."""
        return int(self._call("POST", route("groups", group, "expire"))["expired"])

    def expire_transaction(self, transactional_id: str) -> bool:
        """Aborts an open transaction and fences its producer. Returns whether one was open."""
        path = route("transactions", transactional_id, "expire")
        return bool(self._call("POST", path)["expired"])

    def clean(self, topic: str) -> None:
        """Rolls the topic's segments, and runs retention and compaction now."""
        self._call("POST", route("topics", topic, "clean"))

    def snapshot(self, directory: str | os.PathLike[str]) -> None:
        """Writes a copy of everything to a missing or empty directory, for `restore`."""
        self._call("POST", route("snapshot"), {"directory": os.path.abspath(directory)})

    def reset(self) -> None:
        """Deletes topics, groups, faults and findings, then applies `topics` or `restore` again."""
        self._call("POST", route("reset"), {"yes": True})

    def create_topic(
        self,
        topic: str,
        partitions: int | None = None,
        replicas: int | None = None,
        configs: Mapping[str, object] | None = None,
    ) -> None:
        body = {"name": topic, "partitions": partitions, "replicas": replicas}
        values = {name: text(value) for name, value in (configs or {}).items()}
        self._call("POST", route("topics"), {**body, "configs": values})

    def write_records(
        self, topic: str, records: Iterable[NewRecord | Record | DecodedRecord]
    ) -> list[Position]:
        """Writes to a topic that exists, with `acks=all`. Returns where each record went."""
        body = {"records": [_records.encode(record) for record in records]}
        return list(self._call("POST", route("topics", topic, "records"), body))

    def read_records(
        self, topic: str, partition: int | None = None, offset: int = 0
    ) -> list[Record]:
        """Returns what a `read_committed` consumer can read now, by partition and then offset."""
        return self._read(topic, partition, offset)

    def read_decoded_records(
        self, topic: str, partition: int | None = None, offset: int = 0
    ) -> list[DecodedRecord]:
        """Like `read_records`, but a key or value that has a schema in the registry is its data."""
        return self._read(topic, partition, offset, decode="true")

    def _read(self, topic: str, partition: int | None, offset: int, **options: str) -> list[Any]:
        described = self._call("GET", route("topics", topic))["partitions"]
        ends = {each["partition"]: each["end_offset"] or 0 for each in described}
        records: list[Any] = []
        for index in ends if partition is None else [partition]:
            path, start = route("topics", topic, "partitions", index, "records"), offset
            while True:
                query = urlencode({"offset": start, "limit": PAGE_RECORDS, **options})
                page = self._call("GET", f"{path}?{query}")
                records += map(_records.decode, page["records"])
                # An open transaction stops the pages before the end.
                if not start < page["next_offset"] < ends[index]:
                    break
                start = page["next_offset"]
        return records

    def _wait(self, path: str, timeout: float, **condition: object) -> None:
        if not isinstance(timeout, (int, float)) or not 0 <= timeout <= 86_400:
            raise ValueError(f"ottla: timeout must be seconds, from 0 to a day, not {timeout!r}")
        query = urlencode({**condition, "timeout": _duration(timeout)})
        self._call("GET", f"{path}?{query}", wait=timeout)

    def _call(self, method: str, path: str, body: object = None, wait: float = 0) -> Any:
        self._process.check_running()
        return _http.call(self.url, self.token, method, path, body, wait)


def _duration(seconds: float) -> str:
    return f"{seconds:.3f}s"
