"""What a host should run, for a person to read. Equal services give equal text."""

from __future__ import annotations

import hashlib
import shlex
from typing import Any

from ...module_utils.model.specs import CheckpointSpec, EngineSpec, ServiceSpec, TextFile, Wanted
from ...module_utils.sglang.flags import to_argv


def describe(wanted: Wanted) -> dict[str, Any]:
    adopted = {
        spec["name"]: f"{spec['unit'] or spec['container']} on port {spec['port']}, as {', '.join(spec['aliases'])}"
        for spec in wanted["adopt"]
    }
    rest = {"adopted": adopted, "idle_gpus": _list(wanted["idle_gpus"]), "notes": wanted["notes"]}
    return {"services": {spec["name"]: _service(spec) for spec in wanted["services"]}, **_filled(rest)}


def _service(spec: ServiceSpec) -> dict[str, Any]:
    flags = {flag: shlex.join(to_argv({flag: value})) for flag, value in spec["args"].items()}
    flags.update({flag: f"--{flag} {_file(file)}" for flag, file in spec["files"].items()})
    flags.update({flag: f"--{flag} is off" for flag, value in spec["args"].items() if value is False})
    gpus = spec["gpus"]
    return _filled(
        {
            "checkpoint": _checkpoint(spec["checkpoint"]),
            "draft": spec["draft"] and _checkpoint(spec["draft"]),
            "adapters": {name: _checkpoint(each) for name, each in spec["adapters"].items()},
            "engine": _engine(spec["engine"]),
            "patches": [_file(patch) for patch in spec["engine"].get("patches", ())],
            "packages": spec["engine"].get("packages"),
            "kind": spec["kind"] != "chat" and spec["kind"],
            "served_name": spec["served_name"],
            "aliases": _list(spec["aliases"]),
            "gpus": gpus if isinstance(gpus, str) else _list(gpus) or "none",
            "gpu_share": spec["gpu_share"],
            "nodes": spec["cluster"] and _list(spec["cluster"]["hosts"]),
            "flags": [flags[flag] for flag in sorted(flags)],
            "env": [f"{name}={value}" for name, value in spec["env"].items()],
            "media_hosts": _list(spec["media_hosts"]),
            "resolved": [f"{name}={value}" for name, value in spec["resolved"].items()],
            "gates": _list([gate for gate, options in spec["gates"].items() if not options["skip"]]),
            "gates_skipped": {gate: options["skip"] for gate, options in spec["gates"].items() if options["skip"]},
            "state": spec["state"],
            "allow_downtime": spec["allow_downtime"],
            "ignore_fit": spec["ignore_fit"],
            "standby": spec["standby"],
        }
    )


def _checkpoint(spec: CheckpointSpec) -> str:
    return spec["path"] if "path" in spec else f"{spec['repo']} at {spec['revision']}"


def _engine(spec: EngineSpec) -> str:
    if "image" in spec:
        return f"image {spec['image']}" + (f" under {spec['runtime']}" if "runtime" in spec else "")
    if "path" in spec:
        parts = [f"the working tree {spec['path']}"]
    else:
        parts = [f"SGLang {spec['version']}" if "version" in spec else f"{spec['git']} at {spec['ref']}"]
    parts += [f"{key} {spec.get(key)}" for key in ("python", "kernels") if key in spec]
    return _list([*parts, f"lock {_hash(spec['lock'])}" if "lock" in spec else "no lock"])


def _file(file: TextFile) -> str:
    return f"{file['name']} ({_hash(file['content'])})"


def _hash(content: str) -> str:
    return "sha256:" + hashlib.sha256(content.encode()).hexdigest()[:12]


def _list(items: list[Any]) -> str:
    return ", ".join(map(str, items))


def _filled(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value}
