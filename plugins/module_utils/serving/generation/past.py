"""Telling a host's history in terms that a controller can compare between hosts. Pure."""

from __future__ import annotations

from collections.abc import Mapping

from ...base.files import digest
from ...model.past import Begun, Destination, Edition, Editions, Past, Served, Standing
from ...model.release import Identity, Named, content
from ...sglang.reserved import NODES
from . import history
from .state import Generation, Member, State, releases_of

_OF_THE_HOST = ("gpus", "cluster", "cuda_home", "secrets", "peers", "shield")


def past(state: State, releases: Mapping[str, Named], open_run: str, service: str | None) -> Past:
    """`open_run` is that of a promotion which is in progress or waits for approval."""
    begun = history.begun(state)
    if open_run and all(each["run"] != open_run for each in begun):  # it mends or gates, and alters nothing
        begun = [*begun, Begun(run=open_run, services=[], after=[])]
    generations = []
    for each in state.generations:
        run = "" if each["kind"] == "rollback" else each["run"]
        services = editions(state, each, releases)
        generations.append(Served(number=each["number"], replaced=each["parent"], run=run, services=services))
    newest = _newest(state, service)
    if service and newest != open_run:
        open_run = ""
    before = history.previous(state, state.current, service)
    return Past(
        begun=begun,
        newest=open_run or newest,
        open=open_run,
        in_force=history.runs_in_force(state, service),
        only_parks=before is not None and bool(history.parked_in(state.current, before, service)),
        undone=_undone(state, newest, service),
        committed=state.committed,
        generations=generations,
    )


def _newest(state: State, service: str | None) -> str:
    """The last change that was begun, passing over those that parked services and brought them back as they were."""
    made = {each["run"]: each for each in state.generations if each["kind"] == "promotion"}
    detours: set[str] = set()
    for change in reversed(history.begun(state)):
        run = change["run"]
        if run in detours or (service and service not in change["services"]):
            continue
        if run not in made:
            return run
        first = history.alike(state, made[run], service)[-1]
        if first is made[run]:
            return run
        for each in history.lineage(state, made[run]):
            if each is first:
                break
            detours.add(each["run"])
    return ""


def _undone(state: State, newest: str, service: str | None) -> list[str]:
    left = state.generation(state.rolled_back_from)
    runs = [history.alike(state, left, service)[-1]["run"]] if left else []
    if (left or state.rolled_back_services) and any(each["run"] == newest for each in state.generations):
        runs.append(newest)
    in_force = history.runs_in_force(state, service)
    return [run for run in runs if run and run not in in_force]


def destination(state: State, target: Generation, releases: Mapping[str, Named]) -> Destination:
    before = editions(state, state.current, releases)
    return Destination(number=target["number"], before=before, after=editions(state, target, releases))


def editions(state: State, generation: Generation, releases: Mapping[str, Named]) -> Editions:
    found = {}
    for service, member in generation["services"].items():
        name = member["release"]
        release = releases.get(name)
        ranks = release.cluster["hosts"] if release and release.cluster else []
        since = next((each["run"] for each in state.generations if name in releases_of(each)), generation["run"])
        found[service] = Edition(
            content=_content(member, release),
            release=name,
            since=since,
            started=member["state"] == "started",
            ranks=ranks,
        )
    return found


def _content(member: Member, release: Named | None) -> str:
    """A release's id will not do, since it depends on the host's own cards and on the times of its files."""
    if not isinstance(release, Identity):
        return digest([member["release"], member["aliases"], member["state"]])
    shared = {key: value for key, value in content(release).items() if key not in _OF_THE_HOST}
    shared["args"] = {flag: value for flag, value in release.args.items() if flag not in NODES}
    for role, checkpoint in release.checkpoints.items():
        shared["checkpoints"][role] = checkpoint["spec"].get("path") or checkpoint["identity"]
    aliases = [] if release.cluster else member["aliases"]  # only rank 0 has them
    return digest([shared, aliases, member["state"]])


def standing(state: State, open_run: str) -> Standing:
    after = {each["run"]: each["after"] for each in history.begun(state)}
    ended = [run for run in after if run != open_run]
    return Standing(
        ended_run=ended[-1] if ended else "",
        open_run=open_run,
        open_after=after.get(open_run),
        pins=dict(state.current["pins"]),
        left_pins=_left_pins(state),
    )


def _left_pins(state: State) -> dict[str, list[str]]:
    """The other values that each pin has had, for as long as the host has had that pin without a break."""
    pins = state.current["pins"]
    left: dict[str, list[str]] = {name: [] for name in pins}
    unbroken = set(pins)
    ancestors = {}  # number -> the pins that the host has had ever since
    for generation in history.lineage(state, state.current):
        unbroken = ancestors[generation["number"]] = unbroken & generation["pins"].keys()
        for name in unbroken:
            left[name].append(generation["pins"][name])
    for generation in state.generations:
        if generation["number"] not in ancestors:  # it was rolled back
            line = (each["number"] for each in history.lineage(state, generation))
            kept = next((ancestors[number] for number in line if number in ancestors), set(pins))
            for name in kept & generation["pins"].keys():
                left[name].append(generation["pins"][name])
    return {name: sorted(set(values) - {pins[name]}) for name, values in left.items()}
