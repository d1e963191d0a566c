"""Taking the host out of service, bringing its services up after the work, and putting it back."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote

from ...base.errors import HearthError
from ...base.layout import GUARD_UNIT, RESTORE_UNIT
from ...base.system import systemd
from ...model import protocol
from ...model.gpus import GpuFacts
from ...model.machine import Machine
from ...model.protocol import Caller
from ...model.release import StoredRelease
from ...model.status import DeadCard
from ...serving.change import draining, out_of_service
from ...serving.change.lease import busy, load_change
from ...serving.change.model import GUARD
from ...serving.change.retries import load_retry
from ...serving.change.routing import current_routes
from ...serving.change.start_checks import edited_builds, why_unstartable
from ...serving.generation.state import load_state, routes_of, started
from ...serving.release.folders import edited_folders
from ...serving.release.store import load_releases
from ...serving.reports import dead_cards
from ...serving.reports.overview import overview
from ..guard import boot
from ..machine.real import RealMachine
from .verify import prove_rollback

HEALTH_SECONDS = 10


def read_upkeep(machine: Machine, caller: Caller, request: protocol.ReadUpkeep) -> protocol.Overview:
    _require_it_can_be_taken_out(machine)
    if request.reboot:
        _require_it_can_start_again(machine)
    return overview(machine)


def _require_it_can_be_taken_out(machine: Machine) -> None:
    change = load_change(machine)
    if change and change.pending:
        raise HearthError(f"Change {change.run} is waiting for approval. Approve or refuse it first.")
    if change and change.run != GUARD:
        raise busy(change)
    if load_state(machine).committed and not out_of_service.is_heeded(machine):
        raise HearthError("Its router is too old to take the host out of service. Run site.yml --tags router first.")


def _require_it_can_start_again(machine: Machine) -> None:
    """Judge what runs by its files alone. A reboot may be the cure for its cards, and for what does not run."""
    releases, problems = load_releases(machine), []
    for name, member in started(load_state(machine).current).items():
        release = releases.get(member["release"])
        if release and machine.servers.inspect(release).state == "running":
            problems += why_unstartable(machine, {name: member}, releases) + edited_builds(machine, [release])
            if isinstance(release, StoredRelease):
                problems += edited_folders(machine, release)
    if problems:
        listed = "; ".join(each.rstrip(".") for each in problems)
        raise HearthError(
            f"After a reboot it would not serve what it does now: {listed}. Run site.yml --skip-tags driver first."
        )


def read_serves(machine: Machine, caller: Caller, request: protocol.ReadServes) -> protocol.Serves:
    current = load_state(machine).current
    healthy = _healthy_aliases(machine)
    if healthy:  # an engine still lists its models when its card is gone
        for card in _look_at_cards(machine)[1]:
            for service in card["services"]:
                healthy -= set(current["services"][service]["aliases"])
    committed = [alias for alias, owner in routes_of(current).items() if owner]
    return protocol.Serves(healthy=sorted(healthy), committed=committed)


def _healthy_aliases(machine: Machine) -> set[str]:
    """Ask the router what a balancer would."""
    from ...base.system import http

    healthy = set()
    for alias in current_routes(machine):
        with suppress(HearthError):
            url = f"{machine.router.local_target(machine.layout)['url']}/health/{quote(alias, safe='')}"
            if http.ask(url, None, HEALTH_SECONDS).status == 200:
                healthy.add(alias)
    return healthy


def _look_at_cards(machine: Machine) -> tuple[GpuFacts | None, list[DeadCard]]:
    """There are no facts for a host whose services use no card."""
    users = dead_cards.cards_in_use(load_state(machine).current, load_releases(machine))
    if not users:
        return None, []
    facts = machine.cards.facts(probe=False, holders=False)
    return facts, dead_cards.find(users, facts)


def take_out(machine: Machine, caller: Caller, request: protocol.TakeOut) -> protocol.TakenOut:
    """The waits follow the inventory, not the host's stored settings."""
    _require_it_can_be_taken_out(machine)
    before, lines = out_of_service.load(machine), []
    if not out_of_service.is_heeded(machine):  # it has no router, and so no callers
        if request.kept:
            raise HearthError("It has no router yet, so there is nothing to take out of service.")
        return protocol.TakenOut(changed=False, lines=[], overview=overview(machine))
    out_of_service.take_out(machine, caller.run, request.kept)
    if not before and any(current_routes(machine).values()):
        machine.clock.sleep(request.notice)
    for unfinished in draining.drain_all(RealMachine(replace(machine.config, drain_timeout=request.timeout))):
        lines.append(f"WARNING: {unfinished}")
    if machine.router.lent_port(machine.layout):
        lines.append("WARNING: An adopted server has the router's port, and its own health check goes on passing.")
    changed = not before or before["kept"] != request.kept
    return protocol.TakenOut(changed=changed, lines=lines, overview=overview(machine))


def bring_up(machine: Machine, caller: Caller, request: protocol.BringUp) -> None:
    """After a boot the guard starts everything. Otherwise it leaves alone what the operator's tasks have stopped."""
    if not load_state(machine).committed:
        return
    systemd.systemctl("start", GUARD_UNIT)
    if _what_is_going_on(machine) is None and not _is_whole(machine):
        systemd.systemctl("start", "--no-block", RESTORE_UNIT)


def _is_whole(machine: Machine) -> bool:
    current, releases = load_state(machine).current, load_releases(machine)
    for member in started(current).values():
        release = releases.get(member["release"])
        if release is None or machine.servers.inspect(release).state != "running":
            return False
    return current_routes(machine) == routes_of(current) and not machine.stopped_helpers()


def _what_is_going_on(machine: Machine) -> str | None:
    if not load_state(machine).committed:
        return None
    if GUARD_UNIT in machine.stopped_helpers():
        raise HearthError(f"{GUARD_UNIT} does not run, so nothing starts. See `journalctl -u {GUARD_UNIT}`.")
    if not boot.is_over(machine):
        return "Wait for the cards"
    change = load_change(machine)
    if change and change.restoring:
        return change.steps[min(change.done, len(change.steps) - 1)].title
    if change:
        raise busy(change)
    if systemd.systemctl("list-jobs", "--no-legend", RESTORE_UNIT).strip():
        return "Restore the committed generation"
    return None


def await_up(machine: Machine, caller: Caller, request: protocol.AwaitUp) -> str | None:
    give_up = machine.clock.monotonic() + request.seconds
    going_on = _what_is_going_on(machine)
    while going_on and machine.clock.monotonic() < give_up:
        machine.clock.sleep(0.5)
        going_on = _what_is_going_on(machine)
    if going_on is None:
        _require_up(machine, caller, request.reboot_may_pend)
    return going_on


def _require_up(machine: Machine, caller: Caller, reboot_may_pend: bool) -> None:
    """A running engine outlives a broken driver, so its gates would not show one."""
    facts, dead = _look_at_cards(machine)
    if dead:
        raise HearthError(dead_cards.verdict(dead, caller.host))
    if facts and facts["state"] == "reboot_pending":
        if not reboot_may_pend:
            raise HearthError(f"{facts['problem']} No engine can start until then: add -e maintenance_reboot=true.")
    elif facts and not dead_cards.can_be_judged(facts):
        raise HearthError(str(facts["problem"]))
    retry = load_retry(machine)
    if retry:
        raise HearthError(retry.message)


def prove(machine: Machine, caller: Caller, request: protocol.ProveUpkeep) -> protocol.Proved | None:
    if not started(load_state(machine).current):
        return None
    return prove_rollback(machine, caller, protocol.ProveRollback([]))


def put_back(machine: Machine, caller: Caller, request: protocol.PutBack) -> protocol.Overview:
    out_of_service.put_back(machine)
    return overview(machine)
