"""Which gates a service must pass, with their options."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...module_utils.base.errors import HearthError
from ...module_utils.model.specs import ServiceSpec
from ...module_utils.proof.client.gate import REQUESTS
from ...module_utils.proof.gates.catalog import GATES, check_options, find, suits, unchecked
from ...module_utils.proof.gates.evals import read_cases
from ...module_utils.proof.gates.vision import ONE_IMAGE
from ...module_utils.sglang.reserved import MEDIA_LIMITS, TOOL_PARSER
from ...module_utils.sglang.routes import closed_routes
from ...module_utils.sglang.traits import Trait
from . import values
from .layers import Layer

Gates = dict[str, dict[str, Any]]
MEDIA_CASES = {"image": ("images-at-limit", "too-many-images"), "video": ("video",)}
# Only the engine itself says what it lacks, and the router passes every reply on unread.
_IF_THE_ENGINE_HAS_IT = {"optional": True, "stages": ["direct"]}


def merge(layers: Sequence[Layer], spec: ServiceSpec, adapters: Sequence[str] = ()) -> Gates:
    """Checked, and in the catalog's order whatever the inventory's."""
    gates = _written(layers)
    full = not any(layer.is_recipe and layer.data.get("gates") for layer in layers)
    for gate, options in _defaults(spec, full).items():
        gates.setdefault(gate, options)
    if spec["kind"] == "chat":
        _cover_what_is_served(gates, spec)
    if "cache" in gates and spec["cache"] is None and not _names(layers[-1], "cache"):
        gates["cache"].setdefault("skip", "The hierarchical cache is off.")
    if adapters or "adapters" in gates:
        gates.setdefault("adapters", {})["names"] = list(adapters)

    problems, checked = layers[-1].problems, {}
    for gate in (gate for gate in GATES if gate in gates):
        with problems.at(f"gates.{gate}"):
            _fit_to_kind(gate, gates[gate], spec["kind"])
            if gate == "evals" and not (gates[gate].get("cases") or gates[gate].get("skip")):
                raise HearthError("It has no case to run. Give `file`, a JSON Lines file on the controller.")
            checked[gate] = options = check_options(gate, {**_implied(gate, spec), **gates[gate]})
            for note in unchecked(gate, options):
                problems.note(f"gates.{gate}", note)
            closed = closed_routes({gate: options})
            if closed and spec["kind"] == "chat" and "keep_open" not in gates[gate]:
                how = f"To serve them unproven, add `keep_open: [{', '.join(closed)}]` beside skip."
                problems.note(f"gates.{gate}", f"It is skipped, so the router closes its routes. {how}")
            if gate == "health" and (options["skip"] or not options["blocking"]):
                raise HearthError("It proves that the right model answers, so it cannot be skipped or advisory.")
            if options["alias"] and options["alias"] not in spec["aliases"]:
                raise HearthError(f"Its alias {options['alias']} is not one of {', '.join(spec['aliases'])}.")
    return checked


def _written(layers: Sequence[Layer]) -> Gates:
    gates: Gates = {}
    for layer in layers:
        named = values.fields(_as_mapping(layer.data.get("gates")), GATES, layer.problems, "gates")
        for gate, written in named.items():
            with layer.problems.at(f"gates.{gate}"):
                below = {key: value for key, value in gates.get(gate, {}).items() if key != "skip"}
                if layer.is_recipe and "demand" in find(gate).options:
                    below.setdefault("demand", ["*"])  # its author knows what the model can do
                gates[gate] = {**below, **_options(written)}
                if gate == "evals":
                    _read_cases(gates[gate], layer)
    return gates


def _read_cases(options: dict[str, Any], layer: Layer) -> None:
    """The host gets the cases themselves, so that a generation keeps those that proved it."""
    name = options.pop("file", None)
    if name is not None:
        cases = read_cases(layer.text_file(values.text(name))["content"], name)
        options["cases"] = [*values.items(options.get("cases") or []), *cases]


def _defaults(spec: ServiceSpec, full: bool) -> Gates:
    gates: Gates = {"health": {}, "fidelity": {}}
    if spec["kind"] != "chat":
        gates.update({spec["kind"]: {}, "speed": {}})
    elif full:
        tools = {} if TOOL_PARSER in spec["args"] else dict(_IF_THE_ENGINE_HAS_IT)
        gates.update(retrieval={}, tool_calls=tools, speed={})
    if spec["cache"] is not None:
        gates["cache"] = {}
    return gates


def _cover_what_is_served(gates: Gates, spec: ServiceSpec) -> None:
    """Add the gate of each route and feature that no layer has named. It asks as health does."""
    unnamed: Gates = {"json": {}, "vision": {}, "responses": {}, "messages": {}, "completions": {}}
    limits = spec["args"].get(MEDIA_LIMITS)
    images = limits.get("image") if isinstance(limits, dict) else None
    if images == 0:
        unnamed["vision"] = {"skip": f"{MEDIA_LIMITS} allows no image."}
    elif images == 1:
        unnamed["vision"] = {"select": ONE_IMAGE}
    if Trait.RESPONSES_ARE_INCOMPLETE.of(spec["engine"].get("version")):
        unnamed["responses"] = {"skip": "This version of SGLang takes no function tools in the Responses API."}
    for gate, options in unnamed.items():
        if gate not in gates:
            like_health = {name: gates["health"][name] for name in (*REQUESTS, "timeout") if name in gates["health"]}
            offered = {**like_health, **_IF_THE_ENGINE_HAS_IT, **options}
            gates[gate] = {name: value for name, value in offered.items() if name in find(gate).table}
        elif gate in ("responses", "messages") and TOOL_PARSER not in spec["args"]:
            gates[gate] = {**_IF_THE_ENGINE_HAS_IT, **gates[gate]}


def _fit_to_kind(gate: str, options: dict[str, Any], kind: str) -> None:
    """A gate that needs generated text is skipped on the record, since a recipe or a shared list may have named it."""
    if gate in ("health", "adapters") and kind != "chat" and options.get("cases"):
        raise HearthError(f"Its cases are chat prompts. Give rankings under gates.{kind}.cases instead.")
    if suits(gate, kind) or options.get("skip"):
        return
    if not suits(gate, "chat"):
        raise HearthError(f"This service's kind is {kind}. Set `kind: {gate}`, or remove the gate.")
    options["skip"] = f"It needs generated text, and this service's kind is {kind}."


def _implied(gate: str, spec: ServiceSpec) -> dict[str, Any]:
    """The options that follow from the rest of the service."""
    if gate == "admission":
        return _admission(spec)
    if gate == "fidelity" and spec["device"] == "cpu":  # where the usual size would take many minutes
        return {"replies": 2, "reply_tokens": 32, "long_tokens": 0}
    return {}


def _admission(spec: ServiceSpec) -> dict[str, Any]:
    """The gate tests the limits that the flags declare, so that the two cannot drift apart."""
    limits = spec["args"].get(MEDIA_LIMITS)
    limits = limits if isinstance(limits, dict) else {}
    cases = [case for kind, names in MEDIA_CASES.items() if kind in limits for case in names]
    counts = {f"max_{kind}s": limits[kind] for kind in MEDIA_CASES if kind in limits}
    return {"select": [*cases, "long-prompt", "long-prompt-streamed"], **counts}


def _as_mapping(written: Any) -> Any:
    """A list of names means those gates with their defaults."""
    if not isinstance(written, (list, str)):
        return written
    gates: dict[str, Any] = {}
    for item in values.items(written):
        gates.update(item if isinstance(item, dict) else dict.fromkeys(str(item).replace(",", " ").split()))
    return gates


def _names(layer: Layer, gate: str) -> bool:
    written = _as_mapping(layer.data.get("gates"))
    return isinstance(written, dict) and gate in written


def _options(written: Any) -> dict[str, Any]:
    if written is None or written is True:
        return {}
    if not isinstance(written, dict):
        raise HearthError("Give its options, or write `{skip: the reason}`: a gate is left out only on the record.")
    options: dict[str, Any] = {}
    for key, value in values.mapping(written).items():
        if values.snake(key) in options:
            raise HearthError(f"{values.snake(key)} is given twice, in two spellings. Keep one.")
        options[values.snake(key)] = values.json_value(value)
    if options.get("skip") is True:
        raise HearthError("skip takes the reason, which goes into the evidence. Write `skip: the reason`.")
    if options.get("skip") is False:
        del options["skip"]
    return options
