"""What a service asks for, and its build cannot do safely. The controller knows only some builds' versions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..base.versions import numbers

ADAPTERS_MENDED = "0.5.23"  # the first version that we know to keep adapters' pages apart


def mends_adapters(version: str | None) -> bool:
    """A build that does not give its version may be any. A development build is older than its number says."""
    release = re.match(r"[0-9]+\.[0-9]+\.[0-9]+", version or "")
    early = re.search(r"dev|(a|b|rc)[0-9]", (version or "").partition("+")[0])
    return bool(release and (numbers(release[0]), not early) >= (numbers(ADAPTERS_MENDED), True))


def shared_pages(args: Mapping[str, Any], version: str | None) -> Iterator[str]:
    """Each store in which a service's adapters would find each other's pages."""
    fixes = {"hicache-storage-backend": "Set `cache: {disk_gb: 0}`", "enable-lmcache": "Remove enable-lmcache"}
    for flag, fix in fixes.items():
        if args.get(flag) and not mends_adapters(version):
            yield (
                f"SGLang {version or 'of an unknown version'} stores cached pages by their tokens alone, so adapters "
                f"and the base model would read each other's. {fix}, or use {ADAPTERS_MENDED} or later."
            )
