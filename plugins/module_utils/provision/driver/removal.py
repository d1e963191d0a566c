"""Taking off a driver that we installed. Its module stays loaded until the next boot."""

from __future__ import annotations

from ...base.errors import HearthError
from ...base.files import locked
from ...base.system import edits, systemd
from ...base.system.packages.manager import Transaction
from . import family, hostconfig, kernels, pins, repository
from .converge import LOCK
from .distributions import SEPARATE_FABRIC_MANAGER
from .settings import Settings


def removable() -> list[str]:
    """The packages of our driver; none if the driver is not ours. Raises if others would have to go with them."""
    manager = repository.manager_for(Settings())
    installed = manager.installed().versions if pins.pinned(manager.kind) else {}
    ours = sorted({*family.members(installed), *({SEPARATE_FABRIC_MANAGER} & installed.keys())})
    removed = manager.simulate(Transaction({}, ours, purge=True)).removed if ours else []
    if strangers := sorted(set(removed) - set(ours)):
        raise HearthError(
            f"Removing the driver would also remove {', '.join(strangers)}, so nothing was changed. "
            "Remove that yourself if it can go, or leave out uninstall_driver."
        )
    return ours


def is_ours() -> bool:
    return any(map(pins.pinned, pins.PATHS))


def remove() -> None:
    """The pin goes last, because it is what makes a driver ours."""
    settings = Settings()
    manager, files = repository.manager_for(settings), edits.Edits()
    with locked(LOCK):
        if packages := removable():
            for unit in (hostconfig.FABRIC_MANAGER, hostconfig.PERSISTENCED):
                systemd.systemctl("disable", "--now", unit, check=False)
            manager.commit(Transaction({}, packages, purge=True))
        files.write(dict.fromkeys([hostconfig.BLACKLIST, *hostconfig.files(manager.kind, False, False)]))
        kernels.rebuild_initramfs(settings.timeout)
        files.write(pins.without(manager.kind))
    systemd.systemctl("daemon-reload")
