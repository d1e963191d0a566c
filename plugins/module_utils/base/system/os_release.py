"""Which distribution this is."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from .processes import ROOT, read


class OsRelease(NamedTuple):
    name: str
    version: str = ""
    like: str = ""  # the names of the distributions that it derives from
    codename: str = ""
    title: str = ""

    @property
    def family(self) -> set[str]:
        return {self.name, *self.like.split(), *(["rhel"] if self.name == "ol" else [])}


def os_release(root: Path = ROOT) -> OsRelease:
    text = read(root / "etc/os-release") or read(root / "usr/lib/os-release")
    found = dict(re.findall(r"""^(\w+)=["']?([^"'\n]*)""", text, re.MULTILINE))
    fields = (found.get(name, "").strip() for name in ("ID", "VERSION_ID", "ID_LIKE", "VERSION_CODENAME"))
    return OsRelease(*fields)._replace(title=found.get("PRETTY_NAME") or "This system")


def glibc() -> str | None:
    """Its version, or None on a system with another C library."""
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    except (ValueError, OSError):
        return None
