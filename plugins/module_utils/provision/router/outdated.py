"""The safety fixes that a running router lacks."""

from __future__ import annotations

from ...base.files import read_if_sound
from ...base.layout import Layout
from . import adopted_port
from .places import UNIT, Places
from .service import running_stamp
from .settings import Listener
from .sources import PROGRAM

OLD_PROGRAM = "The router runs an earlier version's program, which lacks safety fixes"
RESTART = (
    "The router was started by an earlier version, so it is slow to notice a caller that vanishes during a stream. "
    f"After site.yml has updated it, run `systemctl restart {UNIT}` at a quiet moment"
)


def runs_old_program(layout: Layout) -> bool:
    stamp = running_stamp(Places.of(layout))
    return stamp is not None and stamp.split("-")[1:2] != [PROGRAM]


def needs_restart(layout: Layout) -> bool:
    """Whether files/listen.py did not open the callers' port. No caller vanishes from loopback."""
    places = Places.of(layout)
    addresses = read_if_sound(places.addresses)
    if not addresses or places.opened.exists() or adopted_port.lent_port(places.config):
        return False
    return not Listener(*addresses["public"]).is_loopback and running_stamp(places) is not None


def outdated(layout: Layout) -> list[str]:
    """A warning for each, with no full stop."""
    found = []
    if runs_old_program(layout):
        found.append(f"{OLD_PROGRAM}. Run site.yml to reload it")
    if needs_restart(layout):
        found.append(RESTART)
    return found
