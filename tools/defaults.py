"""Copy each default from its argument spec to the places that cannot read one: `make docs`.

Ansible wants a role's defaults in a file of their own, sends only Python to a host, and reads a module's
documentation without running it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from . import reference
from .checkout import ROOT

NOTICE = "Written by `make docs` from the argument specs. Edit those, not this file."
HOST_CODE = ROOT / "plugins/module_utils/base/defaults.py"
READ_ON_A_HOST = ("hearth_", "checkpoint_", "cuda_", "nvidia_driver_", "router_", "sglang_build_", "sglang_service_")
# Documentation whose options are a role's variables without their prefix.
DOCUMENTED = {
    "checkpoint": ("modules/checkpoint",),
    "cuda": ("modules/cuda_prerequisites", "modules/cuda_proof", "modules/cuda_toolkit", "doc_fragments/cuda"),
    "nvidia_driver": ("modules/nvidia_driver", "modules/nvidia_repository", "doc_fragments/repository"),
    "router": ("modules/router",),
    "sglang_build": ("modules/sglang_build",),
}
_DOCUMENTED_DEFAULT = re.compile(r"^(?P<before>  (?P<name>\w+):\n(?:    .*\n)*?    default: ).*", re.MULTILINE)


def defaults_of(spec: Path) -> dict[str, Any]:
    options = reference.options(spec)
    return {name: option["default"] for name, option in options.items() if option.get("default") is not None}


def _yaml(value: Any) -> str:
    """On one line, and in quotes only where YAML needs them."""
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, str) and yaml.safe_load(value) == value:
        return value
    return json.dumps(value)


def _role_file(defaults: Mapping[str, Any]) -> str:
    return f"---\n# {NOTICE}\n" + "".join(f"{name}: {_yaml(value)}\n" for name, value in defaults.items())


def _host_code(defaults: Mapping[str, Any]) -> str:
    lines = []
    for name, value in sorted(defaults.items()):
        if name.startswith(READ_ON_A_HOST) and value not in ("", [], {}):
            lines.append(f"{name.upper()} = {json.dumps(value) if isinstance(value, str) else value}\n")
    heading = f'"""The variables\' defaults, apart from the empty ones.\n\n{NOTICE}\n"""\n'
    return f"{heading}\nfrom __future__ import annotations\n\n{''.join(lines)}"


def _documentation(text: str, role: str, defaults: Mapping[str, Any]) -> str:
    def line(found: re.Match[str]) -> str:
        variable = f"{role}_{found['name']}"
        return found["before"] + _yaml(defaults[variable]) if variable in defaults else found[0]

    return _DOCUMENTED_DEFAULT.sub(line, text)


def render() -> dict[Path, str]:
    files, every = {}, defaults_of(ROOT / reference.HOST_WIDE)
    for spec in sorted(ROOT.glob("roles/*/meta/argument_specs.yml")):
        role, defaults = spec.parents[1], defaults_of(spec)
        files[role / "defaults/main.yml"] = _role_file(defaults)
        every.update(defaults)
        for name in DOCUMENTED.get(role.name, ()):
            path = ROOT / f"plugins/{name}.py"
            files[path] = _documentation(path.read_text(), role.name, defaults)
    return {**files, HOST_CODE: _host_code(every)}


if __name__ == "__main__":
    for written, content in render().items():
        written.write_text(content)
