"""A release's LoRA adapters: checkpoints under a role of their own, and any that its `lora-paths` flag names."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ...base.errors import HearthError
from ...model.release import Identity, Named

FLAG = "lora-paths"
ROLE = "adapter "  # and its name


def flag_entries(args: Mapping[str, Any]) -> list[Any]:
    given = args.get(FLAG)
    return given if isinstance(given, list) else [given] if isinstance(given, (str, dict)) else []


def name_in(entry: Any) -> str:
    """What SGLang calls the adapter of one entry: PATH, NAME=PATH, or JSON."""
    if isinstance(entry, str) and not entry.lstrip().startswith("{"):
        return entry.strip().partition("=")[0]
    try:
        return str((json.loads(entry) if isinstance(entry, str) else entry)["lora_name"])
    except (ValueError, KeyError, TypeError):
        raise HearthError(f"SGLang cannot read {entry!r}. Name the adapter under `adapters` instead.") from None


def _pinned(release: Identity) -> dict[str, str]:
    roles = release.checkpoints.items()
    return {role.removeprefix(ROLE): each["path"] for role, each in sorted(roles) if role.startswith(ROLE)}


def adapters_of(release: Named) -> list[str]:
    """Their names, each of which is an alias too."""
    if not isinstance(release, Identity):
        return []
    return sorted([*_pinned(release), *map(name_in, flag_entries(release.args))])


def loading_flags(release: Identity) -> dict[str, list[Any]]:
    ours = [f"{name}={path}" for name, path in _pinned(release).items()]
    return {FLAG: [*flag_entries(release.args), *ours]} if ours else {}
