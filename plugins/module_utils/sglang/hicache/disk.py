"""Keeping the disk tier within its budget.

Some versions and back ends never delete a page, and none looks at the folders of earlier releases.
A missing page is only a cache miss.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...base.ownership import DIGEST
from ..traits import Trait
from .tier import STORAGE_DIR, reads_the_bound

# For an engine that writes on between two looks, trimming starts below the budget.
_HIGH, _LOW = 0.9, 0.8
_GONE = (FileNotFoundError, NotADirectoryError)  # the second is also what a link gives
_PAGE_KEY = re.compile("[0-9a-f]{64}")
_SUBFOLDER = re.compile("namespace-[0-9a-f]+")  # fast_file has one for each rank


class Tier(NamedTuple):
    folder: Path
    budget: int  # bytes
    evicts: bool  # whether the engine keeps the budget by itself


class _Page(NamedTuple):
    used: float
    size: int
    folder: Path
    name: str


def tier_of(release: Mapping[str, Any]) -> Tier | None:
    folder = release.get("process_env", {}).get(STORAGE_DIR)
    gigabytes = (release.get("cache") or {}).get("disk_gb")
    if not folder or not gigabytes:
        return None
    evicts = reads_the_bound(release["args"]) and not Trait.IGNORES_THE_DISK_BOUND.of(release["engine"].get("version"))
    return Tier(Path(folder), round(gigabytes * 1e9), evicts)


def last_written(folder: Path) -> list[int]:
    """Changes whenever a page is added to a tier."""
    return [each.lstat().st_mtime_ns for each in _with_subfolders(folder)]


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


def holds_pages(subfolder: str) -> bool:
    """By its name within a tier."""
    return _SUBFOLDER.fullmatch(subfolder) is not None


def is_page(name: str, owner: int, engine: int) -> bool:
    """The two are uids. An image's engine may have written as root, and then only SGLang's key in the name tells."""
    return name.endswith(".bin") and (owner == engine or _PAGE_KEY.match(name) is not None)


def _with_subfolders(tier: Path) -> list[Path]:
    if tier.is_symlink() or not tier.is_dir():
        return []
    return [tier, *(tier / name for name in sorted(os.listdir(tier)) if holds_pages(name))]


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    """The engine can write in a tier and we are root, so no link is followed, even one that appears meanwhile."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _pages(tier: Path, in_use: bool = False) -> list[_Page]:
    """The budget of a tier that is in use must hold whichever account its engine writes as."""
    pages = []
    for folder in _with_subfolders(tier):
        with suppress(*_GONE), _opened(folder) as descriptor, os.scandir(descriptor) as entries:
            engine = tier.stat().st_uid
            for entry in entries:
                with suppress(FileNotFoundError):
                    found = entry.stat(follow_symlinks=False)
                    owner = engine if in_use else found.st_uid
                    if stat.S_ISREG(found.st_mode) and is_page(entry.name, owner, engine):
                        pages.append(_Page(max(found.st_atime, found.st_mtime), found.st_size, folder, entry.name))
    return pages


def _drop(pages: list[_Page], keep: int) -> int:
    excess, freed = sum(page.size for page in pages) - keep, 0
    for page in sorted(pages) if excess > 0 else ():
        with suppress(*_GONE), _opened(page.folder) as descriptor:
            os.unlink(page.name, dir_fd=descriptor)
        freed += page.size
        if freed >= excess:
            break
    return freed
