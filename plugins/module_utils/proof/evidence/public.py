"""The public record. It is built by naming what goes in, so a field added to attempts stays private.

No message, cause, expectation or answer goes in: any of them may quote the model or the host. The names that the
operator chose, and waiver reasons, do; those are masked for the host's identity as a second line of defence.
"""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping
from typing import Any

from ...sglang.args import takes_a_choice
from .attempt import Record, is_number, items, metrics

WITHHELD = "[withheld]"
WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
PRIVATE_NAME = re.compile(r"(^|[-_])(host|ports?|addr|address|ip|key|password|secret|token|gpu[-_]ids?|uuid|pid)$")
PUBLIC_REGISTRIES = ("docker.io", "ghcr.io", "quay.io", "nvcr.io")
IDENTITY = re.compile(
    r"\b[a-z][a-z0-9+.-]*://\S+"  # URL
    r"|(?<![\w./-])~?/[\w.@-]\S*"  # absolute path
    r"|\b(?:GPU|MIG)-[0-9a-f]{4,}[0-9a-f-]*"
    r"|(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?(?!\w)",
    re.IGNORECASE,
)
MAYBE_IPV6 = re.compile(r"(?<![\w:])[0-9a-f]*(?::[0-9a-f]*){2,7}(?![\w:])", re.IGNORECASE)


def public(attempt: Record) -> dict[str, Any]:
    """What may be shown to anyone: identities of model and engine, results, figures and limits."""
    mask = _Mask(attempt)
    return {
        "format": 1,
        **mask.fields(attempt, "id", "run"),
        **_words(attempt, "kind", "outcome"),
        **_numbers(attempt, "started", "finished", "generation", "previous"),
        "routes": {mask(alias): mask(service) for alias, service in (attempt.get("routes") or {}).items()},
        "services": [_service(service, mask) for service in items(attempt, "services")],
    }


class _Mask:
    def __init__(self, attempt: Record) -> None:
        host = str(attempt.get("host") or "")
        names = {host, host.partition(".")[0] if host[:1].isalpha() else ""}
        for service in items(attempt, "services"):
            names.add((service.get("checkpoint") or {}).get("path") or "")
            names.update(gpu.get("uuid") or "" for gpu in items(service, "gpus"))
        known = "|".join(re.escape(name) for name in sorted(filter(None, names), key=len, reverse=True))
        self.known = re.compile(rf"(?<![a-z0-9])(?:{known or '(?!)'})(?:\.[a-z][\w-]*)*(?![a-z0-9])", re.IGNORECASE)

    def __call__(self, text: Any) -> str | None:
        if not isinstance(text, str):
            return None
        return self.known.sub(WITHHELD, MAYBE_IPV6.sub(_mask_ipv6, IDENTITY.sub(WITHHELD, text)))

    def fields(self, record: Record, *keys: str) -> dict[str, str | None]:
        return {key: self(record[key]) for key in keys if record.get(key)}


def _mask_ipv6(found: re.Match[str]) -> str:
    try:
        ipaddress.IPv6Address(found[0])
    except ValueError:
        return found[0]
    return WITHHELD


def _service(service: Record, mask: _Mask) -> dict[str, Any]:
    engine = dict(service.get("engine") or {})
    registry, slash, image = str(engine.get("image") or "").partition("/")
    if slash and re.search(r"[.:]|^localhost$", registry) and registry not in PUBLIC_REGISTRIES:
        engine["image"] = image
    return {
        **mask.fields(service, "name", "release", "recipe", "served_name"),
        "aliases": [mask(alias) for alias in items(service, "aliases")],
        "checkpoint": mask.fields(service.get("checkpoint") or {}, "repo", "commit"),
        "engine": {
            **mask.fields(engine, "build", "version", "commit", "image"),
            "patches": [mask(name) for name in items(engine, "patches")],
        },
        "args": {
            flag: _argument(flag, value) for flag, value in (service.get("args") or {}).items() if WORD.fullmatch(flag)
        },
        "gpus": [mask.fields(gpu, "name") for gpu in items(service, "gpus")],
        "gates": [_gate(gate, mask) for gate in items(service, "gates")],
    }


def _argument(flag: str, value: Any) -> Any:
    if PRIVATE_NAME.search(flag):
        return WITHHELD
    if isinstance(value, str) and takes_a_choice(flag) and WORD.fullmatch(value):
        return value
    return value if _figures(value) == value else WITHHELD


def _gate(gate: Record, mask: _Mask) -> dict[str, Any]:
    return {
        **_words(gate, "gate", "stage", "status"),
        "passed": bool(gate.get("passed")),
        "blocking": gate.get("blocking") is not False,
        **_numbers(gate, "seconds"),
        "metrics": _figures(metrics(gate)),
        "cases": [
            {
                **mask.fields(case, "name", "waived"),
                "passed": bool(case.get("passed")),
                **({"limit": True} if case.get("limit") else {}),
                **_numbers(case, "seconds"),
                "metrics": _figures(metrics(case)),
            }
            for case in items(gate, "cases")
        ],
    }


def _words(record: Record, *keys: str) -> dict[str, str]:
    return {key: record[key] for key in keys if isinstance(record.get(key), str) and WORD.fullmatch(record[key])}


def _numbers(record: Record, *keys: str) -> dict[str, float]:
    return {key: record[key] for key in keys if is_number(record.get(key))}


def _figures(value: Any) -> Any:
    """Keep numbers and booleans, at any depth; None stands for anything else."""
    if isinstance(value, Mapping):
        named = {key: each for key, each in value.items() if WORD.fullmatch(str(key)) and not PRIVATE_NAME.search(key)}
        return {key: kept for key, each in named.items() if (kept := _figures(each)) is not None}
    if isinstance(value, (list, tuple)):
        return [kept for each in value if (kept := _figures(each)) is not None]
    return value if isinstance(value, bool) or is_number(value) else None
