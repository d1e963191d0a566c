"""Reading files into the real page cache, in a transient unit, so that no step has to wait for it."""

from __future__ import annotations

from collections.abc import Mapping

from ...base.commands import run
from ...base.system import systemd

UNIT = "hearth-read-ahead.service"
_READ = 'while [ $# -gt 0 ]; do dd if="$1" count="$2" iflag=count_bytes bs=4M of=/dev/null status=none; shift 2; done'


def read(parts: Mapping[str, int], limit: float) -> None:
    """So many bytes from the start of each file, for at most `limit` seconds."""
    systemd.systemctl("stop", UNIT, timeout=5, check=False)
    words = ["/bin/sh", "-c", _READ, "sh", *(str(word) for part in parts.items() for word in part)]
    options = ["--quiet", "--collect", f"--unit={UNIT}", f"--property=RuntimeMaxSec={limit:.0f}"]
    run(["systemd-run", *options, "--", *(word.replace("$", "$$") for word in words)])


def is_reading() -> bool:
    return systemd.show([UNIT])[UNIT]["ActiveState"] in ("active", "activating")
