"""Seeded JSON schemas that frit can enforce, with references, unions, bounds and nesting."""

import random

NAMES = ["a", "id", "größe", 'say "hi"', "a/b", "items", "type", "x y", "日本"]
CONSTANTS = [None, True, 0, -7, 2.5, "", "red", 'a"\\\n', "é😀", [1, "b"], {"k": [None]}]
PATTERNS = ["^[a-f]{2,4}$", r"^\d+-(x|yz)$", "^é.", "^(ab+)?$", "^[^a]{1,3}$"]
FORMATS = ["date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid"]


def random_schema(seed):
    """Some value is valid for it. `node` is recursive."""
    chance = random.Random(seed)

    def limits(lower, upper, least, most):
        return dict(chance.sample([(lower, least), (upper, most)], chance.randint(0, 2)))

    def number(kind):
        least = chance.choice([0, -1, 7, -250, 0.25, -3.125, 99999, 1.5e10])
        lower, upper = chance.choice(["minimum", "exclusiveMinimum"]), chance.choice(["maximum", "exclusiveMaximum"])
        return {"type": kind} | limits(lower, upper, least, least + chance.choice([2, 3.5, 1234]))

    def string():
        extra = [limits("minLength", "maxLength", 2, 5)] * 2
        extra += [{"pattern": chance.choice(PATTERNS)}, {"format": chance.choice(FORMATS)}]
        return {"type": "string"} | chance.choice(extra)

    def record(depth):
        names = chance.sample(NAMES, chance.randint(1, 3))
        schema = {"type": "object", "properties": {name: value(depth) for name in names}}
        schema["required"] = [name for name in names if chance.random() < 0.6]
        return schema | chance.choice([{}, {"additionalProperties": False}, {"additionalProperties": value(0)}])

    def tagged(tag, depth):
        return {"type": "object", "properties": {"tag": {"const": tag}, "v": value(depth)}, "required": ["tag"]}

    def value(depth):
        leaves = [
            lambda: number("integer"),
            lambda: number("number"),
            string,
            string,
            lambda: {"type": chance.sample(["null", "boolean", "integer", "string"], 2)},
            lambda: {"enum": chance.sample(CONSTANTS, 3)},
            lambda: {"$ref": "#/$defs/small", "minimum": 3},
        ]
        inner = depth - 1
        branches = [
            lambda: record(inner),
            lambda: record(inner),
            lambda: {"type": "array", "items": value(inner)} | limits("minItems", "maxItems", 1, 3),
            lambda: {"type": "array", "prefixItems": [value(inner), value(0)], "items": False, "minItems": 1},
            lambda: {"type": "object", "additionalProperties": value(inner), "maxProperties": 2},
            lambda: {"anyOf": [value(inner), value(inner)]},
            lambda: {"oneOf": [tagged("a", inner), tagged("b", inner), {"type": "null"}]},
            lambda: {"allOf": [{"$ref": "#/$defs/node"}, {"required": ["next"]}]},
            lambda: {"$ref": "#/$defs/node"},
        ]
        return chance.choice(branches if depth > 0 and chance.random() < 0.8 else leaves)()

    node = {"type": "object", "properties": {"v": value(0), "next": {"$ref": "#/$defs/node"}}, "required": ["v"]}
    return value(3) | {"$defs": {"small": {"type": "integer", "minimum": -5, "maximum": 12}, "node": node}}
