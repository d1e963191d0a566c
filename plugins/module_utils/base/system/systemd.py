"""Asking and telling systemd."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ..commands import run
from .processes import read

_PROPERTIES = (
    "Id,LoadState,ActiveState,SubState,MainPID,NRestarts,InvocationID,UnitFileState,DropInPaths,FragmentPath,"
    "Restart,ExecMainStartTimestampMonotonic,ActiveExitTimestampMonotonic,InactiveExitTimestampMonotonic"
)

_UNIT_FOLDERS = (
    *("etc/systemd/system", "run/systemd/transient", "run/systemd/system", "run/systemd/generator"),
    *("usr/local/lib/systemd/system", "usr/lib/systemd/system", "lib/systemd/system"),
)


def booted() -> bool:
    return os.path.isdir("/run/systemd/system")


def systemctl(*words: str, timeout: float = 60, check: bool = True) -> str:
    return run(["systemctl", *words], timeout=timeout, check=check).stdout


def show(units: Sequence[str]) -> dict[str, dict[str, str]]:
    """The properties that we use, for many units in one call."""
    if not units:
        return {}
    blocks = systemctl("show", f"--property={_PROPERTIES}", "--", *units).strip().split("\n\n")
    return {unit: dict(line.split("=", 1) for line in block.splitlines()) for unit, block in zip(units, blocks)}


def journal(unit: str, lines: int, since: float | None = None) -> list[str]:
    """The last lines of a unit's log. They may hold secrets."""
    words = ["journalctl", "--no-pager", "--quiet", "--all", "--output=cat", f"--lines={lines}", f"--unit={unit}"]
    if since is not None:
        words.append(f"--since=@{since:.6f}")
    return run(words, check=False).stdout.splitlines()


def unit_pids(unit: str) -> list[int]:
    paths = (each / "cgroup" for each in Path("/proc").glob("[0-9]*"))  # a deeper glob raises if a process ends
    return [int(path.parent.name) for path in paths if any(unit in line.split("/") for line in read(path).splitlines())]


def quote(word: str) -> str:
    """One word of a unit's setting, taken literally."""
    text = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return '"' + "".join(f"\\x{ord(char):02x}" if char < " " or char == "\x7f" else char for char in text) + '"'


def command_line(argv: Sequence[str]) -> str:
    """The value of an Exec setting that runs exactly these words. systemd expands `$` only after the first."""
    return " ".join([quote(argv[0]), *(quote(word.replace("$", "$$")) for word in argv[1:])])


def environment_file(env: dict[str, str]) -> str:
    """The text of an EnvironmentFile that sets exactly these values."""
    escapes = str.maketrans({char: "\\" + char for char in '\\"$`'})
    return "".join(f'{name}="{value.translate(escapes)}"\n' for name, value in sorted(env.items()))


def defined_at(unit: str, root: Path = Path("/")) -> Path | None:
    """The file that defines or masks a unit, whether or not a link under /run/systemd/system hides it."""
    for path in (root / folder / unit for folder in _UNIT_FOLDERS):
        if os.path.lexists(path) and not (path.is_symlink() and path.parent == root / "run/systemd/system"):
            return path
    return None
