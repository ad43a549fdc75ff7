"""A job of the suite, with confluent-kafka's serializers and deserializers."""

import importlib
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.json_format import MessageToDict, ParseDict
from grpc_tools import protoc

JOB = json.load(sys.stdin)
REGISTRY = SchemaRegistryClient({"url": JOB["registry"]})
TOPIC, FORMAT, REFERENCE = JOB["topic"], JOB["format"], JOB["reference"]

Convert = Callable[[Any, Any], Any]


def produce() -> None:
    serialize = serializer()
    producer = Producer({"bootstrap.servers": JOB["bootstrap"]})
    for record in JOB["records"]:
        context = SerializationContext(TOPIC, MessageField.VALUE, [])
        try:
            value = serialize(record, context)
        except SchemaRegistryError as error:
            if error.http_status_code != 409:
                raise
            print(error.error_message)
            return
        if JOB["register"]:
            # The client now reads with the schema that it cached from the registration's answer.
            assert deserializer()(value, context) == record
        producer.produce(TOPIC, value, headers=context.headers, partition=0)
    producer.flush()


def serializer() -> Convert:
    config = {"auto.register.schemas": JOB["register"]}
    if JOB["header"]:
        config["schema.id.serializer"] = header_schema_id_serializer
    if FORMAT == "PROTOBUF":
        # It registers the imported file itself.
        order = generated_class()
        serialize = ProtobufSerializer(order, REGISTRY, config)
        return lambda record, context: serialize(ParseDict(record, order()), context)
    references = []
    if REFERENCE:
        name = REFERENCE["name"]
        REGISTRY.register_schema(name, Schema(REFERENCE["schema"], FORMAT))
        references = [SchemaReference(name, name, REGISTRY.get_latest_version(name).version)]
    schema = Schema(JOB["schema"], FORMAT, references)
    convert: Convert = (
        AvroSerializer(REGISTRY, schema, conf=config)
        if FORMAT == "AVRO"
        else JSONSerializer(schema, REGISTRY, conf=config)
    )
    return convert


def consume() -> None:
    deserialize = deserializer()
    consumer = Consumer({"bootstrap.servers": JOB["bootstrap"], "group.id": TOPIC})
    consumer.assign([TopicPartition(TOPIC, 0, 0)])
    for message in consumer.consume(JOB["count"]):
        headers = message.headers()
        assert [name for name, _ in headers or []] == ["__value_schema_id"] * JOB["header"]
        context = SerializationContext(TOPIC, MessageField.VALUE, headers)
        print(json.dumps(deserialize(message.value(), context)))
    consumer.close()


def deserializer() -> Convert:
    if FORMAT == "PROTOBUF":
        # With a registry, it reads the writer's schema as a descriptor.
        deserialize = ProtobufDeserializer(generated_class(), {}, REGISTRY)
        return lambda value, context: MessageToDict(deserialize(value, context))
    convert: Convert = (
        AvroDeserializer(REGISTRY)
        if FORMAT == "AVRO"
        else JSONDeserializer(None, schema_registry_client=REGISTRY)
    )
    return convert


def generated_class() -> Any:
    """Compiles the schema with protoc, as an application's build does."""
    files = {REFERENCE["name"]: REFERENCE["schema"], "shop/order.proto": JOB["schema"]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shop").mkdir()
        for name, text in files.items():
            Path(folder, name).write_text(text)
        assert protoc.main(["protoc", f"-I{folder}", f"--python_out={folder}", *files]) == 0
        sys.path.append(folder)
        return importlib.import_module("shop.order_pb2").Order


if __name__ == "__main__":
    {"produce": produce, "consume": consume}[JOB["action"]]()
