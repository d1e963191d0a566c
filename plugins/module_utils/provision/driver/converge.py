"""Carrying out a decision, and proving the result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import locked
from ...base.system import edits, systemd
from ...model.gpus import GpuFacts
from ..gpu.facts import gather
from . import hostconfig, install, kernels
from .decision import Decision, Target, decide, reboot_obstacle, reboot_reason
from .distributions import Distribution
from .observe import Gpus, Host, observe
from .settings import Settings

LOCK = Path("/run/lock/hearth-nvidia-driver")
PROBE_SECONDS = 120  # the first cuInit on eight cards without persistence mode is slow


@dataclass(frozen=True)
class Outcome:
    state: str
    message: str
    changed: bool
    reboot: bool  # a reboot is pending, and allowed
    facts: GpuFacts
    before: Mapping[str, str] = field(default_factory=dict)  # the driver's packages
    after: Mapping[str, str] = field(default_factory=dict)


def converge(settings: Settings, check_mode: bool, local: bool) -> Outcome:
    facts, host, decision = _look(settings)
    before, changed = host.members, decision.target is not None
    missed = install.lacking(settings, host) if check_mode and decision.packages else []
    if missed:
        raise HearthError("\n".join(each["message"] for each in missed))
    if changed and not check_mode:
        with locked(LOCK):
            host = observe(settings, facts)  # another run may have held the lock
            _carry_out(settings, host, decide(settings, host))
        facts, host, decision = _look(settings)
        if decision.target:
            raise HearthError(
                f"The driver is installed, and does not work. {host.gpus.problem or decision.message} "
                "The kernel's view is in `journalctl -k -g NVRM`."
            )
    message, reboot = decision.message, False
    if decision.state == "reboot_pending":
        obstacle = reboot_obstacle(settings, host, local)
        message, reboot = f"{message} {obstacle or ''}".strip(), obstacle is None
    return Outcome(decision.state, message, changed, reboot, facts, before, host.members)


def _look(settings: Settings) -> tuple[GpuFacts, Host, Decision]:
    facts = gather(probe=True, timeout=PROBE_SECONDS)
    host = observe(settings, facts)
    decision = decide(settings, host)
    if decision.errors:
        raise HearthError(decision.message)
    return facts, host, decision


def _carry_out(settings: Settings, host: Host, decision: Decision) -> None:
    target, distribution = decision.target, host.distribution
    if target is None or distribution is None:
        return
    version = install.change_packages(settings, host, distribution, target) if decision.packages else target.request
    if decision.packages or edits.content(hostconfig.BLACKLIST) != hostconfig.BLACKLIST_FINISHED:
        install.ban_nouveau(settings)
    rewritten = _configure(distribution, target)
    # Looked at again, because a package's script or udev may have loaded the module meanwhile.
    if not reboot_reason(Gpus.from_facts(gather(probe=False, timeout=PROBE_SECONDS)), version, target.flavour):
        _start(target, restart_persistenced=hostconfig.PERSISTENCE_MODE in rewritten)


def _configure(distribution: Distribution, target: Target) -> set[Path]:
    changes = edits.Edits()
    changes.write(hostconfig.files(distribution.packaging.manager, target.persistence, target.nvlink5))
    systemd.systemctl("daemon-reload")
    for unit in target.units:
        hostconfig.enable(unit)
    return set(changes.before)


def _start(target: Target, restart_persistenced: bool) -> None:
    try:
        run([kernels.tool("modprobe") or "modprobe", "--all", *hostconfig.modules(target.nvlink5)], 300)
    except HearthError as error:
        raise HearthError(f"The driver is installed, and does not load. See `journalctl -k`.\n{error}") from error
    for unit in target.units:
        hostconfig.start(unit, "restart" if restart_persistenced and unit == hostconfig.PERSISTENCED else "start")
