"""Handing the router's port to an adopted server and taking it back, with no request in flight dropped."""

from __future__ import annotations

import time

from ...base.errors import HearthError
from ...base.files import locked, make_folder
from ...base.layout import Layout
from . import adopted_port, service
from .access import addresses_of, spare_of
from .places import Places, write_for_router
from .settings import Listener


def lent_port(layout: Layout) -> int | None:
    return adopted_port.lent_port(Places.of(layout).config)


def lend_port(layout: Layout) -> None:
    places = Places.of(layout)
    public, spare = _listeners(places)
    if spare and lent_port(layout) is None and adopted_port.is_taken(spare):
        raise HearthError(
            f"The router needs {spare} while it leaves {public} to an adopted server, and another program listens "
            "there. Stop that, or set another router_local_port and run site.yml."
        )
    _load(places, lent=True)


def take_port(layout: Layout) -> None:
    places = Places.of(layout)
    public, _spare = _listeners(places)
    if lent_port(layout) and adopted_port.is_taken(public):
        raise HearthError(f"The router cannot take over {public}: another program listens there (`ss -ltnp` names it).")
    _load(places, lent=False)


def _listeners(places: Places) -> tuple[Listener, Listener | None]:
    addresses = addresses_of(places)
    return Listener(*addresses["public"]), None if addresses["local"] else spare_of(addresses)


def _load(places: Places, lent: bool) -> None:
    """The router loads it even if the file is as it should be, since an earlier try may have ended between the two."""
    public, spare = _listeners(places)
    make_folder(places.lock.parent)
    with locked(places.lock):
        config = adopted_port.back(places.config.read_text(encoding="utf-8"))
        write_for_router(places.config, adopted_port.on_loopback_only(config, public, spare) if lent else config)
        if service.running_stamp(places) is None:
            return
        # Only a start opens the port through files/listen.py. No caller can be on a port that is closed.
        service.systemctl(places, "reload" if lent or adopted_port.is_taken(public) else "restart")
        service.wait_for(places, None)
        deadline = time.monotonic() + service.START_SECONDS
        while adopted_port.is_taken(public) == lent:
            if time.monotonic() > deadline:
                verb = "is still taken, by the router or another program" if lent else "was not taken by the router"
                raise HearthError(f"{public} {verb}. See `ss -ltnp` and `journalctl -u hearth-router`.")
            time.sleep(0.05)
