"""Every gate by name: checking its options, and running it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...base.errors import HearthError
from ...base.spelling import suggest
from ...model.gates import GateResult
from ...model.specs import KINDS
from ...model.target import Target
from ..client import values
from ..client.gate import Gate
from ..client.options import check_table
from ..client.runner import UNFINISHED, execute
from . import (
    adapters,
    admission,
    cache,
    client,
    coding,
    completions,
    evals,
    fidelity,
    health,
    messages,
    pooling,
    responses,
    retrieval,
    speed,
    structured,
    tool_calls,
    vision,
)

_BY_NAME = {
    gate.name: gate
    for gate in (
        health.GATE,
        adapters.GATE,
        pooling.EMBEDDING,
        pooling.RERANK,
        tool_calls.GATE,
        structured.GATE,
        coding.GATE,
        vision.GATE,
        responses.GATE,
        messages.GATE,
        completions.GATE,
        admission.GATE,
        retrieval.GATE,
        cache.GATE,
        fidelity.GATE,
        speed.GATE,
        evals.GATE,
        client.GATE,
    )
}
GATES = tuple(_BY_NAME)


def suits(gate: str, kind: str) -> bool:
    """Whether a service of this kind can be put to it. A gate that is named after a kind is for that kind alone."""
    if gate == "adapters":
        return kind != "rerank"
    return gate in ("health", "client", "fidelity") or kind == (gate if gate in KINDS else "chat")


def find(gate: str) -> Gate:
    if gate not in _BY_NAME:
        raise HearthError(f"There is no gate '{gate}'. {suggest(gate, GATES)}")
    return _BY_NAME[gate]


def check_options(gate: str, options: Mapping[str, Any] | None) -> dict[str, Any]:
    """Every option of the gate, validated and coerced, with defaults filled in. Checking again changes nothing."""
    definition = find(gate)
    checked = check_table(f"Gate {gate}", definition.table, {} if options is None else options)
    for name, reason in checked["waive"].items():
        if name == UNFINISHED:
            raise HearthError(f"Gate {gate}: cases that never ran cannot be waived. Raise timeout, or use skip.")
        if not isinstance(name, str) or not isinstance(reason, str) or not reason.strip():
            raise HearthError(f"Gate {gate}: the waiver of '{name}' needs a reason, which goes into the evidence.")
    if checked["skip"]:
        return checked
    names = [UNFINISHED, *(checked.get("select") or ()), *(case["name"] for case in checked.get("cases", ()))]
    for name in names:
        if names.count(name) > 1:
            raise HearthError(f"Gate {gate} has two cases named '{name}'. Rename or remove one.")
    if checked.get("select") is not None and len(names) == 1 and gate != "health":
        raise HearthError(f"Gate {gate} has no case to run. Select one, or give skip with a reason.")
    if definition.check:
        definition.check(checked)
    return checked


def unchecked(gate: str, options: Mapping[str, Any]) -> list[str]:
    """A sentence for each of the user's cases whose schema says more than the gate can check."""
    schemas, notes = find(gate).schemas, []
    for case in options["cases"] if schemas and not options["skip"] else ():
        if schemas and (words := [word for schema in schemas(case) for word in values.unchecked(schema)]):
            listed = ", ".join(dict.fromkeys(words))
            notes.append(f"In the case {case['name']}, these schema keywords are sent but unchecked: {listed}.")
    return notes


def run_gate(gate: str, target: Target, options: Mapping[str, Any] | None = None) -> GateResult:
    """Run one gate. Bad options or an unusable url raise HearthError; nothing that the server does raises."""
    checked = check_options(gate, options)
    result = execute(gate, find(gate).run, target, checked)
    return {**result, "msg": "\n".join([result["msg"], *unchecked(gate, checked)])}
