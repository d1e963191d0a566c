"""The one place that decides where a rollback goes and what prune keeps, and that records what they rely on. Pure."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ...base.errors import HearthError
from ...base.files import digest
from ...model.past import Begun
from ...model.pins import service_of
from ...model.protocol import Wish
from ...model.release import Identity, Named, claim_of
from .state import Generation, Member, State, Unfinished, releases_of, started

REMEMBERED = 50  # of the newest generations, and as many steps of the way back
REJECTIONS = 500  # fingerprints
AFTERMATH = 3600  # seconds for which a rollback is still about a promotion that was interrupted


class Decision(NamedTuple):
    target: Generation  # State.current itself when the committed generation stays
    why: str


class NoWayBack(HearthError):
    """The committed generation is the first."""


def rollback_target(
    state: State,
    releases: Mapping[str, Named],
    asked: Wish,
    promoting: str | None,
    run: str,
    now: float,
    since_interruption: float = 0,
) -> Decision:
    """Decide where a rollback goes. Asked twice in a row, it stays where the first time went.

    `promoting` is the run of an open promotion.
    """
    current = state.current
    number = state.committed
    before = previous(state, current)
    further = ""
    if before and before["number"]:
        further = f" To go further, add -e promote_rollback_to={before['number']}."
    undoable = [current["run"]] if asked.undoing else runs_in_force(state, asked.service)
    has_gone_back = _has_gone_back(state, asked.service)
    stays = Decision(current, f"Already rolled back: generation {number} stays.{further}")
    if asked.to is None and (asked.undoing or asked.change not in undoable):
        meant = _interrupted(state, asked, promoting, since_interruption)
        if meant:
            return Decision(current, f"Change {meant} was never committed: returning to generation {number}.{further}")
    if asked.change and asked.change not in undoable:
        if has_gone_back and any(each["run"] == asked.change for each in state.generations):
            return stays
        return Decision(current, f"Change {asked.change} is not committed here: generation {number} stays.")
    to = current["parent"] if asked.undoing else asked.to
    named = None if to is None else _named(state, to)
    if to is None and has_gone_back and (asked.service or not asked.change):
        return stays
    if asked.service:
        alone = _with_service_back(state, releases, asked.service, named, run, now)
        return Decision(alone, f"Taking {asked.service} back; that makes generation {alone['number']}.")
    target = named or before
    if target is None or (to is None and not target["number"]):
        message = f"Generation {number} has nothing before it to go back to."
        if number:
            message += " To stop serving altogether, add -e promote_rollback_to=0."
        raise NoWayBack(message)
    return Decision(target, f"Going from generation {number} to generation {target['number']}.")


def _named(state: State, to: int | str) -> Generation:
    """The generation with this number, or the one that this change made."""
    for generation in reversed(state.generations):
        if generation["number"] == to or (generation["run"] == to and generation["kind"] != "rollback"):
            return generation
    numbers = ", ".join(str(each["number"]) for each in state.generations)
    raise HearthError(f"This host has no generation {to}. It has {numbers}; status.yml describes them.")


def _interrupted(state: State, asked: Wish, promoting: str | None, seconds_ago: float) -> str | None:
    """The promotion that the operator wants to be rid of, although it was never committed."""
    unfinished = state.unfinished
    if unfinished and asked.service and asked.service not in unfinished["services"]:
        return None
    if promoting not in (None, state.current["run"]):
        return promoting
    if unfinished and not asked.change and seconds_ago < AFTERMATH:
        return unfinished["run"]
    return None


def _has_gone_back(state: State, service: str | None) -> bool:
    left = state.generation(state.rolled_back_from)
    if service is None:
        return state.rolled_back_from is not None
    return service in state.rolled_back_services or (left is not None and service in _differing(left, state.current))


def _shape(services: Mapping[str, Member]) -> dict[str, list[Any]]:
    """What callers can tell of the services. Gates and expected settings are no part of it."""
    return {name: [member["release"], member["aliases"], member["state"]] for name, member in services.items()}


def _differing(one: Generation, other: Generation, service: str | None = None) -> list[str]:
    ones, others = _shape(one["services"]), _shape(other["services"])
    return sorted(name for name in {*ones, *others} if ones.get(name) != others.get(name) and service in (None, name))


def lineage(state: State, generation: Generation) -> Iterator[Generation]:
    """A generation, the one that it replaced, and so on."""
    numbered = {each["number"]: each for each in state.generations}
    yield generation
    while generation["parent"] is not None and generation["parent"] in numbered:
        generation = numbered[generation["parent"]]
        yield generation


def parked_in(parked: Generation, running: Generation, service: str | None = None) -> list[str]:
    """The services that one generation has stopped and the other runs, if the two differ in no other service."""
    names = _differing(parked, running, service)
    for name in names:
        if name not in parked["services"] or name in started(parked) or name not in started(running):
            return []
    return names


def _since_last_change(
    state: State, generation: Generation, service: str | None
) -> tuple[list[Generation], Generation | None]:
    """A generation with the ancestors that serve the same, newest first, and the generation before those.

    Generations in which services were parked are passed over, if those services ran before that too.
    """
    same: list[Generation] = []
    parked: list[Generation] = []
    for ancestor in lineage(state, generation):
        if not _differing(ancestor, generation, service):
            same.append(ancestor)
            parked.clear()
        elif parked_in(ancestor, generation, service):
            parked.append(ancestor)
        elif not parked or started(ancestor).keys() >= set(parked_in(parked[0], generation, service)):
            return same, ancestor
        else:
            break
    return same, next(iter(parked), None)


def alike(state: State, generation: Generation, service: str | None = None) -> list[Generation]:
    """A generation, and its ancestors back to the one that brought what it serves."""
    return _since_last_change(state, generation, service)[0]


def previous(state: State, generation: Generation, service: str | None = None) -> Generation | None:
    """Where a plain rollback goes: to the last generation whose releases, aliases or states differ."""
    return _since_last_change(state, generation, service)[1]


def _way_back(state: State) -> Iterator[Generation]:
    """The committed generation, and those that one rollback after another would reach."""
    generation: Generation | None = state.current
    while generation:
        yield generation
        generation = previous(state, generation)


def _services_known(state: State) -> list[str]:
    """The services that a rollback can name: the committed ones, and those that the last change retired."""
    names: set[str] = set()
    for generation in islice(_way_back(state), 2):
        names.update(generation["services"])
    return sorted(names)


def _with_service_back(
    state: State, releases: Mapping[str, Named], name: str, source: Generation | None, run: str, now: float
) -> Generation:
    """The committed generation, with one service as `source` has it, or else as it was before its last change."""
    current = state.current
    before = previous(state, current)
    members = current["services"]
    if name not in members and name not in (source or before or current)["services"]:
        raise HearthError(f"There is no service '{name}' here. The services are: {', '.join(members) or 'none'}.")
    source = source or previous(state, state.current, name)
    if source is None or name not in source["services"]:
        raise HearthError(f"{name} has no earlier release. To retire it, remove it from sglang_services.")
    services = copy.deepcopy({**members, name: source["services"][name]})
    _settle_claims(services, name, releases)
    if before and before["services"] == services:
        return before
    if services == members:
        return current
    pins = _pins_with_service_back(current, source, name, releases)
    target = state.draft(services, runs_in_force(state)[0] or run, "rollback", pins, now)
    target["parent"] = before["number"] if before else current["parent"]
    return target


def _pins_with_service_back(
    current: Generation, source: Generation, name: str, releases: Mapping[str, Named]
) -> dict[str, str]:
    """The committed pins, with this service's as `source` has them. A branch that only others use stays as it is."""
    others: set[str | None] = set()
    for service, member in current["services"].items():
        if service != name:
            others |= _commits(releases.get(member["release"]))
    own = _commits(releases.get(source["services"][name]["release"]))
    pins = {key: pin for key, pin in current["pins"].items() if service_of(key) != name}
    for key, pin in source["pins"].items():
        is_anothers = key in pins and pins[key] in others and pin not in own
        if service_of(key) in (name, None) and not is_anothers:
            pins[key] = pin
    return pins


def _commits(release: Named | None) -> set[str | None]:
    """What its branches and tags were resolved to."""
    if not isinstance(release, Identity):
        return set()
    revisions = {each["spec"].get("revision") for each in release.checkpoints.values()}
    return {*revisions, release.engine.get("commit"), release.engine.get("image")}


def _settle_claims(services: dict[str, Member], name: str, releases: Mapping[str, Named]) -> None:
    """Give each alias one owner now that this service has gone back, or refuse if another could not go on."""
    old = services[name]
    beside = []
    for other, member in services.items():
        if other == name:
            continue
        if old["state"] != "started":  # it claims nothing
            old["aliases"] = [alias for alias in old["aliases"] if alias not in member["aliases"]]
            continue
        remaining = [alias for alias in member["aliases"] if alias not in old["aliases"]]
        if member["state"] == "started":
            if member["release"] in releases:
                beside.append(claim_of(releases[member["release"]]))
            collides = old["release"] in releases and not claim_of(releases[old["release"]]).fits_beside(beside)
            if collides or (member["aliases"] and not remaining):
                raise HearthError(
                    f"{name} cannot go back alone: {other} now has its GPUs or aliases. "
                    "Roll back the whole host instead."
                )
        member["aliases"] = remaining


def kept_releases(state: State, keep: int) -> set[str]:
    """The releases of the committed generation and of those that rollbacks from it would reach, `keep` in all.

    One that has only parked services does not count.
    """
    before = previous(state, state.current)
    if before and parked_in(state.current, before) and set(releases_of(before)) == set(releases_of(state.current)):
        keep += 1
    kept = set()
    for generation in islice(_way_back(state), keep):
        kept.update(releases_of(generation))
    return kept


def require_unchanged(state: State, target: Generation, seen: int | None) -> None:
    """Refuse a promotion that would overwrite what was committed after its run had `seen` the host."""
    current = state.current
    if seen not in (None, state.committed) and current["services"] != target["services"]:
        who = f", by {current['made_by']['who']}" if "made_by" in current else ""
        raise HearthError(
            f"Generation {state.committed} (change {current['run']}{who}) was committed here after this run had "
            "looked, so it was left as it is.\n"
            "What to do: status.yml shows that change. Take it into your inventory, and run site.yml again."
        )


def open_promotion(state: State, target: Generation, run: str, after: Sequence[str] = ()) -> None:
    services = _differing(state.current, target)
    state.unfinished = Unfinished(run=run, services=services, ended=None)
    if services:
        earlier = [each for each in begun(state) if each["run"] != run]
        state.begun = [*earlier, Begun(run=run, services=services, after=list(after))][-REMEMBERED:]


def commit_promotion(state: State, target: Generation) -> None:
    if target["number"] != state.committed:
        state.rolled_back_from, state.rolled_back_services = None, []
        _reject(state, set(), target)
    state.unfinished = None
    state.commit(target)
    forget_old(state)


def commit_rollback(state: State, target: Generation, service: str | None) -> None:
    before = previous(state, state.current)
    taken_away = set()
    if target["number"] < state.committed or target["kind"] == "rollback":
        taken_away = _fingerprints(state.current["services"])
    _reject(state, taken_away, target)
    gone_back = [service] if service else _differing(state.current, target)
    state.rolled_back_services = sorted({*state.rolled_back_services, *gone_back})
    if not service or (before and not _differing(before, target)):
        state.rolled_back_from = state.committed
    state.commit(target)
    forget_old(state)


def _reject(state: State, taken_away: set[str], target: Generation) -> None:
    """Remember these fingerprints as the newest rejections, and forget those that the target has."""
    wanted = _fingerprints(target["services"])
    older = [each for each in state.rejected if each not in taken_away and each not in wanted]
    state.rejected = [*older, *sorted(taken_away - wanted)][-REJECTIONS:]


def forget_old(state: State) -> None:
    """Bound the history. No plain rollback, of the host or of a service, goes elsewhere for it."""
    numbers = _worth_remembering(state)
    kept = [each for each in state.generations if each["number"] in numbers]
    for generation in kept:
        if generation["parent"] in numbers:
            continue
        nearest = None
        for ancestor in islice(lineage(state, generation), 1, None):
            if ancestor["number"] in numbers:
                nearest = ancestor["number"]
                break
        generation["parent"] = nearest
    state.generations = kept
    pinned = {pin for generation in kept for pin in generation["pins"].values()}
    state.texts = {pin: text for pin, text in state.texts.items() if pin in pinned}


def _worth_remembering(state: State) -> set[int]:
    needed = [state.generation(0), state.generation(state.rolled_back_from)]
    needed += state.generations[-REMEMBERED:]
    needed += islice(_way_back(state), REMEMBERED)
    for name in _services_known(state):
        needed.append(previous(state, state.current, name))
    for generation in state.generations:
        if generation["kind"] == "adoption":  # or its servers would be adopted again
            needed.append(generation)
    return {each["number"] for each in needed if each}


def was_rolled_back(state: State, target: Generation) -> bool:
    """Whether a promotion to it would bring in something that a rollback took away."""
    arriving = _fingerprints(target["services"]) - _fingerprints(state.current["services"])
    return not arriving.isdisjoint(state.rejected)


def runs_in_force(state: State, service: str | None = None) -> list[str]:
    """The change that brought what is served, and then those that have left it as it was."""
    return [each["run"] for each in reversed(alike(state, state.current, service))]


def begun(state: State) -> list[Begun]:
    """The changes that set out to alter what is served, in this host's own order."""
    if state.begun:
        return state.begun
    found = []
    for each in state.generations:
        parent = state.generation(each["parent"])
        if parent and each["kind"] == "promotion" and _differing(each, parent):
            found.append(Begun(run=each["run"], services=_differing(each, parent), after=[]))
    if state.last_run and all(each["run"] != state.last_run for each in state.generations):
        found.append(Begun(run=state.last_run, services=list(state.current["services"]), after=[]))
    return found


def _fingerprints(services: dict[str, Member]) -> set[str]:
    """What a generation is recognised by when it comes again: each of its releases, and its routes as a whole."""
    return {digest(_shape(services)), *(member["release"] for member in services.values())}
