"""The files that hold the driver at its version. Their presence is what makes a driver ours."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from ...base.system import edits
from ...base.system.packages.manager import Kind
from .hostconfig import HEADER

# For each version apt takes the first matching stanza, and reads files by name: this one comes before
# hearth-nvidia-repository, and both before NVIDIA's nvidia-driver-pin.
PATHS: dict[Kind, Path] = {
    "apt": Path("/etc/apt/preferences.d/hearth-nvidia-driver"),
    "dnf": Path("/etc/dnf/plugins/versionlock.list"),
}
_BEGIN, _END = "# BEGIN hearth.sglang.nvidia_driver", "# END hearth.sglang.nvidia_driver"


def pinned(kind: Kind) -> str | None:
    match = re.search(r"^# Pinned driver: (\d+(?:\.\d+)+)$", edits.text(PATHS[kind]), re.MULTILINE)
    return match[1] if match else None


def files(kind: Kind, version: str, packages: Mapping[str, str]) -> edits.Files:
    lines = [f"# {HEADER}", f"# Pinned driver: {version}"]
    if kind == "apt":
        for exact in sorted(set(packages.values())):
            names = " ".join(sorted(name for name in packages if packages[name] == exact))
            lines += ["", f"Package: {names}", f"Pin: version {exact}", "Pin-Priority: 1001"]
    else:  # other people's locks stay
        theirs = _theirs().splitlines()
        locks = [f"{name}-{exact}.*" for name, exact in sorted(packages.items()) if not name.endswith(".i686")]
        lines = [*theirs, _BEGIN, *lines, *locks, _END]
    return {PATHS[kind]: "\n".join([*lines, ""]).encode()}


def without(kind: Kind) -> edits.Files:
    return {PATHS[kind]: None if kind == "apt" else _theirs().encode()}


def _theirs() -> str:
    return re.sub(f"{_BEGIN}\n.*?{_END}\n?", "", edits.text(PATHS["dnf"]), flags=re.DOTALL)
