"""The names that we take in the three roots, and whether somebody else has them already.

A root may be on a disk that is in use. It is looked at once, before we first write to it, and then marked as claimed.
"""

from __future__ import annotations

import os
from pathlib import Path

from ...base.errors import HearthError
from ...base.files import make_folder, write_atomic
from ...base.layout import GUARD_UNIT, Layout
from ...base.system.systemd import quote
from . import disk
from .config import stored_config

RECORDS = ("state.json", "attempt.json", "last-gates.json", "ledger.json", "last-rollback.json", "comparison.json")
# In these we write under fixed names, so they must be ours alone.
EXCLUSIVE = {
    "opt": ("builds", "uv", "cuda", "agent"),
    "state": ("router", "releases", "copies", "engine-pins", "cuda", "turns", "reserve", *RECORDS),
    "cache": (),
}
# In these, whatever we write is named by a digest or a time.
SHARED = {"opt": (), "state": ("checkpoints", "evidence", "edited"), "cache": ("jit", "kv")}
# What shows that a role made a folder when it ran alone, on a host where nothing was claimed yet.
_SIGNS = {
    "builds": (".lock",),
    "uv": ("no-index.toml",),
    "cuda": ("*/hearth.json", "lock", "[0-9a-f]" * 12 + ".json"),
    "router": ("local-key.json",),
    "engine-pins": ("[0-9a-f]" * 12 + ".json",),
}


def mark(layout: Layout, root: str) -> Path:
    return Path(getattr(layout, root), f".hearth-{root}")


def _is_claimed(layout: Layout, root: str) -> bool:
    """By its mark, or because the host was set up with it."""
    folder, config = getattr(layout, root), stored_config()
    if mark(layout, root).exists():
        return True
    if config:
        return bool(getattr(config.layout, root) == folder)
    guard = (disk.read(layout.units / GUARD_UNIT) or b"").decode(errors="replace")  # the settings may be damaged
    return any(line.startswith("RequiresMountsFor=") and f"{quote(str(folder))} " in line for line in guard.split("\n"))


def _is_theirs(path: Path) -> bool:
    if not path.is_dir():
        return os.path.lexists(path)
    if any(any(path.glob(sign)) for sign in _SIGNS.get(path.name, ())):
        return False
    return bool(set(os.listdir(path)) - {"lost+found"})


def collisions(layout: Layout, root: str) -> list[Path]:
    """What has one of our names in a root, and is not ours."""
    folder = Path(getattr(layout, root))
    found = [folder / name for name in SHARED[root] if (folder / name).is_file()]
    if not _is_claimed(layout, root):
        found += [folder / name for name in EXCLUSIVE[root] if _is_theirs(folder / name)]
    return found


def problems(layout: Layout) -> list[str]:
    found = []
    for root in EXCLUSIVE:
        if taken := ", ".join(map(str, collisions(layout, root))):
            folder = getattr(layout, root)
            found.append(
                f"hearth_{root}_dir is {folder}, where hearth.sglang needs names that are in use: {taken}. "
                f"Give it a folder of its own, such as {folder / 'hearth'}, or move those away."
            )
    return found


def claim(layout: Layout, check_mode: bool = False) -> None:
    """Before anything is written to the roots. Raises if a name is in use."""
    if found := problems(layout):
        raise HearthError(" ".join(found))
    for root in ("opt", "state"):
        if not check_mode and not mark(layout, root).exists():
            make_folder(getattr(layout, root))
            write_atomic(mark(layout, root), f"This is hearth.sglang's hearth_{root}_dir.\n")
