"""Laying a variant's keys over a service's entry. The result is an entry, so what is tried is what would be adopted."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ...module_utils.base.errors import HearthError
from ...module_utils.sglang.reserved import TRUST
from ...module_utils.sglang.spelling import first_name
from ..inventory import arguments, engines, environment, values
from ..inventory.flag_check import FlagCheck
from ..inventory.layers import HINTS, SERVICE_KEYS, Layer
from ..inventory.problems import Problems
from ..inventory.spelling import flag_name

FIXED = {
    "name": "A variant's name is its key in compare_variants.",
    "gates": "Every variant is judged by the service's own gates. Change them there.",
    "nodes": "A comparison runs on one host.",
    "state": "Every variant is started.",
}
Entry = dict[str, Any]


def laid_over(service: Entry, variant: Any, problems: Problems) -> Entry:
    """As a service lies over its recipe: mappings merge, null takes a key out, and patches add up."""
    below, above = _spelled(service, Problems()), _spelled(variant, problems)
    for key in FIXED.keys() & above.keys():
        problems.error(key, f"A variant cannot set it. {FIXED[key]}")
        del above[key]
    if above.get("model") not in (None, below.get("model")):
        below.pop("revision", None)  # it belongs to its repository
    if not _models(above) <= _models(below):
        below["args"].pop(TRUST, None)  # it was given for other code
    entry = {**below, **above}
    for key in ("files", "needs", "resolved", "cache"):
        if isinstance(below.get(key), dict) and isinstance(above.get(key), dict):
            entry[key] = {**below[key], **above[key]}
    if below.get("draft") and isinstance(above.get("draft"), dict) and "model" not in above["draft"]:
        draft = below["draft"] if isinstance(below["draft"], dict) else {"model": below["draft"]}
        entry["draft"] = {**draft, **above["draft"]}
    with problems.at("env"):
        if above.get("env"):
            entry["env"] = {**environment.entries(below.get("env")), **environment.entries(above["env"])}
    if above.get("secrets"):
        entry["secrets"] = [*values.items(below.get("secrets")), *values.items(above["secrets"])]
    if above.get("engine"):
        entry["engine"] = _engine(below.get("engine"), above["engine"], problems)
    entry["args"] = _args(below["args"], above["args"])
    with problems.at("files"), suppress(HearthError):  # the service's own check names a bad flag
        for flag in map(flag_name, values.mapping(above.get("files"))):
            if flag not in above["args"]:
                entry["args"].pop(flag, None)
        if isinstance(entry.get("files"), dict):
            entry["files"] = {
                flag: path for flag, path in entry["files"].items() if flag_name(flag) not in above["args"]
            }
    return {key: value for key, value in entry.items() if key != "args" or value}


def _models(entry: Entry) -> set[str]:
    draft = entry.get("draft")
    return {
        str(name) for name in (entry.get("model"), draft.get("model") if isinstance(draft, dict) else draft) if name
    }


def _spelled(entry: Any, problems: Problems) -> Entry:
    layer = Layer(values.fields(entry, SERVICE_KEYS, problems, hints=HINTS), (), problems)
    arguments.spell([layer])
    return layer.data


def _args(below: Entry, above: Entry) -> Entry:
    """A flag replaces itself under any of its names."""
    description = FlagCheck({}).description

    def subject(flag: str) -> str:
        return first_name(description, flag.removeprefix("no-"))

    switched_on = {subject(flag) for flag, value in below.items() if value is True}
    kept = {flag: value for flag, value in below.items() if subject(flag) not in map(subject, above)}
    return kept | {
        flag: False if value is None and subject(flag) in switched_on else value for flag, value in above.items()
    }


def _engine(under: Any, over: Any, problems: Problems) -> Entry:
    """Another source leaves the earlier one's pins behind."""
    below, above = (engines.engine_layer(Layer({"engine": each}, (), problems)).data for each in (under, over))
    source = next((key for key in engines.SOURCES if above.get(key) is not None), None)
    if source and above[source] != below.get(source):
        carried = {"check_flags_on_host", *engines.APPLIES[source]} - {"ref", "lock"}
        below = {
            key: value for key, value in below.items() if key in carried and (source != "image" or key == "runtime")
        }
    merged = {**below, **above}
    for key in ("patches", "without_patches"):
        if above.get(key) and below.get(key):
            merged[key] = [
                *values.items(below[key]),
                *(each for each in values.items(above[key]) if each not in values.items(below[key])),
            ]
    return merged
