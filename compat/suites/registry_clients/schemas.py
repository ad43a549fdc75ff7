"""An order that refers to a customer, in each format and in three versions."""

import json
from dataclasses import dataclass
from typing import Any

# The second version adds a field. The refused one then changes the type of `total`.
FIRST, SECOND, REFUSED = range(3)

RECORDS: dict[int, list[dict[str, Any]]] = {
    FIRST: [{"total": total, "customer": {"name": "Zoë"}} for total in (1, -70000)],
    SECOND: [{"total": 3, "customer": {"name": "Ann"}, "note": "by the door"}],
    REFUSED: [{"total": "four", "customer": {"name": "Bob"}, "note": "never sent"}],
}

# How each format's refusal points at `total`.
REFUSAL = {"AVRO": "/fields/0/type", "PROTOBUF": "field 'total'", "JSON": "#/properties/total"}

AVRO_CUSTOMER = {
    "type": "record",
    "name": "Customer",
    "namespace": "shop",
    "fields": [{"name": "name", "type": "string"}],
}
PROTOBUF_HEAD = 'syntax = "proto3";\npackage shop;\n'


@dataclass(frozen=True)
class Reference:
    # It is also the subject, as confluent-kafka has it for Protobuf.
    name: str
    schema: str


def customer(format: str) -> Reference:
    if format == "AVRO":
        return Reference("shop.Customer", json.dumps(AVRO_CUSTOMER))
    if format == "PROTOBUF":
        message = "message Customer { string name = 1; }"
        return Reference("shop/customer.proto", PROTOBUF_HEAD + message)
    schema = {"$id": "customer.json", "type": "object", "properties": {"name": {"type": "string"}}}
    return Reference("customer.json", json.dumps(schema))


def order(format: str, version: int, inline: bool, has_map: bool) -> str:
    """With `inline`, an Avro order defines its customer itself. `has_map` is for Protobuf."""
    if format == "AVRO":
        return avro_order(version, AVRO_CUSTOMER if inline else "shop.Customer")
    return protobuf_order(version, has_map) if format == "PROTOBUF" else json_order(version)


def avro_order(version: int, customer: object) -> str:
    fields = [
        {"name": "total", "type": "string" if version == REFUSED else "int"},
        {"name": "customer", "type": customer},
        *([] if version == FIRST else [{"name": "note", "type": "string", "default": ""}]),
    ]
    return json.dumps({"type": "record", "name": "Order", "namespace": "shop", "fields": fields})


def protobuf_order(version: int, has_map: bool) -> str:
    total = "string" if version == REFUSED else "int32"
    note = "" if version == FIRST else "optional string note = 4;"
    others = "map<string, Customer> others = 3;" if has_map else ""
    fields = f"{total} total = 1; Customer customer = 2; {others} {note}"
    return f'{PROTOBUF_HEAD}import "shop/customer.proto";\nmessage Order {{ {fields} }}'


def json_order(version: int) -> str:
    """Only a closed object may gain a property."""
    properties = {
        "total": {"type": "string" if version == REFUSED else "integer"},
        "customer": {"$ref": "customer.json"},
        **({} if version == FIRST else {"note": {"type": "string"}}),
    }
    closed = {"type": "object", "additionalProperties": False}
    return json.dumps({"title": "Order", **closed, "properties": properties})
