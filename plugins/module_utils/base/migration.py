"""From format 1 to format 2, and all else that is known of the versions which wrote format 1: 0.1.0 to 0.2.0. Pure.

Four kinds of record changed: the state, releases, the change in progress, and the host's settings. Each is converted
as it is read, so no reader meets format 1, and a host may hold any mix of the two. site.yml rewrites them once it has
replaced the guard. Until then the host's settings say format 1, and writers keep to that, because the earlier guard
refuses any other.

Every name and number here describes what was stored, and must not follow later code.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .files import FORMAT, digest

Record = dict[str, Any]

_STATE_KEYS = {"left": "rolled_back_from", "left_services": "rolled_back_services"}
_CHANGE_KEYS = {"lives": "invocations", "left": "stay_stopped"}
_EVERY_TOOL_CASE = "655d32e4e651"  # the digest of the twenty names that stood for all cases
_BUILD_INPUTS = (
    "version",
    "git",
    "ref",
    "tree",
    "image",
    "runtime",
    "kernels",
    "python",
    "lock",
    "packages",
    "patches",
)
# In the router's folder. Its configuration names them until the router has been updated.
TLS_FILES = ("tls.crt", "tls.key")


def read_state(record: Record) -> Record:
    if record["format"] == FORMAT:
        return record
    state = _renamed(record, _STATE_KEYS)
    state["generations"] = [_generation(each) for each in state["generations"]]
    return state


def written_state(record: Record, version: int) -> Record:
    return _written(record, version, _STATE_KEYS)


def read_change(record: Record) -> Record:
    if record["format"] == FORMAT:
        return record
    change = _renamed(record, _CHANGE_KEYS)
    change["target"] = _generation(change["target"])
    return change


def written_change(record: Record, version: int) -> Record:
    return _written(record, version, _CHANGE_KEYS)


def _renamed(record: Mapping[str, Any], names: Mapping[str, str]) -> Record:
    return {names.get(key, key): value for key, value in record.items()}


def _written(record: Record, version: int, renames: Mapping[str, str]) -> Record:
    """The earlier versions pass over keys that they do not know, so only the renamed ones have to go back."""
    if version < FORMAT:
        record = _renamed(record, {new: old for old, new in renames.items()})
    return {**record, "format": version}


def _generation(stored: Record) -> Record:
    generation = copy.deepcopy(stored)
    for member in generation["services"].values():
        options = member["gates"].get("tool_calls", {})
        if digest(options.get("select")) == _EVERY_TOOL_CASE:
            options["select"] = None
    return generation


def read_release(record: Record, real_path: Callable[[Path], Path]) -> Record:
    if record["format"] == FORMAT or record.get("adopted"):
        return record
    release = {
        "kind": "embedding" if record["args"].get("is-embedding") else "chat",
        "role": _role(record["id"]),
        "cuda_home": _cuda_home(record),
        "supplied_by": "0.2.0" if "kind" in record else "0.1.1",
        **record,
        "cache": record.get("cache") or _disk_budget(record),
        "checkpoints": {role: _checkpoint(each, real_path) for role, each in record["checkpoints"].items()},
    }
    if record.get("peer"):  # only rank 0 knew of another host, and only of the next
        release["peers"] = [record["cluster"]["address"].rpartition(":")[0], record["peer"]]
    return release


def _role(release_id: str) -> str:
    last_word = release_id.rpartition("-")[2]
    return last_word if last_word in ("rehearsal", "trial") else "service"


def _cuda_home(release: Record) -> str | None:
    if "CUDA_HOME" not in release["env"]:
        return release["process_env"].get("CUDA_HOME")
    if not release["gpus"] or release.get("container") or "PATH" in release["env"]:
        return None
    return str(Path(release["process_env"]["PATH"].split(":")[1]).parent)  # which followed the build's own programs


def _disk_budget(release: Record) -> Record | None:
    """Version 0.1 recorded no share of the cache's budget. It gave each rank a bound, in megabytes."""
    bound = re.fullmatch(r"(\d+)M", release["process_env"].get("SGLANG_HICACHE_FILE_BACKEND_MAX_SIZE", ""))
    if bound is None:
        return None
    return {"disk_gb": int(bound[1]) * max(1, len(release["gpus"])) / 1000}


def _checkpoint(used: Record, real_path: Callable[[Path], Path]) -> Record:
    """Version 0.1 knew a folder by its files alone, and not also by its place."""
    if not re.fullmatch(r"folder@[0-9a-f]{40}", used["identity"]):
        return used
    place = digest([used["path"], str(real_path(Path(used["path"])))], 8)
    return {**used, "identity": f"{used['identity']}-{place}"}


def build_name(content: Mapping[str, Any]) -> str | None:
    """The folder of a build with this content, if one of those versions made it. Its record does not say what it is."""
    if any(key not in _BUILD_INPUTS for key in content):
        return None
    return digest(content)
