"""What a host serves, for a person and for programs. Reads only."""

from __future__ import annotations

import time

from ...base.files import FORMAT
from ...base.progress import human_bytes
from ...base.system.secrets import masked
from ...model.machine import Machine
from ...model.protocol import Caller, ReadStatus, Status
from ...model.release import SHIELD, StoredRelease, is_rehearsal
from ...model.status import HostStatus
from ...provision.router import api as router
from ...serving.change import damage, out_of_service
from ...serving.change.lease import load_change, pending_notice
from ...serving.change.retries import load_retry
from ...serving.change.snapshot import Snapshot
from ...serving.generation.state import Generation, State, load_state, releases_of, routes_of
from ...serving.release.difference import build_in_words
from ...serving.release.folders import edit_notice
from ...serving.release.store import drifted_files
from ...serving.reports import dead_cards
from ...serving.reports.overview import live_generation
from ...serving.reports.standby import present_standby
from . import generations


def _store_drift(machine: Machine, snapshot: Snapshot, live: Generation) -> list[str]:
    """The drift in builds and checkpoints.

    A running engine outlives its files, so only its next start would show it.
    """
    layout, found = machine.layout, []
    releases = [snapshot.stored.get(member["release"]) for member in live["services"].values()]
    ours = [each for each in releases if isinstance(each, StoredRelease)]
    builds = {name: machine.builds.inspect(layout, name) for name in sorted({each.engine["build"] for each in ours})}
    engines = {each.engine["build"]: build_in_words(each) for each in ours}
    for name, integrity in builds.items():
        if integrity.edits:
            found.append(f"the build of {engines[name]} is not what was built: {integrity.describe()}")
        elif machine.builds.status(layout, name) is None:
            found.append(f"the build of {engines[name]} is missing or damaged")
    for release in ours:
        server = snapshot.servers[release.id]
        if server.occupies and builds[release.engine["build"]].affects(server.started):
            found.append(f"{release.service} was started while its build was edited, and runs that edit")
        for role, used in release.checkpoints.items():
            now = machine.checkpoints.status(used["spec"], layout.checkpoints)
            if not now["ready"]:
                found.append(f"{release.service}'s {role} checkpoint: {now['problem'].removesuffix('.')}")
            elif notice := edit_notice(machine, release, role, now):
                found.append(notice)
    return found


def _drift(machine: Machine, state: State, snapshot: Snapshot, live: Generation) -> list[str]:
    found = []
    for name, member in live["services"].items():
        if member["release"] not in snapshot.releases:
            continue  # it is among the damage
        release, server = snapshot.releases[member["release"]], snapshot.servers[member["release"]]
        if (server.state == "running") != (member["state"] == "started"):
            found.append(f"{name} should be {member['state']}, and is {server.state}")
        found += [f"{path} was edited or removed" for path in drifted_files(machine, release)]
        if server.drop_ins:
            found.append(f"{server.drop_ins} overrides {name}'s unit")
    found += _store_drift(machine, snapshot, live)
    kept = {*releases_of(live), *releases_of(state.current), *snapshot.sleepers}
    strays = [each for each in snapshot.occupying if each.id not in kept and not is_rehearsal(each)]
    found += [f"{each.id} is loaded but not committed" for each in strays]
    wanted = routes_of(live)
    for alias in sorted({*wanted, *snapshot.routes}):
        if wanted.get(alias, "") != snapshot.routes.get(alias, ""):
            found.append(
                f"{alias} goes to {snapshot.routes.get(alias) or 'nothing'}, not {wanted.get(alias) or 'nothing'}"
            )
    return found + [f"{unit} is not running" for unit in machine.stopped_helpers()]


def _warnings(machine: Machine, snapshot: Snapshot, has_token: bool) -> list[str]:
    """The safety fixes that have yet to take effect."""
    found = router.outdated(machine.layout)
    if machine.config.format < FORMAT:
        found.append("the guard, the records and the routes are an earlier version's. site.yml updates them")
    for release in snapshot.stored.values():
        if not isinstance(release, StoredRelease):
            continue
        if release.shield < SHIELD and snapshot.servers[release.id].occupies:
            found.append(f"{release.id} runs without the safety fixes of this version. site.yml replaces it")
        if masked("", release.args) != release.args:
            found.append(f"every account can read a secret in {release.unit}. Change it, and prune that release")
    for name in machine.checkpoints.exposed(machine.layout.checkpoints, has_token):
        found.append(f"other accounts can read {name}, or the engines cannot. site.yml corrects that, with no restart")
    return found


def status(machine: Machine, caller: Caller, request: ReadStatus) -> Status:
    state, snapshot, change = load_state(machine), Snapshot(machine), load_change(machine)
    live, busy = live_generation(state, change), change and not change.pending
    last, retry = machine.evidence.latest(machine.layout.evidence), load_retry(machine)
    awake_last = sorted(snapshot.occupying, key=lambda each: each.id not in snapshot.sleepers)
    holders = {gpu: each.id for each in awake_last for gpu in each.gpus}
    facts = machine.cards.facts(probe=False)
    users = dead_cards.cards_in_use(live, snapshot.stored)
    dead = dead_cards.find(users, facts)
    report: HostStatus = {
        "committed": state.committed,
        "generations": generations.generations(snapshot, state),
        "releases": {name: snapshot.state_of(name) for name in snapshot.servers},
        "standby": {
            name: {"asleep": each.asleep, "seconds_left": round(each.until - machine.clock.monotonic())}
            for name, each in snapshot.sleepers.items()
        },
        "aliases": snapshot.routes,
        "gpus": [
            {
                "index": gpu["index"],
                "uuid": gpu["uuid"],
                "name": gpu["name"],
                "memory_used": gpu["memory_used"],
                "release": holders.get(gpu["uuid"]),
                "shares": {
                    each.id: each.gpu_share
                    for each in snapshot.occupying
                    if each.gpu_share and gpu["uuid"] in each.gpus
                },
            }
            for gpu in facts["gpus"]
        ],
        "dead_cards": dead,
        "driver": facts["driver"]["loaded"],
        "out_of_service": out_of_service.load(machine),
        "pins": live["pins"],
        "change": {"run": change.run, "kind": change.kind} if change else None,
        "pending": pending_notice(machine, change) if change and change.pending else None,
        "trouble": retry.message if retry else None,
        "drift": damage.report(machine) + ([] if busy else _drift(machine, state, snapshot, live)),
        "warnings": _warnings(machine, snapshot, request.has_token),
        "evidence": str(machine.layout.evidence / last["id"]) if last else None,
    }
    report["drift"] += [dead_cards.in_words(card) for card in dead]
    if users and not dead and facts["state"] != "working":
        report["drift"].append(f"its GPUs are not in order: {str(facts['problem']).rstrip('.')}")
    evidence = [f"Last evidence: {report['evidence']}", *machine.evidence.table(last)] if last else []
    standby = [present_standby(machine, name, each) for name, each in snapshot.sleepers.items()]
    return Status(status=report, lines=[*_lines(report, state), *standby, *evidence, *_troubles(report, caller.host)])


def _lines(report: HostStatus, state: State) -> list[str]:
    lines = [*generations.lines(report["generations"], state), "Aliases:"]
    lines += [
        f"  {alias} -> " + (f"{to} ({report['releases'].get(to)})" if to else "down")
        for alias, to in report["aliases"].items()
    ]
    for gpu in report["gpus"]:
        used = human_bytes(gpu["memory_used"])
        shares = ", ".join(f"{name} (share {share:g})" for name, share in gpu["shares"].items())
        lines.append(f"GPU {gpu['index']} ({gpu['name']}): {used} used, {shares or gpu['release'] or 'no release'}")
    if report["pending"]:
        lines.append(
            "Change {run} (generation {generation}) waits for approval until {expires}.".format(**report["pending"])
        )
    elif report["change"]:
        lines.append("A {kind} is in progress ({run}).".format(**report["change"]))
    return lines


def _troubles(report: HostStatus, host: str) -> list[str]:
    """The controller follows them with the drift, to which it adds."""
    lines = [report["trouble"]] if report["trouble"] else []
    mark = report["out_of_service"]
    if mark:
        since = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(mark["since"]))
        why = "as was asked" if mark["kept"] else f"since maintenance {mark['run']} is under way or has failed"
        lines.append(f"OUT OF SERVICE from {since}, {why}. Its health check fails.")
        lines.append(f"To prove it and put it back: maintenance.yml --limit {host} -e maintenance_state=in")
    if report["dead_cards"]:
        lines += [f"DEAD CARD: {dead_cards.in_words(card)}." for card in report["dead_cards"]]
        lines += dead_cards.advice(host)
    return lines + [f"WARNING: {text}." for text in report["warnings"]]
