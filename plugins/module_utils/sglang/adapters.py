"""How SGLang is told of LoRA adapters, and what it cannot do with them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ..base.errors import HearthError
from ..model.findings import error
from ..model.specs import Finding
from .routes import RERANK
from .traits import Trait, is_known

FLAG = "lora-paths"
_SWITCH = "enable-lora"
_SHARED_STORES = {"hicache-storage-backend": "Set `cache: {disk_gb: 0}`", "enable-lmcache": "Remove enable-lmcache"}


def enable(args: dict[str, Any]) -> None:
    args[_SWITCH] = True


def flag_entries(args: Mapping[str, Any]) -> list[Any]:
    given = args.get(FLAG)
    if isinstance(given, list):
        return given
    return [given] if isinstance(given, (str, dict)) else []


def name_in(entry: Any) -> str:
    """What SGLang calls the adapter of one entry: PATH, NAME=PATH, or JSON."""
    if isinstance(entry, str) and not entry.lstrip().startswith("{"):
        return entry.strip().partition("=")[0]
    try:
        return str((json.loads(entry) if isinstance(entry, str) else entry)["lora_name"])
    except (ValueError, KeyError, TypeError):
        raise HearthError(f"SGLang cannot read {entry!r}. Name the adapter under `adapters` instead.") from None


def place_in(entry: Any) -> Any:
    """The folder or the repository of one entry; None if that cannot be read."""
    if isinstance(entry, str) and not entry.lstrip().startswith("{"):
        return entry.strip().split("=", 1)[-1]
    try:
        return (json.loads(entry) if isinstance(entry, str) else entry)["lora_path"]
    except (ValueError, KeyError, TypeError):
        return None


def loading(args: Mapping[str, Any], paths: Mapping[str, str]) -> dict[str, list[Any]]:
    """The flags that load these adapters, by name, as well as those that `args` names."""
    ours = [f"{name}={path}" for name, path in paths.items()]
    return {FLAG: [*flag_entries(args), *ours]} if ours else {}


def require_kind(kind: str) -> None:
    if kind == "rerank":
        raise HearthError(f"SGLang applies no adapter on {RERANK}. Merge it into the model, and serve that.")


def obstacles(args: Mapping[str, Any], version: str | None) -> Iterator[Finding]:
    """What a build of this version cannot do safely with the service's adapters, if it has any."""
    if not (args.get(_SWITCH) or args.get(FLAG)):
        return
    mended = Trait.MIXES_ADAPTERS_PAGES.versions.before
    fault = "stores cached pages by their tokens alone, so adapters and the base model would read each other's"
    for flag, fix in _SHARED_STORES.items():
        if args.get(flag) and Trait.MIXES_ADAPTERS_PAGES.of(version):
            yield error("adapters", f"SGLang {version} {fault}. {fix}, or use {mended} or later.")
        elif args.get(flag) and not is_known(version):
            message = f"This build states no version. Before {mended}, SGLang {fault}. {fix}, or build from a tag."
            yield error("adapters", message)
    drafts = str(args.get("speculative-algorithm", "NGRAM")).upper() != "NGRAM"
    if drafts and Trait.ADAPTERS_EXCLUDE_DRAFTS.of(version):
        yield error(
            "adapters",
            f"SGLang {version} takes adapters with no speculative decoding but NGRAM. "
            f"Remove speculative-algorithm, or use {Trait.ADAPTERS_EXCLUDE_DRAFTS.versions.before} or later.",
        )
