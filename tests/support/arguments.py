"""Makes up arguments that a tool's input schema accepts, as many of them as it can."""

import random
from contextlib import suppress
from functools import cache

from support import Json

# Every character that means something in a URL or a form.
AWKWARD = "a b&c=d/e?f#g%20+é,"
FORMATS = {
    "date": "2027-01-31",
    "date-time": "2027-01-31T12:00:00Z",
    "email": "ann+1@example.test",
    "uri": "https://example.test/a?b=c&d",
    "uuid": "0b6f1f0e-5a52-4c3e-9a57-3f2f6f0c9a11",
}
DEPTH = 6
ATTEMPTS = 12


class Unsatisfied(Exception):
    """No value was found that the schema accepts."""


class Arguments:
    """Guesses, and keeps a guess only if the `jsonschema` package accepts it."""

    def __init__(self, schema: Json, seed: str) -> None:
        from jsonschema import Draft202012Validator

        self._root = schema
        self._validator = Draft202012Validator(schema)
        self._random = random.Random(seed)

    def make(self) -> Json:
        return self._valid(self._root, 0)

    def _valid(self, schema: Json, depth: int) -> Json:
        for attempt in range(ATTEMPTS):
            with suppress(Unsatisfied):
                value = self._guess(schema, depth, attempt)
                if self._validator.evolve(schema=schema).is_valid(value):
                    return value
        raise Unsatisfied(schema)

    def _flattened(self, schema: Json) -> Json:
        """One schema for its reference, all of its `allOf` and one of its alternatives."""
        if isinstance(schema, bool):
            return {}
        parts = list(schema.get("allOf", []))
        parts += [self._random.choice(schema[keyword]) for keyword in ("anyOf", "oneOf") if keyword in schema]
        if "$ref" in schema:
            parts.append(self._root["$defs"][schema["$ref"].rpartition("/")[2]])
        flat: Json = {}
        for part in [schema, *map(self._flattened, parts)]:
            properties = {**part.get("properties", {}), **flat.get("properties", {})}
            required = [*flat.get("required", []), *part.get("required", [])]
            flat = {**part, **flat, "properties": properties, "required": required}
        return flat

    def _guess(self, schema: Json, depth: int, attempt: int) -> Json:
        schema = self._flattened(schema)
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return self._random.choice(schema["enum"])
        kind = schema.get("type", "object" if schema["properties"] else "string")
        match self._random.choice([one for one in kind if one != "null"] or kind) if isinstance(kind, list) else kind:
            case "object":
                return self._object(schema, depth, attempt)
            case "array":
                length = max(schema.get("minItems", 1), 1 if attempt or depth > 2 else 2)
                return [self._valid(schema.get("items", {}), depth + 1) for _ in range(length)]
            case "integer" | "number":
                least = schema.get("minimum", 1)
                return least if attempt > 2 else least + self._random.randrange(1, 90)
            case "boolean":
                return self._random.random() < 0.5
            case "null":
                return None
        return self._string(schema, attempt)

    def _object(self, schema: Json, depth: int, attempt: int) -> Json:
        others = schema.get("additionalProperties", {})
        fields = schema["properties"] or ({} if others is False else {"key": others})
        value = {name: self._valid(fields.get(name, {}), depth + 1) for name in schema["required"]}
        for name, field in fields.items():
            # Fewer with each attempt, for fields that exclude one another.
            if name not in value and depth < DEPTH and self._random.random() < 0.7**attempt:
                with suppress(Unsatisfied):
                    value[name] = self._valid(field, depth + 1)
        return value

    def _string(self, schema: Json, attempt: int) -> Json:
        if schema.get("contentEncoding") == "base64":
            return "aGVsbG8="
        if schema.get("format") in FORMATS:
            return FORMATS[schema["format"]]
        if attempt < 2:
            return f"{AWKWARD}{self._random.randrange(10**6)}"[: schema.get("maxLength")]
        least = schema.get("minLength", 3)
        return _matching(schema["pattern"], least) if "pattern" in schema else "a" * least


@cache
def _matching(pattern: str, least: int) -> str:
    from hypothesis import Phase, find, settings, strategies

    texts = strategies.from_regex(pattern, alphabet=strategies.characters(min_codepoint=32, max_codepoint=126))
    once = settings(database=None, phases=[Phase.generate])
    return find(texts, lambda text: len(text) >= least, settings=once, random=random.Random(1))
