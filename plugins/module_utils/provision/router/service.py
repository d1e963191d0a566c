"""The router's account and unit, and what the running process says about itself."""

from __future__ import annotations

import socket
import time
from pathlib import Path

from ...base.commands import run
from ...base.errors import HearthError
from ...base.layout import Layout
from ...base.system import systemd
from .places import Places, hand_over

START_SECONDS = 20


def ensure_running(layout: Layout) -> None:
    """Start the router from the files on disk unless it already answers. Needs no network and no inventory."""
    places = Places.of(layout)
    if running_stamp(places) is not None:
        return
    if not places.unit.exists():
        raise HearthError(f"The router is not installed: {places.unit} is missing. Run site.yml.")
    hand_over(places.table)
    systemctl(places, "start")
    wait_for(places, None)


def running_stamp(places: Places) -> str | None:
    """Which configuration the running router has loaded; None if it does not answer."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(5)
            connection.connect(str(places.socket))
            connection.sendall(b"GET /_hearth/stamp HTTP/1.0\r\n\r\n")
            with connection.makefile("rb") as reply:
                return reply.read().partition(b"\r\n\r\n")[2].decode(errors="replace") or None
    except OSError:
        return None


def wait_for(places: Places, stamp: str | None) -> None:
    """Wait until the router answers with this stamp, or with any if None."""
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        found = running_stamp(places)
        if found is not None and stamp in (None, found):
            return
        time.sleep(0.05)
    unit = places.unit.name
    journal = run(["journalctl", "-u", unit, "-n", "8", "-o", "cat", "--no-pager"], check=False).stdout.strip()
    raise HearthError(
        f"The {places.role} did not come up within {START_SECONDS} s. `journalctl -u {unit}` ends:\n{journal}"
    )


def systemctl(places: Places, verb: str) -> None:
    systemd.systemctl(verb, places.unit.name, timeout=90)


def is_enabled(unit: Path) -> bool:
    return Path(unit.parent, "multi-user.target.wants", unit.name).is_symlink()
