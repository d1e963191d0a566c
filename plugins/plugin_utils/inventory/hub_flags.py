"""Flags whose value SGLang would look up on the hub. An engine runs offline, so it could not start."""

from __future__ import annotations

from ...module_utils.model.specs import ServiceSpec
from ...module_utils.sglang import adapters
from ...module_utils.sglang.reserved import FROM_THE_HUB, HUB_VARIABLES, TOKENIZER
from .problems import Problems


def settle(spec: ServiceSpec, problems: Problems) -> None:
    args = spec["args"]
    if spec["env"].keys() & HUB_VARIABLES:  # the user has arranged for the engine to find it
        return
    if TOKENIZER in args and args[TOKENIZER] == spec["checkpoint"].get("repo"):
        del args[TOKENIZER]
        problems.note(f"args.{TOKENIZER}", "It is dropped, since the tokenizer comes with the model.")
    for flag, fix in FROM_THE_HUB.items():
        places = [args[flag]] if flag in args else []
        if flag == adapters.FLAG:
            places = [adapters.place_in(entry) for entry in adapters.flag_entries(args)]
        if any(isinstance(place, str) and not place.startswith("/") for place in places):
            problems.error(f"args.{flag}", f"It names something on the hub, and the engine runs offline. {fix}")
