"""The folders in which engines keep their compiled kernels and their KV pages."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ...base import ownership
from ...base.layout import SERVICE_USER
from ...base.system import accounts
from ...provision.build.launch import CACHES
from ...sglang.hicache.disk import holds_pages, is_page, made_for

_KERNELS = {place.partition("/")[0] for place in CACHES.values()}


def caches(parent: Path) -> list[Path]:
    """Those in this folder that still hold something of an engine's, or nothing at all."""
    account = accounts.find(SERVICE_USER)
    if account is None:
        return []
    return [path for path in made_for(account.pw_uid, parent) if ownership.is_removable(path, _rule(path))]


def remove_cache(folder: Path) -> None:
    if folder.is_dir() and not folder.is_symlink():
        ownership.sweep(folder, _rule(folder))


def _rule(folder: Path) -> ownership.Rule:
    """What the folder's owner wrote in the usual places. An image's engine may have written there as root."""
    engine = folder.stat().st_uid

    def is_or_was_to_be_a_page(name: str, found: os.stat_result) -> bool:
        return is_page(re.sub(r"\.tmp\b.*", "", name), found.st_uid, engine)

    def is_the_engines(path: str, found: os.stat_result) -> bool:
        top, slash, rest = path.partition("/")
        if not slash:
            return is_or_was_to_be_a_page(path, found)
        if holds_pages(top):
            return not rest or is_or_was_to_be_a_page(rest, found)
        if top in _KERNELS:
            return found.st_uid in (engine, (folder / top).lstat().st_uid)
        return top.startswith(".") and found.st_uid == engine  # the folder is its home

    return is_the_engines
