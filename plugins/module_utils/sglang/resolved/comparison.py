"""What was asked of an engine, against what it resolved."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ...model.findings import error, warning
from ...model.specs import Finding
from .settings import OLD_NAMES, SETTINGS

_FLAG_NAMES = {
    **OLD_NAMES,
    "fp4_gemm_backend": "fp4_gemm_runner_backend",
    "fp8_gemm_backend": "fp8_gemm_runner_backend",
}
_SAME = {"nextn": "eagle", "bf16": "bfloat16", "half": "float16", "float": "float32", "nsa": "dsa"}
_CUTS = {
    "context_length": ("context-cut", "Longer requests will be refused."),
    "max_running_requests": (
        "concurrency-capped",
        "Further requests will queue. Give it more memory or state slots (max-mamba-cache-size), or ask for fewer.",
    ),
}
_POOL_JITTER = 0.1  # The KV pool follows the memory that was free at the start.

Change = tuple[str, Finding]


def compare(
    args: Mapping[str, Any],
    resolved: Mapping[str, Any],
    previous: Mapping[str, Any] | None,
    required: Mapping[str, Any],
) -> list[Finding]:
    """Errors for `required` values that do not hold; warnings for what changed unasked. One finding a setting."""
    asked = _asked(args)
    findings: dict[str, Finding] = {}
    for changes in (_unmet(resolved, required), _overridden(asked, resolved), _unasked(asked, resolved, required)):
        for name, finding in changes:
            findings.setdefault(name, finding)
    return [*findings.values(), *_since(previous or {}, resolved, {*asked, *required})]


def _asked(args: Mapping[str, Any]) -> dict[str, Any]:
    given = {flag.replace("-", "_"): value for flag, value in args.items()}
    asked = {_FLAG_NAMES.get(name, name): value for name, value in given.items()}
    if given.get("disable_cuda_graph") or given.get("disable_decode_cuda_graph"):
        asked["cuda_graph_backend_decode"] = "disabled"
    if any(given.get(f"disable_{kind}cuda_graph") for kind in ("", "piecewise_", "prefill_")):
        asked["cuda_graph_backend_prefill"] = "disabled"
    config = given.get("cuda_graph_config")
    for phase, options in config.items() if isinstance(config, dict) else ():
        if isinstance(options, dict) and "backend" in options:
            asked[f"cuda_graph_backend_{phase}"] = options["backend"]
    return {name: value for name, value in asked.items() if name in SETTINGS and value not in (None, "auto")}


def _unmet(resolved: Mapping[str, Any], required: Mapping[str, Any]) -> Iterator[Change]:
    for name, wanted in required.items():
        allowed = wanted if isinstance(wanted, list) else [wanted]
        if name in resolved and any(_equal(resolved[name], one) for one in allowed):
            continue
        found = f"resolved it to {_show(resolved[name])}" if name in resolved else "does not report it"
        message = (
            f"{name} must be {' or '.join(map(_show, allowed))}, and the engine {found}. "
            f"Change the flags, or accept this with `resolved: {{{name}: null}}`."
        )
        yield name, error("resolved-required", message)


def _overridden(asked: Mapping[str, Any], resolved: Mapping[str, Any]) -> Iterator[Change]:
    for name, wanted in asked.items():
        if name in resolved and not _equal(got := resolved[name], wanted):
            code, effect = "resolved-differs", "Its journal says why."
            if name in _CUTS and isinstance(got, int) and isinstance(wanted, int) and got < wanted:
                code, effect = _CUTS[name]
            elif name.startswith("cuda_graph_backend") and got == "disabled":
                code = "cuda-graphs-off"
            yield name, warning(code, f"{name} was asked to be {_show(wanted)}, and is {_show(got)}. {effect}")


def _unasked(asked: Mapping[str, Any], resolved: Mapping[str, Any], required: Mapping[str, Any]) -> Iterator[Change]:
    unasked = {name: value for name, value in resolved.items() if name not in asked and name not in required}
    if isinstance(unasked.get("ep_size"), int) and unasked["ep_size"] > 1:
        cause = f" moe-a2a-backend {asked['moe_a2a_backend']} does that." if "moe_a2a_backend" in asked else ""
        message = f"Expert parallelism is on (ep_size {unasked['ep_size']}), unasked.{cause} Set ep-size to accept it."
        yield "ep_size", warning("expert-parallel-on", message)
    if resolved.get("device") != "cpu":
        for phase in ("decode", "prefill"):
            name = f"cuda_graph_backend_{phase}"
            if unasked.get(name) == "disabled":
                message = f"The engine turned CUDA graphs off for {phase}, which costs speed. Its journal says why."
                yield name, warning("cuda-graphs-off", message)
        for name, what in (("disable_radix_cache", "prefix cache"), ("disable_overlap_schedule", "overlap scheduler")):
            if unasked.get(name) is True:
                yield name, warning("feature-off", f"The engine turned its {what} off. Its journal says why.")
    pool, context = resolved.get("max_total_num_tokens"), resolved.get("context_length")
    if isinstance(pool, int) and isinstance(context, int) and pool < context:
        message = (
            f"The context is {context:,} tokens, but the KV pool holds {pool:,}, so no request can be longer. "
            "Lower context-length, or give the pool more memory."
        )
        yield "max_total_num_tokens", warning("context-cut", message)


def changed(previous: Mapping[str, Any], resolved: Mapping[str, Any], asked: set[str]) -> list[tuple[str, str, str]]:
    """Each setting, but those in `asked`, that two engines resolved differently: its name, and both values."""
    found = []
    for name, now in resolved.items():
        before = previous.get(name, now)
        if name in asked or name in ("version", "max_req_input_len") or _equal(before, now):
            continue
        if name == "max_total_num_tokens" and before and now and now > before * (1 - _POOL_JITTER):
            continue
        found.append((name, _show(before), _show(now)))
    return found


def _since(previous: Mapping[str, Any], resolved: Mapping[str, Any], asked: set[str]) -> Iterator[Finding]:
    if changes := [f"{name} {before} -> {now}" for name, before, now in changed(previous, resolved, asked)]:
        message = f"Changed since the previous generation, with no flag that asks for it: {'; '.join(changes)}."
        yield warning("resolved-changed", message)


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, str) or isinstance(other, str):
        first, second = str(one).lower(), str(other).lower()
        return _SAME.get(first, first) == _SAME.get(second, second)
    return bool(one == other)


def _show(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
