"""Starting and stopping the processes of one release."""

from __future__ import annotations

from contextlib import suppress

from ...base.errors import HearthError
from ...base.system.systemd import environment_file
from ...model.machine import Machine
from ...model.observed import Observed
from ...model.release import AdoptedServer, Release, StoredRelease, is_follower
from ...sglang.log import requests_awaited
from ..change import loading, router_port
from ..change.model import Starting
from ..generation.state import write_with_reserve
from ..release import cards, sleepers
from ..release.render import start_environment
from ..release.store import drifted_files, note_observed, observed, repair_files, slowest_start

GRACE_SECONDS = 7  # for an orderly stop in a hurry. SGLang looks for SIGTERM every 5 s.
PORT_SECONDS = 1  # for which the last threads of one of our engines may keep its port


class Crashed(HearthError):
    """The process that was being started or proven has ended."""


def start(machine: Machine, release: Release, restoring: bool, company: int = 1) -> Starting:
    """Start a release unless it runs. `company` is how many start at once."""
    config, began = machine.config, machine.clock.monotonic()
    fresh = not machine.servers.inspect(release).occupies
    if router_port.has_the_routers_port(machine, release) and (fresh or not machine.router.lent_port(machine.layout)):
        machine.router.lend_port(machine.layout)
    if fresh:
        sleepers.forget(machine, release.id)
        cards.until_free(machine, release, restoring)
        if not machine.servers.port_is_free(release.port):
            raise HearthError(
                f"Port {release.port} of {release.id} is taken by another program. "
                f"Find it with: ss -ltnp 'sport = :{release.port}'"
            )
        if isinstance(release, StoredRelease):
            _prepare(machine, release, restoring, company)
        else:
            give_back_boot_policy(machine, release)
        machine.servers.start(release, config.start_timeout)
    return loading.begin(machine, machine.servers.inspect(release).invocation, began, fresh)


def give_back_boot_policy(machine: Machine, server: AdoptedServer) -> None:
    """Let an adopted server start at boot again, if it did before we stopped it."""
    policy = observed(machine, server.id).get("boot_policy")
    if policy:
        machine.servers.set_boot_policy(server, policy)


def _take_boot_policy(machine: Machine, server: AdoptedServer) -> None:
    """Keep an adopted server from taking its GPUs at the next boot."""
    policy = machine.servers.boot_policy(server)
    if policy:
        note_observed(machine, server.id, Observed(boot_policy=policy))
        machine.servers.set_boot_policy(server, None)


def _prepare(machine: Machine, release: StoredRelease, restoring: bool, company: int) -> None:
    config = machine.config
    if drifted_files(machine, release):
        with suppress(OSError):  # if even the reserve is too small, an edited unit is better than none
            write_with_reserve(machine, lambda: repair_files(machine, release), restoring)
    machine.servers.make_caches(release)  # a cache may be deleted at any time
    cards.make_turns(machine, release)
    fresh = {"MAX_JOBS": str(max(1, machine.compile_jobs() // company)), **node_environment(machine, release)}
    machine.disk.write(start_environment(machine.layout, release.id), environment_file(fresh))
    unchecked = len(release.gpus) > 1 and not observed(machine, release.id).get("all_reduce")
    if unchecked and config.all_reduce_timeout and not restoring and not release.gpu_share:  # it needs empty cards
        machine.cards.all_reduce(release, config.all_reduce_timeout)
        note_observed(machine, release.id, Observed(all_reduce=True))
        sleepers.until_free(machine, release.gpus)


def node_environment(machine: Machine, release: StoredRelease) -> dict[str, str]:
    """The variables by which a rank finds its peers. With no name server, as early in a boot, the last start's."""
    try:
        found = machine.node_environment(release)
    except HearthError:
        return dict(observed(machine, release.id).get("node_environment", {}))
    if found:
        note_observed(machine, release.id, Observed(node_environment=found))
    return found


def wait_until_ready(machine: Machine, release: Release, starting: Starting, seconds: float) -> bool:
    """Whether it loads within about `seconds`. It may take long, so long as it logs, computes or reads."""
    if is_follower(release):
        return True
    config, clock = machine.config, machine.clock
    pause_at = clock.monotonic() + seconds
    while not machine.engines.is_ready(release):
        require_same_process(machine, release, starting["invocation"], "while starting")
        if loading.has_stalled(machine, release, starting):
            raise loading.Stuck(f"{release.id} {loading.stall_notice(machine)}.")
        now = clock.monotonic()
        if now - starting["began"] > config.start_timeout:
            raise loading.TooSlow(
                f"{release.id} was still not ready after {config.start_timeout:g} s. "
                "If it was making progress, raise sglang_service_start_timeout."
            )
        if now >= pause_at:
            return False
        clock.sleep(min(1, 0.1 + (now - starting["began"]) / 20))
    require_same_process(machine, release, starting["invocation"], "while starting")
    loading.note_loaded(machine, release, starting["invocation"])
    if starting["fresh"]:
        took = round(clock.monotonic() - starting["began"], 1)
        slowest = max(took, slowest_start(machine, release.id))
        note_observed(machine, release.id, Observed(start_seconds=took, slowest_start=slowest))
    return True


def require_same_process(machine: Machine, release: Release, invocation: str, when: str) -> None:
    server = machine.servers.inspect(release)
    if server.state != "running" or server.invocation != invocation:
        raise Crashed(f"{release.id} crashed {when}.")


def stop(machine: Machine, release: Release, kill: bool = False, hurry: bool = False, await_cards: bool = True) -> None:
    """Stop a release, and wait until its processes, port and GPU memory are free.

    `kill` saves the 5 s that SGLang can take to notice SIGTERM. In a `hurry`, it gets little more than those.
    """
    servers, timeout = machine.servers, machine.config.stop_timeout
    pids = servers.pids(release)
    sleeper = sleepers.load(machine).get(release.id)
    if isinstance(release, AdoptedServer):
        _take_boot_policy(machine, release)
    if (hurry or isinstance(release, StoredRelease)) and not (kill or sleeper):
        servers.stop(release, min(timeout, GRACE_SECONDS))
        kill = servers.inspect(release).occupies and (hurry or _waits_for_nobody(machine, release))
    if kill or sleeper:
        servers.kill(release)
    servers.stop(release, timeout + 120)
    contested = router_port.has_the_routers_port(machine, release)
    taken_over = contested and not machine.router.lent_port(machine.layout)
    had_port = bool(pids) and not taken_over  # or whoever holds it is another program
    _wait_until_gone(machine, release, pids, had_port)
    if contested:
        machine.router.take_port(machine.layout)
    sleepers.forget(machine, release.id)
    if await_cards and not (sleeper or release.gpu_share):  # or others may have the cards
        sleepers.until_free(machine, _still_there(machine, release.gpus))


def _wait_until_gone(machine: Machine, release: Release, pids: list[int], had_port: bool) -> None:
    clock = machine.clock
    last_alive = clock.monotonic()
    give_up = last_alive + machine.config.stop_timeout
    while True:
        alive = machine.servers.alive(pids)
        if alive:
            last_alive = clock.monotonic()
            rest = f"processes {alive} do not end"
        elif not had_port or machine.servers.port_is_free(release.port):
            return
        elif isinstance(release, StoredRelease) and clock.monotonic() > last_alive + PORT_SECONDS:
            return  # it was still starting, and the port is another program's
        else:
            rest = f"port {release.port} is still taken"
        if clock.monotonic() > give_up:
            raise HearthError(f"{release.id} was stopped, but {rest}. A process stuck in the driver needs a reboot.")
        clock.sleep(0.1)


def _waits_for_nobody(machine: Machine, release: Release) -> bool:
    """Whether it is waiting to stop for requests that are gone.

    SGLang 0.5.11 counts each request that it has refused as still running, and would wait for it for ever.
    """
    awaited = requests_awaited(machine.servers.log(release, 20))
    return awaited > 0 and not machine.servers.requests_in_flight(release.port)


def _still_there(machine: Machine, uuids: list[str]) -> list[str]:
    """Those of the cards that the driver still sees. A lost one never comes free."""
    seen = machine.cards.facts(probe=False, holders=False)["gpus"] if uuids else []
    return [gpu["uuid"] for gpu in seen if gpu["uuid"] in uuids]
