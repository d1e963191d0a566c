"""A gate on its own, as the accept_* modules offer it: the target and the gate's options in one table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...base.errors import HearthError
from ...model.fidelity import Origin, Reference, Yardsticks
from ...model.gates import GateResult
from ...model.specs import KINDS
from ...model.target import Target
from ..client import options
from ..client.options import Option
from ..client.tokenizer import Markers, read_markers
from ..fidelity import reference_file
from . import catalog

_TARGET = {
    "url": Option("str", "The server's address, without /v1.", required=True),
    "model": Option("str", "The model's name, or an alias.", required=True),
    "api_key": Option("str", "Sent as a bearer token."),
    "ca_file": Option("str", "Certificates to trust for HTTPS, in place of the system's."),
    "context_length": Option("int", "The declared context. Without it, what /v1/models reports.", least=1),
    "routed": Option("bool", "The model is an alias behind a router, so replies may name another model.", False),
}
_TARGET_OF_GATE = {
    "health": {
        "model_path": Option("str", "The checkpoint's path, which the server must report."),
        "kind": Option("str", "What the server does, and so what it is asked.", "chat", choices=KINDS),
    },
    "adapters": {
        "kind": Option("str", "Whether words or vectors are compared.", "chat", choices=("chat", "embedding"))
    },
    "fidelity": {"kind": Option("str", "What the server does, and so what is compared.", "chat", choices=KINDS)},
    "speed": {
        "baseline": Option("dict", "The metrics of an earlier run of this gate, to compare with."),
        "bandwidth_limit": Option("float", "Tokens a second that memory bandwidth allows one stream.", least=0),
    },
}
_TOKENIZER = Option(
    "str", "The folder of the model's tokenizer files, whose special tokens no reply may show. A local SGLang is asked."
)
_REFERENCE = {
    "reference": Option("str", "A file where the module runs. Without it, the server is compared only with itself."),
    "record": Option("bool", "Write the reference from this server, in place of comparing with it.", False),
}
_INVENTORY_ONLY = ("skip", "stages", "alias", "keep_open")


def _target_table(gate: str) -> dict[str, Option]:
    reads_text = "max_tokens" in catalog.find(gate).options
    return {**_TARGET, **({"tokenizer_path": _TOKENIZER} if reads_text else {}), **_TARGET_OF_GATE.get(gate, {})}


def _gate_table(gate: str) -> dict[str, Option]:
    return {name: option for name, option in catalog.find(gate).table.items() if name not in _INVENTORY_ONLY}


def table(gate: str) -> dict[str, Option]:
    own = _REFERENCE if gate == "fidelity" else {}
    return {**_target_table(gate), **own, **_gate_table(gate)}


def argument_spec(gate: str) -> dict[str, dict[str, Any]]:
    return options.argument_spec(table(gate))


def _target(gate: str, params: Mapping[str, Any]) -> Target:
    fields = _target_table(gate)
    given = {name: None if params[name] == "" else params[name] for name in fields}
    checked = options.check_table(f"Gate {gate}", fields, given)
    if checked.get("baseline"):
        numbers = dict.fromkeys(checked["baseline"], Option("float", "A metric."))
        checked["baseline"] = options.check_table(f"Gate {gate}: baseline", numbers, checked["baseline"])
    if checked.get("tokenizer_path") and read_markers(checked["tokenizer_path"]) == Markers():
        raise HearthError(
            f"Gate {gate}: tokenizer_path {checked['tokenizer_path']} has no readable tokenizer files with special "
            "tokens. Give the model's folder, on the host that runs this task."
        )
    return Target(**checked)


def _newest_origin(reference: Reference) -> Origin:
    """No inventory says here that anything was meant to change, so the server is held to be what was recorded last."""
    if "fingerprints" not in reference:
        return reference["origin"]
    origin = reference["fingerprints"][-1]["origin"].copy()
    origin["prompting"] = reference["wording"]["prompting"]
    return origin


def _run_fidelity(target: Target, given: Mapping[str, Any], module: Any) -> GateResult:
    """Compare with the reference file, or record it. Only a server that passes is recorded."""
    name, record = module.params["reference"], module.params["record"]
    if not name:
        if record:
            raise HearthError("Gate fidelity: record needs reference, the file to write.")
        return catalog.run_gate("fidelity", target, given)
    path = Path(name).expanduser()
    if not record:
        reference = reference_file.read(path, target.kind)
        yardsticks = Yardsticks(_newest_origin(reference), [reference])
        return catalog.run_gate("fidelity", replace(target, fidelity=yardsticks), given)
    reference_file.require_ours(path)
    kept: list[Reference] = []
    result = catalog.run_gate("fidelity", replace(target, fidelity=Yardsticks(keep=kept.append)), given)
    if not (result["passed"] and kept):
        raise HearthError(f"No reference was recorded. {result['msg']}")
    if not module.check_mode:
        reference_file.write(path, kept[0])
    return result


def run(gate: str, module: Any) -> None:
    """Run the gate with the options of an AnsibleModule, and end that module's task with the result."""
    if gate == "client" and module.check_mode:
        module.exit_json(skipped=True, passed=False, cases=[], msg="Check mode runs no client command.")
    params = module.params
    try:
        target, given = _target(gate, params), {name: params[name] for name in _gate_table(gate)}
        result = _run_fidelity(target, given, module) if gate == "fidelity" else catalog.run_gate(gate, target, given)
    except HearthError as error:
        module.fail_json(changed=False, gate=gate, status="failed", passed=False, cases=[], msg=str(error))
    if result["status"] == "failed" and result["blocking"]:
        module.fail_json(changed=False, **result)
    if not result["passed"]:
        module.warn(result["msg"])
    module.exit_json(changed=bool(params.get("record")), **result)
