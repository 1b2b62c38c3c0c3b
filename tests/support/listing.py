"""What real clients and the two directories require of a listed tool, written from their rules alone."""

import json
import re
import warnings
from collections.abc import Iterable, Iterator

from support import TESTS, Json
from support.processes import run
from support.tools import require

AWKWARD_API = TESTS / "laptop/awkward-api.yaml"
"""A small description with everything that some client refuses."""

# Cursor allows 60 characters with the server's name.
LONGEST_NAME = 48
HINTS = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"]
HTML = re.compile(r"</(p|a|b|i|em|strong|code|ul|ol|li|div|span|h\d)>|<br ?/?>|<a href")
LOOKAROUND_OR_PROPERTY = re.compile(r"\(\?<?[=!]|\\[pP]")
MAPS_OF_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
DATA = {"const", "default", "enum", "examples", "dependentRequired"}


def schemas_in(value: Json, path: str) -> Iterator[tuple[str, Json]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from schemas_in(item, f"{path}/{index}")
    elif isinstance(value, dict):
        yield path, value
        for keyword, inner in value.items():
            if keyword in MAPS_OF_SCHEMAS:
                for name, schema in inner.items():
                    yield from schemas_in(schema, f"{path}/{keyword}/{name}")
            elif keyword not in DATA:
                yield from schemas_in(inner, f"{path}/{keyword}")


def violations(tools: Iterable[Json]) -> list[str]:
    """One line for each rule that a tool breaks."""
    found: list[str] = []
    patterns: dict[str, str] = {}
    for tool in tools:
        found += (f"{tool['name']}: {rule}" for rule, holds in _tool_rules(tool).items() if not holds)
        for key in ("inputSchema", "outputSchema"):
            for path, schema in schemas_in(tool.get(key), f"{tool['name']}/{key}"):
                found += (f"{path}: {rule}" for rule, holds in _schema_rules(schema).items() if not holds)
                own = [schema["pattern"]] if "pattern" in schema else []
                patterns |= dict.fromkeys([*own, *schema.get("patternProperties", [])], path)
    return found + [f"{patterns[pattern]}: every engine takes {pattern}" for pattern in _unportable(list(patterns))]


def _tool_rules(tool: Json) -> dict[str, bool]:
    schema, hints = tool["inputSchema"], tool.get("annotations", {})
    arguments = schema.get("properties", {})
    return {
        "its name is short and plain": bool(re.fullmatch(rf"[a-zA-Z0-9_-]{{1,{LONGEST_NAME}}}", tool["name"])),
        "it has a title": bool(tool.get("title")) and hints.get("title") == tool["title"],
        "it has every hint": all(isinstance(hints.get(hint), bool) for hint in HINTS),
        "it does not both only read and destroy": not (hints.get("readOnlyHint") and hints.get("destructiveHint")),
        "it has a description with no HTML": bool(tool["description"]) and not _has_html(tool["description"]),
        "its input is an object with properties": schema.get("type") == "object" and "properties" in schema,
        "its input has no union at the top": not schema.keys() & {"allOf", "anyOf", "oneOf", "not", "enum", "const"},
        "its arguments' names are safe": all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in arguments),
        "its arguments' schemas are objects": all(isinstance(argument, dict) for argument in arguments.values()),
        "its output is an object": tool.get("outputSchema", schema).get("type") == "object",
    }


def _schema_rules(schema: Json) -> dict[str, bool]:
    items = schema.get("items")
    return {
        "an array has items": schema.get("type") != "array" or (isinstance(items, dict) and bool(items)),
        "type is one name": isinstance(schema.get("type", ""), str),
        "its description has no HTML": not _has_html(schema.get("description", "")),
    }


def _has_html(text: str) -> bool:
    """In Markdown's code, a tag is an example."""
    return "<" in text and bool(HTML.search(re.sub(r"(`+).*?\1", "", text, flags=re.S)))


def _unportable(patterns: list[str]) -> list[str]:
    """Asks JavaScript's and Python's own engines."""
    script = """
        const refused = (pattern) => { try { new RegExp(pattern, "u") } catch { return true } };
        console.log(JSON.stringify(JSON.parse(fs.readFileSync(0)).filter(refused)))
    """
    refused = run(require("node"), "-e", script, stdin=json.dumps(patterns)).json() if patterns else []
    return [pattern for pattern in patterns if pattern in refused or not _suits_openai(pattern)]


def _suits_openai(pattern: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except re.error:
        return False
    return not LOOKAROUND_OR_PROPERTY.search(re.sub(r"\\[^pP]", "", pattern))
