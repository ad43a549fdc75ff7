"""Pairs of Avro schemas as text, written in the many ways that mean the same."""

import copy
import json
import re
from dataclasses import dataclass
from random import Random

from suites.avro_schemas.model import (
    INTEGERS,
    LONGS,
    NAMED,
    TEXTS,
    Field,
    Generator,
    Raw,
    Type,
    reachable,
)

# Each replaces a part of a schema's text, and most make it invalid.
DAMAGE = [
    ('"name"', '"nome"'),
    ('"type"', '"typ"'),
    ('"fields"', '"field"'),
    ('"symbols"', '"symbols":["1st"],"x"'),
    ('"size"', '"size":-1,"x"'),
    ('"size"', '"size":4.0,"x"'),
    ('"aliases"', '"aliases":"one","x"'),
    ('"order"', '"order":"upward","x"'),
    ('"(id|Order)"', '"a-b"'),
    ('"(id|Order)"', '"int"'),
    ('"(id|Order)"', '"𝒜"'),
    ('"(id|Order)"', '""'),
    ('"int"', '"integer"'),
    ('"string"', '["string","string"]'),
    ('"null"', '["null"]'),
    (",", ",,"),
    ("$", " x"),
    ("$", " // The end."),
]


@dataclass(frozen=True)
class Pair:
    old: str
    new: str
    # The schemas that both may refer to, each after those that it refers to.
    references: list[str]


def pair(random: Random) -> Pair:
    generator = Generator(random)
    referenced: list[Type] = []
    while generator.chance(0.1):
        referenced.append(generator.type(0, random.choice(["enum", "fixed"])))
        referenced.append(outer := generator.type(0, "enum"))
        outer.kind, outer.fields = "record", [Field("inner", referenced[-2])]
    old = generator.type(3, "record" if generator.chance(0.85) else "")
    if old in referenced:
        old = Type("array", inner=[old])
    new, generator.named = copy.deepcopy(
        (old, generator.named), {id(each): each for each in referenced}
    )
    for _ in range(random.choice([0, 1, 1, 1, 2, 2, 4])):
        generator.change(new, set(referenced))

    def text(root: Type, known: list[Type]) -> str:
        writer = Writer(generator, set(known))
        return writer.text(writer.type(root, ""))

    references = [text(each, referenced[:at]) for at, each in enumerate(referenced)]
    new_text = text(new, referenced)
    if generator.chance(0.08):
        new_text = re.sub(*random.choice(DAMAGE), new_text, count=1)
    return Pair(text(old, referenced), new_text, references)


class Writer:
    def __init__(self, generator: Generator, defined: set[Type]) -> None:
        self.generator, self.random, self.chance = generator, generator.random, generator.chance
        self.defined = defined
        self.blanks = self.random.choice([[""], [" "], ["", "\n\t", " /* a */ ", " // b\n"]])
        self.only_ascii = self.chance(0.3)

    def type(self, written: Type, namespace: str) -> object:
        if written in self.defined:
            is_short = written.namespace == namespace and self.chance(0.6)
            name = written.name if is_short else written.full_name
            return {"type": name, "doc": "Dropped."} if self.chance(0.03) else name
        if written.kind == "union":
            return [self.type(branch, namespace) for branch in written.inner]
        keys: dict[str, object] = written.others | {"type": written.kind}
        if written.kind in NAMED:
            self.defined.add(written)
            keys |= self.name(written, namespace)
        if written.kind == "record":
            keys["type"] = "error" if self.chance(0.02) else "record"
            keys["fields"] = [self.field(each, written.namespace) for each in written.fields]
        elif written.kind == "enum":
            keys["symbols"] = written.symbols
        elif written.inner:
            key = "items" if written.kind == "array" else "values"
            keys[key] = self.type(written.inner[0], namespace)
        return written.kind if len(keys) == 1 and self.chance(0.8) else self.shuffled(keys)

    def name(self, named: Type, namespace: str) -> dict[str, object]:
        keys: dict[str, object] = {"name": named.name, "namespace": named.namespace}
        if named.namespace == namespace and self.chance(0.6):
            del keys["namespace"]
        elif named.namespace and self.chance(0.4):
            keys = {"name": named.full_name, "namespace": self.random.choice([None, "ignored"])}
        if named.aliases or self.chance(0.05):
            keys["aliases"] = named.aliases
        return keys

    def field(self, written: Field, namespace: str) -> object:
        keys = written.others | {"name": written.name, "type": self.type(written.type, namespace)}
        if written.aliases:
            keys["aliases"] = written.aliases
        if written.has_default:
            keys["default"] = self.default(written.type)
        return self.shuffled(keys)

    def default(self, of: Type) -> object:
        if of.kind in ("float", "double") and self.chance(0.2):
            return self.random.choice(["NaN", "-Infinity", "1.5", " 2e3d"])
        # Avro 1.12, which Ottla follows here, also takes a value of a union's later branches.
        has_union = any(each.kind == "union" for each in reachable(of, set()))
        if not has_union and self.chance(0.03):
            return self.random.choice([None, "1", True, Raw("4294967296"), Raw("1.5"), []])
        return self.value(of, 0)

    def value(self, of: Type, depth: int) -> object:
        """Returns a value of the type, or for one that has none, a number."""
        random = self.random
        count = random.randint(0, 2) if depth < 2 else 0
        match of.kind:
            case "union" if of.inner:
                return self.value(of.inner[0], depth)
            case "record" if depth < 4:
                fields = {each.name: self.value(each.type, depth + 1) for each in of.fields}
                return self.shuffled(fields)
            case "array":
                return [self.value(of.inner[0], depth + 1) for _ in range(count)]
            case "map":
                return {f"#{key}": self.value(of.inner[0], depth + 1) for key in "ba"[:count]}
            case "null":
                return None
            case "boolean":
                return self.chance(0.5)
            case "int" | "long":
                return Raw(random.choice(INTEGERS if of.kind == "int" else LONGS))
            case "float":
                return Raw(random.choice(["0", "1", "0.1", "-2.50", "1e-5", "3.14159265358979"]))
            case "double":
                return random.choice([self.generator.number(), Raw(random.choice(INTEGERS))])
            case "enum" if of.symbols:
                return random.choice(of.symbols)
            case "string" | "enum":
                return random.choice(TEXTS)
            case "bytes" | "fixed":
                return random.choice(["", "\x00\xff", "ab", "日"])
        return {"no": "value"} if of.kind == "union" else Raw("0")

    def shuffled(self, keys: dict[str, object]) -> dict[str, object]:
        return dict(self.random.sample(list(keys.items()), len(keys)))

    def text(self, value: object) -> str:
        blank = self.random.choice(self.blanks)
        if isinstance(value, dict):
            entries = (f"{self.text(key)}:{self.text(each)}" for key, each in value.items())
            return f"{blank}{{{','.join(entries)}}}"
        if isinstance(value, list):
            return f"[{','.join(map(self.text, value))}{blank}]"
        if isinstance(value, Raw):
            return blank + value.text
        return blank + json.dumps(value, ensure_ascii=self.only_ascii)
