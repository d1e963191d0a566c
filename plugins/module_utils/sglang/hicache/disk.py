"""Keeping the disk tier within its budget.

SGLang 0.5.11 never deletes a page, and no version looks at the folders of earlier releases.
A missing page is only a cache miss.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...base.ownership import DIGEST
from ...model.specs import STORAGE_DIR
from .shape import is_early

# For an engine that writes on between two looks, trimming starts below the budget.
_HIGH, _LOW = 0.9, 0.8
_PAGE_KEY = re.compile("[0-9a-f]{64}")


class Tier(NamedTuple):
    folder: Path
    budget: int  # bytes
    evicts: bool  # whether the engine keeps the budget by itself


class _Page(NamedTuple):
    used: float
    size: int
    path: str


def tier_of(release: Mapping[str, Any]) -> Tier | None:
    folder = release.get("process_env", {}).get(STORAGE_DIR)
    gigabytes = (release.get("cache") or {}).get("disk_gb")
    if not folder or not gigabytes:
        return None
    return Tier(Path(folder), round(gigabytes * 1e9), not is_early(release["engine"].get("version")))


def trim(tiers: Iterable[Tier], root: Path) -> int:
    """Delete the least recently used pages, and return their bytes. Earlier tiers in `root` get what `tiers` leave."""
    shared: dict[Path, Tier] = {}
    for tier in tiers:
        other = shared.get(tier.folder, Tier(tier.folder, 0, True))
        shared[tier.folder] = Tier(tier.folder, tier.budget + other.budget, tier.evicts and other.evicts)
    if not shared:
        return 0
    freed = room = 0
    for folder, budget, evicts in shared.values():
        pages, high = _pages(folder, in_use=True), int(budget * (1 if evicts else _HIGH))
        used = sum(page.size for page in pages)
        dropped = _drop(pages, int(budget * _LOW)) if used > high else 0
        freed += dropped
        room += int(budget * _HIGH) - used + dropped
    engines = {folder.lstat().st_uid for folder in shared if folder.is_dir()}
    others = {folder for engine in engines for folder in made_for(engine, root)} - shared.keys()
    earlier = [page for folder in others for page in _pages(folder)]
    return freed + _drop(earlier, max(0, room))


def still_needed(budget_gb: float, root: Path) -> int:
    """The free bytes that the tier may yet take. What it holds already is part of its budget."""
    used = sum(page.size for folder in _named_like_tiers(root) for page in _pages(folder))
    return max(0, round(budget_gb * 1e9) - used)


def made_for(engine: int, root: Path) -> list[Path]:
    """The folders in `root` that we made for the account with this uid."""
    return [folder for folder in _named_like_tiers(root) if folder.lstat().st_uid == engine]


def _named_like_tiers(root: Path) -> list[Path]:
    named = [path for path in root.glob("*") if re.fullmatch(DIGEST, path.name)]
    return sorted(path for path in named if path.is_dir() and not path.is_symlink())


def is_page(name: str, owner: int, engine: int) -> bool:
    """The two are uids. An image's engine may have written as root, and then only SGLang's key in the name tells."""
    return name.endswith(".bin") and (owner == engine or _PAGE_KEY.match(name) is not None)


def _pages(folder: Path, in_use: bool = False) -> list[_Page]:
    """The engine can write here and we are root, so no link is followed.

    The budget of a tier that is in use must hold whichever account its engine writes as.
    """
    pages = []
    if folder.is_dir() and not folder.is_symlink():
        with suppress(FileNotFoundError), os.scandir(folder) as entries:
            engine = folder.stat().st_uid
            for entry in entries:
                with suppress(FileNotFoundError):
                    found = entry.stat(follow_symlinks=False)
                    owner = engine if in_use else found.st_uid
                    if stat.S_ISREG(found.st_mode) and is_page(entry.name, owner, engine):
                        pages.append(_Page(max(found.st_atime, found.st_mtime), found.st_size, entry.path))
    return pages


def _drop(pages: list[_Page], keep: int) -> int:
    excess, freed = sum(page.size for page in pages) - keep, 0
    for page in sorted(pages) if excess > 0 else ():
        Path(page.path).unlink(missing_ok=True)
        freed += page.size
        if freed >= excess:
            break
    return freed
