"""Random Avro types, and random changes to them. A type can contain itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random

PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"]
NAMED = ["record", "enum", "fixed"]
NAMESPACES = ["", "shop", "shop", "com.example.orders", "my-db.public", "größe"]
# Some are keywords, which Java must print in full.
TYPE_NAMES = ["Order", "Item", "Node", "_T", "Straße", "注文", "map", "record", "union"]
FIELD_NAMES = ["id", "name", "next", "type", "a", "B", "_c1", "total", "größe", "数量", "x٣", "é"]
SYMBOLS = ["A", "B", "C", "d", "_", "Ünknown", "赤"]
LOGICAL_TYPES = ["decimal", "decimal", "date", "time-millis", "time-micros", "duration"]
LOGICAL_TYPES += ["timestamp-millis", "local-timestamp-micros", "big-decimal", "unknown"]
TEXTS = ["", "A note.", 'a "b" \\ c/d', "one\ntwo\t\r\b\f", "\x00\x1f\x7f", "é ü 日本語 😀 \u2028"]
KEYS = ["avro.java.string", "connect.name", "z", "Z", "a b", "é", "\uff5e", "😀", "default"]
KEYS += ["order", "size", "items", "java-class"]
# Java 17 prints some large doubles, such as 2e23, with more digits than later releases do.
FRACTIONS = ["1.0", "1.50", "-0.0", "0.1", "1e3", "1E-3", "0.00099", "9999999.5", "1e7", "2.5e+10"]
FRACTIONS += ["1e-7", "4.9e-324", "1.7976931348623157e308", "3.14159265358979323846", "0e0"]
INTEGERS = ["0", "-0", "1", "-17", "2147483647", "-2147483648"]
LONGS = [*INTEGERS, "2147483648", "9223372036854775807", "-9223372036854775808"]


@dataclass(frozen=True)
class Raw:
    """JSON that is written as it is, such as a number with its own spelling."""

    text: str


@dataclass(eq=False)
class Field:
    name: str
    type: "Type"
    has_default: bool = False
    aliases: list[str] = field(default_factory=list)
    others: dict[str, object] = field(default_factory=dict)


@dataclass(eq=False)
class Type:
    kind: str
    name: str = ""
    namespace: str = ""
    aliases: list[str] = field(default_factory=list)
    # A union's branches, or the one type inside an array or a map.
    inner: list["Type"] = field(default_factory=list)
    fields: list[Field] = field(default_factory=list)
    symbols: list[str] = field(default_factory=list)
    others: dict[str, object] = field(default_factory=dict)

    @property
    def full_name(self) -> str:
        return f"{self.namespace}.{self.name}" if self.namespace else self.name or self.kind


def reachable(root: Type, seen: set[Type]) -> Iterator[Type]:
    """Yields each type once, but for those in `seen`."""
    if root not in seen:
        seen.add(root)
        yield root
        for inner in root.inner + [each.type for each in root.fields]:
            yield from reachable(inner, seen)


class Generator:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.named: list[Type] = []
        self.namespace = random.choice(NAMESPACES)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def type(self, depth: int, kind: str = "") -> Type:
        random = self.random
        if not kind and self.named and self.chance(0.15):
            return random.choice(self.named)
        nested = ["record", "record", "union", "union", "union", "array", "map"] if depth else []
        new = Type(kind or random.choice([*PRIMITIVES, "enum", "enum", "fixed", *nested]))
        if new.kind == "union":
            branches = [self.type(depth - 1) for _ in range(random.choice([0, 1, 1, 2, 2, 3, 4]))]
            self.set_branches(new, [Type("null")] * self.chance(0.6) + branches)
            return new
        new.others = self.others()
        if new.kind in NAMED:
            self.name(new)
        if new.kind in ("array", "map"):
            new.inner = [self.type(depth - 1)]
        elif new.kind == "record":
            for _ in range(random.randint(0, 5)):
                self.add_field(new, depth - 1)
        elif new.kind == "enum":
            new.symbols = random.sample(SYMBOLS, random.randint(0, 4))
            new.others.pop("default", None)
            if new.symbols and self.chance(0.3):
                new.others["default"] = new.symbols[0]
        elif new.kind == "fixed":
            new.others["size"] = random.choice([0, 1, 4, 8, 12])
        if self.chance(0.25):
            self.set_logical_type(new)
        return new

    def name(self, named: Type) -> None:
        named.name = self.random.choice(TYPE_NAMES)
        named.namespace = self.random.choice([self.namespace] * 12 + NAMESPACES)
        # Two types may share a simple name, and seldom a full one.
        if any(each.full_name == named.full_name for each in self.named) and self.chance(0.99):
            named.name += str(len(self.named))
        while self.chance(0.2):
            prefix = self.random.choice(["", "", ".", "shop.", "old.shop."])
            named.aliases.append(prefix + self.random.choice(TYPE_NAMES))
        self.named.append(named)

    def add_field(self, record: Type, depth: int) -> None:
        free = [name for name in FIELD_NAMES if all(name != each.name for each in record.fields)]
        new = Field(self.random.choice(free), self.type(depth), self.chance(0.5))
        new.others = self.others()
        new.others.pop("default", None)
        new.others.pop("order", None)
        if self.chance(0.15):
            new.others["order"] = self.random.choice(["ascending", "descending", "IGNORE"])
        while self.chance(0.1):
            new.aliases.append(self.random.choice(["was", "old name", "z", "Z"] * 6 + FIELD_NAMES))
        record.fields.insert(self.random.randint(0, len(record.fields)), new)

    def set_branches(self, union: Type, branches: list[Type]) -> None:
        """Leaves out what a union may not hold."""
        by_name = {branch.full_name: branch for branch in branches if branch.kind != "union"}
        union.inner = list(by_name.values())

    def set_logical_type(self, target: Type) -> None:
        target.others["logicalType"] = self.random.choice(LOGICAL_TYPES)
        if target.others["logicalType"] == "decimal":
            target.others["precision"] = self.random.choice([0, 2, 9, 10, 38, "9"])
            if self.chance(0.7):
                target.others["scale"] = self.random.choice([0, 2, 9, -1])

    def others(self) -> dict[str, object]:
        others: dict[str, object] = {}
        if self.chance(0.25):
            others["doc"] = self.random.choice([*TEXTS, None, 7])
        while self.chance(0.2):
            others[self.random.choice(KEYS)] = self.json(2)
        return others

    def json(self, depth: int) -> object:
        random = self.random
        if depth and self.chance(0.2):
            return [self.json(depth - 1) for _ in range(random.randint(0, 3))]
        if depth and self.chance(0.25):
            return {key: self.json(depth - 1) for key in random.sample(KEYS, random.randint(0, 3))}
        return random.choice([None, True, self.number(), Raw(random.choice(LONGS)), *TEXTS[1:4]])

    def number(self) -> Raw:
        digits, exponent = self.random.uniform(-10, 10), self.random.randint(-12, 6)
        return Raw(self.random.choice([*FRACTIONS, *[f"{digits}e{exponent}"] * 8]))

    def change(self, root: Type, fixed: set[Type]) -> None:
        """Makes one change anywhere but in the types that are `fixed`."""
        targets = list(reachable(root, set(fixed)))
        target = self.random.choice(targets + [each for each in targets if each.fields] * 2)
        if target.kind in NAMED and self.chance(0.25):
            self.rename(target)
        elif target.kind == "record":
            self.change_fields(target)
        elif target.kind == "union":
            kept = [each for each in target.inner if self.chance(0.8)]
            branches = kept + [self.type(1)] * self.chance(0.6)
            self.set_branches(target, self.random.sample(branches, len(branches)))
        elif target.kind == "enum":
            kept_symbols = target.symbols[:1] + [it for it in target.symbols if self.chance(0.7)]
            target.symbols = list(dict.fromkeys([*kept_symbols, self.random.choice(SYMBOLS)]))
        elif target.kind == "fixed":
            target.others["size"] = self.random.choice([4, 8])
        elif target.inner:
            target.inner = [self.replacement(target.inner[0])]
        elif self.chance(0.3):
            self.set_logical_type(target)
        else:
            target.kind = self.random.choice(PRIMITIVES)

    def rename(self, target: Type) -> None:
        if self.chance(0.6):
            target.aliases.append(self.random.choice([target.name, target.full_name]))
        if self.chance(0.6):
            target.name += "V2"
        if self.chance(0.5):
            target.namespace = self.random.choice(NAMESPACES)

    def change_fields(self, record: Type) -> None:
        change = self.random.choice(["add", "add", "remove", "rename", "retype", "retype", "order"])
        if change == "add" or not record.fields:
            self.add_field(record, 1)
            return
        target = self.random.choice(record.fields)
        if change == "remove":
            record.fields.remove(target)
        elif change == "rename":
            target.aliases += [target.name] * self.chance(0.6)
            target.name += "2"
        elif change == "retype":
            target.type = self.replacement(target.type)
        else:
            self.random.shuffle(record.fields)

    def replacement(self, old: Type) -> Type:
        if old.kind == "union" and old.inner and self.chance(0.5):
            return self.random.choice(old.inner)
        if self.chance(0.4):
            return self.type(1)
        union = Type("union")
        self.set_branches(union, [self.type(1), old])
        return union
