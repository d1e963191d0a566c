"""Strict JSON: parsing, comparing, and the part of JSON Schema that tools and response formats use."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Iterator, Mapping
from typing import Any

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}
_BOUNDS = {
    "minimum": ("number", operator.ge),
    "maximum": ("number", operator.le),
    "exclusiveMinimum": ("number", operator.gt),
    "exclusiveMaximum": ("number", operator.lt),
    "minLength": ("string", operator.ge),
    "maxLength": ("string", operator.le),
    "minItems": ("array", operator.ge),
    "maxItems": ("array", operator.le),
}
_ONE_SCHEMA = ("items", "additionalProperties")
_MANY_SCHEMAS = ("allOf", "anyOf", "oneOf", "prefixItems")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_PLAIN_RULES = ("type", "const", "enum", "required")
_ANNOTATIONS = ("title", "description", "default", "examples", "deprecated", "$schema", "$id", "$comment")


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("a key appears twice")
    return value


def parse(text: str) -> Any:
    """Like json.loads, but refuses what only Python would take. Raises ValueError."""
    try:
        return json.loads(text, parse_constant=_no_constant, object_pairs_hook=_no_repeats)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def is_type(value: Any, name: str) -> bool:
    """True is no number here, and 3.0 no integer: typed clients refuse both."""
    return isinstance(value, _TYPES.get(name, ())) and (name == "boolean" or not isinstance(value, bool))


def same(left: Any, right: Any) -> bool:
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def violation(value: Any, schema: Mapping[str, Any]) -> str | None:
    """The first way in which `value` breaks `schema`, if any."""
    return next(_violations(value, schema, schema, "$"), None)


def _violations(value: Any, schema: Any, root: Mapping[str, Any], at: str) -> Iterator[str]:
    if not isinstance(schema, Mapping):
        if schema is False:
            yield f"{at} is not in the schema"
        return
    if "$ref" in schema:
        yield from _violations(value, _referred(schema["$ref"], root), root, at)
    names = [schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type")
    if names and not any(is_type(value, name) for name in names):
        actual = next((name for name in _TYPES if is_type(value, name)), "unknown")
        yield f"{at} has type {actual}, not {' or '.join(map(str, names))}"
    allowed = [schema["const"]] if "const" in schema else schema.get("enum")
    if allowed is not None and not any(same(value, choice) for choice in allowed):
        yield f"{at} is not one of {allowed}"
    for word, (kind, holds) in _BOUNDS.items():
        if (
            is_type(schema.get(word), "number")
            and is_type(value, kind)
            and not holds(value if kind == "number" else len(value), schema[word])
        ):
            yield f"{at} breaks {word} {schema[word]}"
    if _compiles(schema.get("pattern")) and isinstance(value, str) and not re.search(schema["pattern"], value):
        yield f"{at} does not match {schema['pattern']}"
    for part in schema.get("allOf", ()):
        yield from _violations(value, part, root, at)
    for word in ("anyOf", "oneOf"):
        fits = sum(next(_violations(value, part, root, at), None) is None for part in schema.get(word, ()))
        if word in schema and (fits == 0 or (word == "oneOf" and fits > 1 and not any(_unchecked(schema, root, "")))):
            yield f"{at} fits {fits} of the types under {word}"
    if isinstance(value, dict):
        yield from (f"{at}.{key} is missing" for key in schema.get("required", ()) if key not in value)
        for key, item in value.items():
            for rule in _rules_of(key, schema):
                yield from _violations(item, rule, root, f"{at}.{key}")
    if isinstance(value, list):
        first = schema.get("prefixItems", ())
        for index, item in enumerate(value):
            rule = first[index] if index < len(first) else schema.get("items")
            yield from _violations(item, rule, root, f"{at}[{index}]")


def _rules_of(key: str, schema: Mapping[str, Any]) -> list[Any]:
    patterns = schema.get("patternProperties", {})
    rules = [rule for pattern, rule in patterns.items() if _compiles(pattern) and re.search(pattern, key)]
    rules += [rule for name, rule in schema.get("properties", {}).items() if name == key]
    return rules or ([schema.get("additionalProperties")] if all(map(_compiles, patterns)) else [])


def _compiles(pattern: Any) -> bool:
    try:
        re.compile(pattern)
    except (re.error, TypeError):
        return False
    return True


def _referred(reference: Any, root: Mapping[str, Any]) -> Any:
    """None unless it is a pointer into this schema."""
    start, *steps = str(reference).split("/")
    found: Any = root if start == "#" else None
    for step in steps:
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, Mapping) else None
    return found


def unchecked(schema: Mapping[str, Any]) -> list[str]:
    """The place of each keyword that `violation` does not apply, such as properties.day.format."""
    return list(_unchecked(schema, schema, ""))


def _unchecked(schema: Any, root: Mapping[str, Any], at: str) -> Iterator[str]:
    for word, rule in schema.items() if isinstance(schema, Mapping) else ():
        if word in _ONE_SCHEMA and isinstance(rule, (Mapping, bool)):
            yield from _unchecked(rule, root, f"{at}{word}.")
        elif word in _MANY_SCHEMAS and isinstance(rule, list):
            for index, part in enumerate(rule):
                yield from _unchecked(part, root, f"{at}{word}[{index}].")
        elif word in _NAMED_SCHEMAS and isinstance(rule, Mapping):
            for name, part in rule.items():
                if word == "patternProperties" and not _compiles(name):
                    yield f"{at}{word}.{name}"
                yield from _unchecked(part, root, f"{at}{word}.{name}.")
        elif not (
            word in (*_PLAIN_RULES, *_ANNOTATIONS)
            or (word in _BOUNDS and is_type(rule, "number"))
            or (word == "pattern" and _compiles(rule))
            or (word == "$ref" and _referred(rule, root) is not None)
        ):
            yield f"{at}{word}"


def record(**fields: Any) -> dict[str, Any]:
    """The schema of an object with exactly these fields. A field given as a word is that type."""
    return {
        "type": "object",
        "properties": {name: {"type": rule} if isinstance(rule, str) else rule for name, rule in fields.items()},
        "required": list(fields),
        "additionalProperties": False,
    }
